"""When the array's and the stage's settings are read."""

from collections.abc import Iterator

from testbed.core.config.array import FIXED_SOLVERS, AntennaArray
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.references import is_reference
from testbed.plugins.declarations import declared_by
from testbed.settings.readers.condition import (
    BACKEND,
    BY_DISTANCE,
    BY_GAINS,
    Condition,
    Use,
    keys_of,
    needs,
)

_PLAIN = "link.server_antennas"
_SOLVER, _POSITIONS, _BEAM = keys_of("array", "solver positions_wavelengths beam")


def of_the_array(experiment: Experiment, bench: Bench, use: Use) -> Iterator[Condition]:
    array = experiment.array
    yield Condition(bool(array), ["bench.stage"], ["array"], "unless the experiment has an [array]")
    yield needs(bool(array), ["array"], _PLAIN, "above 1")
    if array is None:
        return
    if use == "reproduce":
        chosen = [_PLAIN, *keys_of("array", "positions_wavelengths beam aim favours")]
        yield Condition(False, chosen, [], "on a reproduction, which has its paper's array")
        drawn = ["link.snr_db", "channel.deployment_seed"]
        yield Condition(False, drawn, [], "on a reproduction, which has its own noises and draws")
    else:
        yield from _of_the_solver(experiment, array)
        if array.aim or array.favours != "all":
            yield from _of_the_aim(experiment, array)
    on_stage = [*keys_of("array", "region_wavelengths spacing_wavelengths"), "bench.stage"]
    yield Condition(
        not experiment.link.server_antennas or not bench.stage.simulated,
        on_stage,
        [_PLAIN, "bench.stage.driver"],
        f"on the fixed antennas of {_PLAIN}",
    )
    fades = experiment.channel.fading in ("rayleigh", "rician")
    timing = keys_of("array", "coherence_rounds round_s")
    yield needs(fades, timing, "channel.fading", "'rayleigh' or 'rician'")
    flat = "'rayleigh', 'rician' or 'none'"
    yield needs(experiment.channel.by_formula, ["array.paths"], "channel.fading", flat)
    simulated = bench.stage.simulated
    yield needs(not simulated, keys_of("bench.stage", "baud options"), "bench.stage.driver", "real")
    # The geometry and the mechanics may be set for fixed antennas, as the baseline of a sweep.
    scans = keys_of("array", "scan_step_wavelengths scan_soundings")
    yield Condition(
        array.moves, scans, [*keys_of("array", "movable solver"), _PLAIN], "on fixed antennas"
    )
    yield Condition(not array.positions_wavelengths, scans, [_POSITIONS], f"beside {_POSITIONS}")
    equations = bench.backend == "ideal" or use == "reproduce"
    yield Condition(not equations, scans, [BACKEND], "on 'ideal', which needs no scan")


def _of_the_solver(experiment: Experiment, array: AntennaArray) -> Iterator[Condition]:
    steers = experiment.scheme not in (*BY_GAINS, *BY_DISTANCE)
    solver, own = array.solver, is_reference(array.solver)
    fixes = solver in FIXED_SOLVERS and not experiment.link.server_antennas
    yield needs(steers or fixes or own, [_SOLVER], "scheme", "'joint'")
    yield needs(steers, ["array.dc_threshold"], "scheme", "'joint'")
    yield needs(solver == "dc", ["array.dc_threshold"], _SOLVER, "'dc'")
    searches = not steers or solver not in ("mrt", "dc")
    yield needs(searches, ["array.effort"], _SOLVER, "one that searches")
    if array.positions_wavelengths:
        unless = f"beside {_POSITIONS}, since it only chooses positions"
        yield Condition(solver not in ("rma", "aps"), [_SOLVER], [_POSITIONS], unless)
    if array.beam:
        unless = f"beside {_BEAM}, since its method designs the beam"
        yield Condition(solver not in ("pdd", "dc", "aps", "mrt"), [_SOLVER], [_BEAM], unless)
        yield Condition(False, ["array.dc_threshold"], [_BEAM], f"beside {_BEAM}")
    if array.beam and not array.roams:
        unless = f"beside {_BEAM}, on antennas that stand where they are put"
        switches = [_BEAM, _POSITIONS, "array.movable", _PLAIN, "scheme"]
        selects = steers and (own or solver == "select-all")
        yield Condition(selects or fixes, [_SOLVER], switches, unless)
        yield Condition(selects and own, ["array.effort"], switches, unless)


def _of_the_aim(experiment: Experiment, array: AntennaArray) -> Iterator[Condition]:
    aiming, scheme = keys_of("array", "aim favours"), experiment.scheme
    steers = scheme != "every one" and declared_by(scheme).steers
    yield Condition(
        not steers, aiming, ["scheme"], f"on the scheme '{scheme}', which steers itself"
    )
    yield Condition(not array.beam, aiming, [_BEAM], f"beside {_BEAM}")
    each_round = array.follows_fades(bool(experiment.link.server_antennas))
    yield needs(each_round, aiming[1:], aiming[0], "'each-round'")
