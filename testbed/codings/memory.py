"""What a coding remembers for each device. As private as a gradient, it stays at the node."""

import os
from pathlib import Path

from testbed.core.coding import State
from testbed.core.errors import InputError
from testbed.records import tensor_file
from testbed.records.run_folder import write_whole

_GROUP = "memory"


class MemoryFolder:
    """A file for a device and a round. A round may yet be lost, so the one before it stays too."""

    def __init__(self, run_folder: Path | None, run_id: str) -> None:
        """A node that was started by hand has no run's folder, and keeps it with its own files."""
        own = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        self._folder = run_folder / "memory" if run_folder else Path(own, "ota-testbed", run_id)

    def read(self, device: int, round_index: int) -> State:
        path = self._path(device, round_index)
        if not path.is_file():
            raise InputError(
                f"{path} is missing, and with it what device {device}'s coding remembers of round "
                f"{round_index}; restore it, or copy it from the node that hosted that device"
            )
        tensors, state = tensor_file.read(path)
        if state != {"device": device, "round": round_index}:
            raise InputError(f"{path}: holds another device or round; restore it from a copy")
        return tensor_file.within(tensors, _GROUP)

    def write(self, device: int, round_index: int, memory: State, after_round: int) -> None:
        path = self._path(device, round_index)
        tensors = {f"{_GROUP}.{name}": values for name, values in memory.items()}
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            write_whole(path, tensor_file.encode(tensors, {"device": device, "round": round_index}))
            for stale in {*path.parent.iterdir()} - {path, self._path(device, after_round)}:
                stale.unlink()
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}; mend that") from error

    def _path(self, device: int, round_index: int) -> Path:
        return self._folder / f"device-{device}" / f"round-{round_index}.safetensors"
