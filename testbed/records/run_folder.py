"""A run's folder. It is claimed while empty, and no file in it is ever seen half written."""

import fcntl
import hashlib
import json
import os
import platform
import re
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from safetensors import SafetensorError
from safetensors.numpy import load, save

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.writing import commented_toml
from testbed.core.errors import InputError, UserFacingError
from testbed.core.units import Array
from testbed.records.checkpoint import Checkpoint
from testbed.records.presence import is_present, show_presence
from testbed.records.round_line import RoundLine

FORMAT_VERSION = 1
_LOCK = ".lock"
_ERROR_FILE = "error.txt"
_PACKAGES = ("ota-testbed", "numpy", "scipy", "torch", "pyzmq")


def require_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} is in use; give --out a new or empty folder")


def claim(path: Path, first_file: str) -> None:
    """Make an output folder ours. Of two commands that race for it, one creates the file."""
    try:
        require_unused(path)
        path.mkdir(parents=True, exist_ok=True)
        (path / first_file).touch(exist_ok=False)
    except FileExistsError as error:
        raise InputError(f"{path} is in use; give --out a new or empty folder") from error
    except OSError as error:
        raise InputError(
            f"cannot write in {path}: {error.strerror}; choose another --out"
        ) from error


def write_whole(path: Path, content: bytes) -> None:
    """After a crash or a power cut the file has its old content or its new."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        write_through(partial, "wb", content)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    partial.replace(path)


def write_through(path: Path, mode: str, content: bytes) -> None:
    try:
        with path.open(mode) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        error.filename = str(path)
        raise


def write_json(path: Path, content: Any) -> None:
    write_whole(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())


def model_sha256(state: dict[str, Array]) -> str:
    """Of all its values in turn, as little-endian float32."""
    return hashlib.sha256(b"".join(v.astype("<f4").tobytes() for v in state.values())).hexdigest()


def in_words(error: BaseException) -> str:
    if isinstance(error, UserFacingError | OSError):
        return str(error)
    return traceback.format_exception_only(error)[-1].strip()


def write_error(run: Path, error: str) -> None:
    write_whole(run / _ERROR_FILE, f"{error}\n".encode(errors="replace"))


def clear_error(run: Path) -> None:
    (run / _ERROR_FILE).unlink(missing_ok=True)


def read_error(run: Path) -> str:
    """Why a run failed, unless it has been finished since."""
    path = run / _ERROR_FILE
    failed = path.exists() and not (run / "summary.json").exists()
    return path.read_text(encoding="utf-8", errors="replace").strip() if failed else ""


def log_files(logs: dict[str, str]) -> dict[str, str]:
    """The vendors' logs by file name. A radio's name comes from its node, so it is no path."""
    files: dict[str, str] = {}
    for name, text in logs.items():
        file = f"logs/{re.sub(r'[^A-Za-z0-9._]+', '-', name).strip('-.')}.log"
        files[file] = files.get(file, "") + text
    return files


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


class RunFolder:
    """From ``start`` or ``reopen`` until ``close``, no other command can go on with the run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rounds_path = path / "rounds.jsonl"
        self.plot_path = path / "plot.png"
        self.summary_path = path / "summary.json"
        self._checkpoint_path = path / "checkpoint.safetensors"
        self._model_path = path / "model.safetensors"
        self._held = ExitStack()
        self._described = self._reopened = False

    def start(self, experiment: Experiment, bench: Bench, description: dict[str, Any]) -> None:
        """``rounds.jsonl`` comes last, so a folder that has it can be resumed."""
        claim(self.path, _LOCK)
        self._lock()
        for name, settings in (("experiment", experiment), ("bench", bench)):
            text = commented_toml(settings, f"The {name} of this run, with every setting resolved.")
            write_whole(self.path / f"{name}.toml", text.encode())
        self.describe(description)
        self.rounds_path.touch()

    def reopen(self) -> dict[str, Any]:
        """Take over an earlier run, and return its description."""
        if not (self.path / "run.json").is_file():
            raise InputError(
                f"{self.path} holds no run to resume; name a folder that `testbed run` has begun"
            )
        self._lock()
        self._reopened = True
        return _read_json(self.path / "run.json")

    def recover(self) -> Checkpoint | None:
        """The last finished round, with ``rounds.jsonl`` mended to end on it."""
        checkpoint = (
            Checkpoint.read(self._checkpoint_path) if self._checkpoint_path.exists() else None
        )
        last = checkpoint.round if checkpoint else 0
        self.rounds_path.touch()
        whole = end = 0
        for record, ending in self._lines(torn=last):
            whole, end = record["round"], ending
        if whole not in (last - 1, last):
            raise InputError(
                f"{self.rounds_path} has {whole} rounds and the checkpoint {last}; "
                "restore the run's files from one copy, or start a new run"
            )
        os.truncate(self.rounds_path, end)
        if checkpoint and whole < last:
            self.add_round(checkpoint.record)
        return checkpoint

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """What ends a run that has begun is kept in its folder, if there is room."""
        try:
            yield
        except Exception as error:
            if self._described:
                with suppress(OSError):
                    write_error(self.path, in_words(error))
            raise

    @contextmanager
    def keeping(self, logs: dict[str, str]) -> Iterator[None]:
        """Add the logs, as they are at the end, to those of a run that has a folder by then."""
        try:
            yield
        finally:
            if logs and (self._described or self._reopened):
                with suppress(OSError):
                    (self.path / "logs").mkdir(exist_ok=True)
                    for name, text in log_files(logs).items():
                        write_through(self.path / name, "ab", text.encode(errors="replace"))

    def describe(self, description: dict[str, Any]) -> None:
        """Say what is running. Any summary or error is then out of date."""
        write_json(self.path / "run.json", {"format_version": FORMAT_VERSION} | description)
        self.summary_path.unlink(missing_ok=True)
        clear_error(self.path)
        self._described = True

    def commit(self, checkpoint: Checkpoint) -> None:
        """A round is finished once its checkpoint is there, as that holds its line too."""
        write_whole(self._checkpoint_path, checkpoint.encode())
        self.add_round(checkpoint.record)

    def add_round(self, record: dict[str, Any]) -> None:
        write_through(self.rounds_path, "ab", json.dumps(record, allow_nan=False).encode() + b"\n")

    def rounds(self, partial: bool = False) -> Iterator[dict[str, Any]]:
        """``partial`` leaves out a last line that is still being written, or that a kill tore."""
        if not partial or self.rounds_path.exists():
            yield from (record for record, _ in self._lines(0 if partial else None))

    def description(self) -> dict[str, Any] | None:
        path = self.path / "run.json"
        return _read_json(path) if path.is_file() else None

    @property
    def running(self) -> bool:
        return is_present(self.path / _LOCK)

    def model(self, summary: dict[str, Any]) -> dict[str, Array]:
        try:
            content = self._model_path.read_bytes()
            digest = hashlib.sha256(content).hexdigest()
            if summary.get("model_file_sha256", digest) != digest:
                raise ValueError("its checksum does not match")
            return dict(sorted(load(content).items()))
        except (OSError, SafetensorError, ValueError) as error:
            raise InputError(
                f"{self._model_path}: damaged ({error}); restore it from a copy, or delete "
                "summary.json and resume the run"
            ) from error

    def summary(self) -> dict[str, Any] | None:
        return _read_json(self.summary_path) if self.summary_path.exists() else None

    def finish(self, parameters: dict[str, Array], summary: dict[str, Any]) -> dict[str, Any]:
        content = save(parameters)
        summary = {"format_version": FORMAT_VERSION} | summary
        summary["model_file_sha256"] = hashlib.sha256(content).hexdigest()
        write_whole(self._model_path, content)
        write_json(self.summary_path, summary)
        return summary

    def close(self) -> None:
        self._held.close()

    def _lines(self, torn: int | None = None) -> Iterator[tuple[dict[str, Any], int]]:
        """Each round, and the byte at which it ends. Round ``torn`` may be lost."""
        due, end = 1, 0
        with self.rounds_path.open("rb") as file:
            for number, line in enumerate(file, 1):
                end += len(line)
                if not line.strip():
                    continue
                if torn is not None and not line.endswith(b"\n") and due >= torn:
                    return
                try:
                    record = json.loads(line)
                    if msgspec.convert(record, RoundLine).round != due:
                        raise ValueError
                except (ValueError, RecursionError, msgspec.ValidationError) as error:
                    if due == torn and not file.read(1):
                        return
                    raise InputError(
                        f"{self.rounds_path}: line {number} is damaged, or is not round {due}; "
                        f'restore it from a copy, or give it up and write {{"round": {due}}} there'
                    ) from error
                yield record, end
                due += 1

    def _lock(self) -> None:
        lock = self._held.enter_context((self.path / _LOCK).open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"{self.path} is in use: its run is still going") from error
        show_presence(lock)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged ({error}); restore it from a copy") from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: this release reads version {FORMAT_VERSION}, not {version}; "
            "upgrade ota-testbed"
        )
    return content
