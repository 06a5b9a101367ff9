"""When the array's and the stage's settings are read."""

from collections.abc import Iterator

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.settings.readers.condition import (
    BACKEND,
    BY_DISTANCE,
    BY_GAINS,
    Condition,
    Use,
    keys_of,
    needs,
)


def of_the_array(experiment: Experiment, bench: Bench, use: Use) -> Iterator[Condition]:
    array = experiment.array
    yield Condition(bool(array), ["bench.stage"], ["array"], "unless the experiment has an [array]")
    if array is None:
        return
    if use != "reproduce":
        steers = experiment.scheme not in (*BY_GAINS, *BY_DISTANCE)
        fixes = array.solver in ("fpa", "dc")
        yield needs(steers or fixes, ["array.solver"], "scheme", "'joint'")
        yield needs(steers, ["array.dc_threshold"], "scheme", "'joint'")
        yield needs(array.solver == "dc", ["array.dc_threshold"], "array.solver", "'dc'")
        searches = not steers or array.solver not in ("mrt", "dc")
        yield needs(searches, ["array.effort"], "array.solver", "one that searches")
    fades = experiment.channel.fading != "none"
    timing = keys_of("array", "coherence_rounds round_s")
    yield needs(fades, timing, "channel.fading", "'rayleigh' or 'rician'")
    simulated = bench.stage.simulated
    yield needs(not simulated, keys_of("bench.stage", "baud options"), "bench.stage.driver", "real")
    # The geometry and the mechanics may be set for fixed antennas, as the baseline of a sweep.
    scans = keys_of("array", "scan_step_wavelengths scan_soundings")
    yield Condition(array.moves, scans, keys_of("array", "movable solver"), "on fixed antennas")
    equations = bench.backend == "ideal" or use == "reproduce"
    yield Condition(not equations, scans, [BACKEND], "on 'ideal', which needs no scan")
