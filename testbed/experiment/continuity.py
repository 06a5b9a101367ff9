"""A run goes on only as the experiment that it was, on the bench that it was."""

import json
import math
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.reading import flattened, validate
from testbed.core.config.references import is_reference
from testbed.core.errors import InputError
from testbed.experiment.inputs import Digests, changed_inputs, code_of, recorded_digests
from testbed.plugins import imports
from testbed.records.checkpoint import Checkpoint

Record = dict[str, Any]

_FREE = (
    *("name", "rounds", "thresholds.*", "data.folder", "data.file", "data.mirror"),
    *("channel.file", "learning.accuracy_every", "learning.threads", "learning.torch_device"),
    *("bench.name", "bench.dropouts", "bench.modem.max_repeats", "bench.stage.faults*"),
    *("bench.safety.*", "bench.control.*", "bench.calibration.*"),
    *("bench.emulation.*slowdown", "bench.emulation.options.*"),
)
"""They decide no round's result. The data may move, since their checksums are compared."""
_FREE_ON_RADIOS = ("bench.server.*", "bench.radios.*", "bench.modem.*", "bench.stage.*")
"""A lab mends these between two attempts, and measures the link again."""
_CHANNELS = {"ideal": "ideal", "sim": "simulated"}
_SAME_LOSS = 1e-4


def settings_of(experiment: Experiment, bench: Bench) -> Record:
    """JSON has no infinity, so such an option is text here."""
    both = experiment.model_dump(mode="json") | {"bench": bench.model_dump(mode="json")}
    return json.loads(json.dumps(both), parse_constant=str)


def allowed_changes(folder: Path, stored: Record, experiment: Experiment, bench: Bench) -> Record:
    """The settings that differ from the last attempt's, as ``[old, new]``. Others are refused."""
    now = dict(flattened(settings_of(experiment, bench)))
    if "settings" in stored:
        earlier = _earlier(folder, stored["settings"])
    else:
        earlier = now | _implied(stored, bench)
    changes = {
        key: [earlier.get(key), now.get(key)]
        for key in earlier | now
        if earlier.get(key) != now.get(key)
    }
    free = _FREE + _FREE_ON_RADIOS * (bench.backend == "radios")
    for key, (old, new) in changes.items():
        if key in code_of(experiment) or key.endswith(".driver"):
            allowed = _only_moved(str(old), str(new))
        else:
            allowed = any(fnmatchcase(key, pattern) for pattern in free)
        if not allowed:
            file = folder / ("bench.toml" if key.startswith("bench.") else "experiment.toml")
            raise InputError(
                f"{file}: {key.removeprefix('bench.')} is {new!r:.200}, and the run began with "
                f"{old!r:.200}; undo the change, or start a new run"
            )
    return changes


def require_same_inputs(folder: Path, stored: Record, experiment: Experiment, now: Digests) -> None:
    recorded = imports.with_neighbours(code_of(experiment), recorded_digests(stored))
    if changed := changed_inputs(experiment, recorded, now):
        raise InputError(
            f"{folder}: since the run began, there are changes in {' and '.join(changed)}; "
            "undo them, or start a new run"
        )


def require_same_loss(folder: Path, checkpoint: Checkpoint, now: Record) -> None:
    """It shows what no checksum covers, such as a module or weights that the user's code loads."""
    record = checkpoint.record
    alike = record.get("loss_lacks", record["absent"]) == now["loss_lacks"]
    if alike and not math.isclose(record["loss"], now["loss"], rel_tol=_SAME_LOSS, abs_tol=1e-6):
        raise InputError(
            f"{folder}: the checkpoint's model had a loss of {record['loss']:.6g} and now has "
            f"{now['loss']:.6g}, so it is damaged, or the model or the data have changed; restore "
            "them, or start a new run. If your model draws at random by itself, add --force"
        )


def _earlier(folder: Path, settings: Record) -> Record:
    """Through the schemas, so that a setting of a later release has its default."""

    def origin(_location: object) -> str:
        return str(folder / "run.json")

    own = {key: value for key, value in settings.items() if key != "bench"}
    both = validate(Experiment, own, origin), validate(Bench, settings.get("bench", {}), origin)
    return dict(flattened(settings_of(*both)))


def _implied(stored: Record, bench: Bench) -> Record:
    """What a record without ``settings`` still tells of them."""
    implied = {key: stored[key] for key in ("scheme", "seed") if key in stored}
    channel = stored.get("link", {}).get("channel")
    backends = {kind: backend for backend, kind in _CHANNELS.items()}
    if channel in backends:
        return implied | {"bench.backend": backends[channel]}
    if bench.backend in _CHANNELS:
        return implied | {"bench.backend": "radios"}
    return implied | {"bench.channel": channel}


def _only_moved(old: str, new: str) -> bool:
    both = all(map(is_reference, (old, new)))
    return both and old.rpartition(":")[2] == new.rpartition(":")[2]
