"""A run's folder. It is claimed while empty, and no file in it is ever seen half written."""

import hashlib
import json
import platform
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.writing import commented_toml
from testbed.core.errors import InputError
from testbed.core.units import Array

FORMAT_VERSION = 1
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
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def write_json(path: Path, content: Any) -> None:
    write_whole(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())


def model_sha256(model: Array) -> str:
    """Of the flat parameters as little-endian float32."""
    return hashlib.sha256(model.astype("<f4").tobytes()).hexdigest()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rounds_path = path / "rounds.jsonl"
        self.plot_path = path / "plot.png"

    def start(self, experiment: Experiment, bench: Bench, description: dict[str, Any]) -> None:
        claim(self.path, self.rounds_path.name)
        for name, settings in (("experiment", experiment), ("bench", bench)):
            text = commented_toml(settings, f"The {name} of this run, with every setting resolved.")
            write_whole(self.path / f"{name}.toml", text.encode())
        write_json(self.path / "run.json", {"format_version": FORMAT_VERSION} | description)

    def add_round(self, record: dict[str, Any]) -> None:
        with self.rounds_path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record, allow_nan=False) + "\n")

    def rounds(self) -> Iterator[dict[str, Any]]:
        with self.rounds_path.open(encoding="utf-8") as file:
            yield from map(json.loads, file)

    def finish(self, parameters: dict[str, Array], summary: dict[str, Any]) -> dict[str, Any]:
        summary = {"format_version": FORMAT_VERSION} | summary
        write_whole(self.path / "model.safetensors", save(parameters))
        write_json(self.path / "summary.json", summary)
        return summary
