"""``open_air``, and the checks of its arguments."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from testbed.api.air.carrier import Carrier
from testbed.api.air.handle import Air
from testbed.api.air.rounds import open_rounds
from testbed.api.air.unfaded import open_unfaded
from testbed.api.settings import Source, load_bench, load_experiment
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import MAX_DEVICES, Experiment
from testbed.core.config.learning import MAX_SAMPLES
from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning.partition import stated_counts
from testbed.learning.weighting import weighting_of

_MAX_VALUES = 200_000_000
_COUNT_EQUALLY = (
    "Devices count equally despite sample_counts; set learning.weighting to 'samples', or to "
    "'equal' if that is meant."
)


@contextmanager
def open_air(
    bench: Source | Bench = "sim",
    *,
    dimension: int,
    experiment: Source | Experiment | None = None,
    sample_counts: ArrayLike | None = None,
    devices: int | None = None,
    snr_db: float | None = None,
    coherent: bool | None = None,
    seed: int | None = None,
    force: bool = False,
) -> Iterator[Air]:
    """Open a bench for your own vectors of ``dimension`` values, in a ``with`` block.

    With an ``experiment``, each round is one of that experiment's: its devices, link, channel,
    scheme and coding. ``sample_counts`` are the devices' sizes, for ``learning.weighting``.

    Without one, ``devices`` have unfaded links, on which the largest vector of a sum arrives at
    ``snr_db``, by default 20. A symbol carries two values on a shared clock, and one on free ones.
    With ``coherent=False`` no phase has to hold, and sums are unbiased but noisy.

    ``force`` goes on with a bench that fails the check for coherence, or is too noisy.
    """
    if isinstance(bench, Experiment):
        raise InputError("open_air takes the bench first; give the experiment as experiment=...")
    chosen = None if experiment is None else load_experiment(experiment)
    if chosen:
        _require_no_contradiction(chosen, devices, seed, snr_db, coherent)
        devices = chosen.devices
    elif devices is None:
        raise InputError("open_air needs experiment=..., or devices=... for unfaded links")
    elif sample_counts is not None:
        raise InputError("sample_counts are for an experiment's scheme; give experiment=... too")
    devices = _whole("devices", devices, 1, MAX_DEVICES)
    dimension = _whole("dimension", dimension, 1, _MAX_VALUES // max(devices, 10))
    opening: AbstractContextManager[tuple[Carrier, list[str]]]
    if chosen:
        counts = _counts(chosen, sample_counts)
        unweighed = not chosen.weighting and weighting_of(chosen) == "equal"
        if sample_counts is not None and unweighed and np.ptp(counts):
            _warn([_COUNT_EQUALLY])
        opening = open_rounds(chosen, load_bench(bench), dimension, counts, force)
    else:
        snr_db = float(_within("snr_db", 20 if snr_db is None else snr_db, -20, 60))
        seed = _whole("seed", 0 if seed is None else seed, 0, 2**63 - 1)
        coherent = coherent is None or coherent
        opening = open_unfaded(load_bench(bench), devices, dimension, snr_db, coherent, seed, force)
    with opening as (carrier, said):
        _warn(said)
        air = Air(carrier, devices, dimension)
        try:
            yield air
        finally:
            air._carrier = None
    _warn(carrier.last_warnings())


def _require_no_contradiction(
    experiment: Experiment,
    devices: int | None,
    seed: int | None,
    snr_db: float | None,
    coherent: bool | None,
) -> None:
    for name, given, own in (
        ("devices", devices, experiment.devices),
        ("seed", seed, experiment.seed),
    ):
        if given is not None and given != own:
            raise InputError(
                f"{name} = {given!r} contradicts the experiment's {own}; leave it out, or change "
                f'the experiment with load_experiment(experiment, {{"{name}": {given!r}}})'
            )
    if snr_db is not None:
        raise InputError(
            "snr_db is for unfaded links without an experiment; leave it out, and set the "
            "experiment's link.snr_db"
        )
    if coherent is not None:
        raise InputError(
            "coherent is for unfaded links without an experiment; leave it out, and set the "
            "experiment's scheme, such as 'non-coherent'"
        )


def _counts(experiment: Experiment, given: ArrayLike | None) -> Array:
    devices = experiment.devices
    if given is None:
        stated = stated_counts(experiment)
        if stated is None and experiment.weighting == "samples":
            raise InputError(
                "the experiment weighs devices by their samples, and open_air reads no data; "
                "give sample_counts, or set learning.weighting to 'equal'"
            )
        return np.ones(devices, int) if stated is None else stated
    counts = np.asarray(given, object)
    if counts.shape != (devices,):
        raise InputError(
            f"sample_counts has the shape {counts.shape}; give one number for each of the "
            f"experiment's {devices} devices"
        )
    return np.array([_whole("each of sample_counts", one, 1, MAX_SAMPLES) for one in counts])


def _whole(name: str, value: Any, low: int, high: int) -> int:
    if _within(name, value, low, high) != int(value):
        raise InputError(f"{name} must be a whole number, not {value}")
    return int(value)


def _within(name: str, value: Any, low: int, high: int) -> Any:
    number: Any = np.asarray(value, object)[()]
    if not isinstance(number, Real):
        raise InputError(f"{name} must be a number, not {value!r:.60}")
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low} to {high}, not {value}")
    return value


def _warn(texts: list[str]) -> None:
    for text in texts:
        warnings.warn(text, RuntimeWarning, stacklevel=4)
