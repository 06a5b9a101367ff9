"""A run's folder. It is claimed while empty, and no file in it is ever seen half written."""

import fcntl
import hashlib
import json
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.writing import commented_toml
from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.records.checkpoint import Checkpoint

FORMAT_VERSION = 1
_LOCK = ".lock"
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
        _write_through(partial, "wb", content)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    partial.replace(path)


def _write_through(path: Path, mode: str, content: bytes) -> None:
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


def model_sha256(model: Array) -> str:
    """Of the flat parameters as little-endian float32."""
    return hashlib.sha256(model.astype("<f4").tobytes()).hexdigest()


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
        self._held = ExitStack()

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
        return _read_json(self.path / "run.json")

    def recover(self) -> Checkpoint | None:
        """The last finished round, with ``rounds.jsonl`` mended to end on it."""
        checkpoint = (
            Checkpoint.read(self._checkpoint_path) if self._checkpoint_path.exists() else None
        )
        last = checkpoint.round if checkpoint else 0
        self.rounds_path.touch()
        with self.rounds_path.open("r+b") as file:
            whole = sum(line.endswith(b"\n") for line in file)
            if whole not in (last - 1, last):
                raise InputError(
                    f"{self.rounds_path} has {whole} rounds and the checkpoint {last}; "
                    "restore the run's files from one copy, or start a new run"
                )
            file.seek(0)
            file.truncate(sum(map(len, islice(file, whole))))
        if checkpoint and whole < last:
            self.add_round(checkpoint.record)
        return checkpoint

    def describe(self, description: dict[str, Any]) -> None:
        """Say what is running. Any summary is then out of date."""
        write_json(self.path / "run.json", {"format_version": FORMAT_VERSION} | description)
        self.summary_path.unlink(missing_ok=True)

    def commit(self, checkpoint: Checkpoint) -> None:
        """A round is finished once its checkpoint is there, as that holds its line too."""
        write_whole(self._checkpoint_path, checkpoint.encode())
        self.add_round(checkpoint.record)

    def add_round(self, record: dict[str, Any]) -> None:
        _write_through(self.rounds_path, "ab", json.dumps(record, allow_nan=False).encode() + b"\n")

    def rounds(self) -> Iterator[dict[str, Any]]:
        with self.rounds_path.open(encoding="utf-8") as file:
            yield from map(json.loads, file)

    def summary(self) -> dict[str, Any] | None:
        return _read_json(self.summary_path) if self.summary_path.exists() else None

    def finish(self, parameters: dict[str, Array], summary: dict[str, Any]) -> dict[str, Any]:
        summary = {"format_version": FORMAT_VERSION} | summary
        write_whole(self.path / "model.safetensors", save(parameters))
        write_json(self.summary_path, summary)
        return summary

    def close(self) -> None:
        self._held.close()

    def _lock(self) -> None:
        lock = self._held.enter_context((self.path / _LOCK).open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"{self.path} is in use: its run is still going") from error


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
