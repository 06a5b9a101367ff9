"""A run's rounds as TensorBoard's scalars, in its folder ``tensorboard/``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from testbed.core.errors import InputError
from testbed.records.metrics import metrics_in
from testbed.records.run_folder import RunFolder

_FLUSH_S = 2
_TAGS = {
    "loss": "learning/loss",
    "aggregation_nmse_db": "sum/aggregation_nmse_db",
    "channel_nmse_db": "sum/channel_nmse_db",
    "floor_db": "sum/floor_db",
    "checked_error_db": "sum/checked_error_db",
    "checked_floor_db": "sum/checked_floor_db",
    "airtime_s": "air/airtime_s",
    "shots": "air/shots",
}


def require_tensorboard(wanted: bool) -> None:
    if wanted and not find_spec("tensorboard"):
        raise InputError(
            "--tensorboard needs TensorBoard; in a clone, pip install '.[tensorboard]'"
        )


@contextmanager
def board_of(folder: RunFolder, wanted: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
    """It is made anew from the stored rounds, so each round is there once, also after a kill."""
    if not wanted:
        yield lambda _: None
        return
    from torch.utils.tensorboard import SummaryWriter

    path = folder.path.absolute() / "tensorboard"
    for earlier in path.glob("events.out.tfevents.*"):
        earlier.unlink()

    def add(line: dict[str, Any]) -> None:
        scalars = {tag: line.get(key) for key, tag in _TAGS.items()}
        scalars |= {f"test/{name}": value for name, value in metrics_in(line).items()}
        for tag, value in scalars.items():
            if value is not None:
                writer.add_scalar(tag, value, line["round"])

    with SummaryWriter(path, flush_secs=_FLUSH_S) as writer:
        for line in folder.rounds():
            add(line)
        yield add
