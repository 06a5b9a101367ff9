"""When each setting is read. One that is not named here always is."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from testbed.baselines import BASELINES
from testbed.core.config.bench import Bench
from testbed.core.config.calibration import SIMULATED
from testbed.core.config.experiment import Experiment
from testbed.plugins.options import OPTION_TABLES, Options

Use = Literal["run", "capture", "trials", "reproduce", "compare", "measure"]
"""``measure`` opens a bench and learns nothing, as a calibration does. ``compare`` runs the
experiment's scheme and all the built-in ones."""

_BY_GAINS = (
    *("min-variance", "zero-bias", "optimized", "vanilla", "non-coherent", "error-free"),
    *BASELINES,
)
"""These neither aim an array nor schedule by distance. A user's own scheme may do both."""
_BY_DISTANCE = ("bb-interior", "bb-alternating")
_OWN_LAYOUTS = ("non-coherent", "majority-vote", "digital")
_BACKEND, _THE_COMMAND = "bench.backend", ""


class Condition(NamedTuple):
    met: bool
    keys: list[str]
    """The settings, or whole sections, that are read only if it is met."""
    switches: list[str]
    """The settings that decide it."""
    unless: str
    """Follows "has no effect"."""
    only_if_varied: bool = False


def conditions(experiment: Experiment, bench: Bench, use: Use) -> Iterator[Condition]:
    if use == "reproduce":
        yield _of_a_reproduction(experiment)
    else:
        yield from _of_the_options(experiment)
    if use == "compare":
        yield Condition(False, ["thresholds"], [_THE_COMMAND], "on a reproduction")
    if use in ("reproduce", "compare"):
        experiment = experiment.model_copy(update={"scheme": "every one"})
    yield from _of_backends(experiment, bench, use)
    yield from _of_the_task(experiment)
    yield from _of_the_channel(experiment, bench)
    yield from _of_the_array(experiment, bench, use)
    yield from _of_simulated_radios(experiment, bench, use)
    # A run without the air is the reference for runs with it, and takes the same settings.
    yield Condition(
        experiment.scheme != "error-free",
        ["link", "channel", "array", *_keys("bench", "simulation modem stage timing clock")],
        [],
        "on the scheme 'error-free', which does not use the air",
        only_if_varied=True,
    )


def _keys(section: str, names: str) -> list[str]:
    return [f"{section}.{name}" for name in names.split()]


def _needs(met: bool, keys: list[str], switch: str, wanted: str) -> Condition:
    return Condition(met, keys, [switch], f"unless {switch} is {wanted}")


def _of_the_options(experiment: Experiment) -> Iterator[Condition]:
    for table, other in (OPTION_TABLES, OPTION_TABLES[::-1]):
        for name in getattr(experiment, table):
            if (options := Options.of(experiment.scheme, table)).takes(name):
                continue
            unless = f"on the scheme '{experiment.scheme}', which takes "
            if Options.of(experiment.scheme, other).takes(name):
                unless += f"it as {other}.{name}"
            else:
                unless += f"{', '.join(options.names) or 'nothing'} there"
            yield Condition(False, [f"{table}.{name}"], [], unless)


def _of_the_task(experiment: Experiment) -> Iterator[Condition]:
    data, learning = experiment.data, experiment.learning
    for partition, key in (("dirichlet", "concentration"), ("shards", "shards_per_device")):
        yield _needs(
            data.partition == partition, [f"data.{key}"], "data.partition", f"'{partition}'"
        )
    yield _needs(data.source == "download", ["data.mirror"], "data.source", "'download'")
    sizes = _keys("data", "samples_per_device size_spread")
    yield _needs(not data.sample_counts, sizes, "data.sample_counts", "empty")
    yield _needs(
        learning.optimizer != "sgd",
        ["learning.momentum"],
        "learning.optimizer",
        "'momentum' or 'adam'",
    )
    steps = learning.local_steps
    yield _needs(steps > 1, ["learning.local_step_size"], "learning.local_steps", "above 1")


def _of_the_channel(experiment: Experiment, bench: Bench) -> Iterator[Condition]:
    channel, scheme = experiment.channel, experiment.scheme
    by_distance = scheme not in (*_BY_GAINS, "joint")
    listed, losses = bool(channel.distances_m), bool(channel.path_loss_db)
    lists = _keys("channel", "distances_m path_loss_db")
    beside = f"beside {lists[losses]}"
    yield _needs(channel.fading == "rician", ["channel.rician_k_db"], "channel.fading", "'rician'")
    yield _needs(by_distance, ["channel.interior_share"], "scheme", "one of the bb- schemes")
    yield Condition(not (listed or losses), ["channel.nearest_m"], lists, beside)
    yield Condition(by_distance or not (listed or losses), ["channel.radius_m"], lists, beside)
    yield Condition(by_distance or not losses, lists[:1], [lists[1], "scheme"], beside)
    law = _keys("channel", "reference_loss_db path_loss_exponent")
    yield Condition(not losses or (by_distance and not listed), law, lists, beside)
    yield Condition(
        scheme not in _OWN_LAYOUTS,
        ["link.values_per_symbol"],
        ["scheme"],
        f"on the scheme '{scheme}', which has a layout of its own",
    )
    on_radios = bench.backend == "radios" or bench.backend.startswith("emulated-")
    modelled = [*law, lists[1], *_keys("channel", "fading rician_k_db")]
    modelled += ["link.noise_psd_dbm_per_hz", *_keys("array", "paths coherence_rounds round_s")]
    yield Condition(
        not (on_radios and bench.channel == "physical"),
        modelled + _keys("channel", "radius_m nearest_m distances_m") * (not by_distance),
        ["bench.channel"],
        "on a bench whose channel is 'physical'",
    )
    yield _needs(not bench.carrier_hz, ["link.carrier_hz"], "bench.carrier_hz", "left out")


def _of_the_array(experiment: Experiment, bench: Bench, use: Use) -> Iterator[Condition]:
    array = experiment.array
    yield Condition(bool(array), ["bench.stage"], ["array"], "unless the experiment has an [array]")
    if array is None:
        return
    if use != "reproduce":
        steers = experiment.scheme not in (*_BY_GAINS, *_BY_DISTANCE)
        fixes = array.solver in ("fpa", "dc")
        yield _needs(steers or fixes, ["array.solver"], "scheme", "'joint'")
        yield _needs(steers, ["array.dc_threshold"], "scheme", "'joint'")
        yield _needs(array.solver == "dc", ["array.dc_threshold"], "array.solver", "'dc'")
        searches = not steers or array.solver not in ("mrt", "dc")
        yield _needs(searches, ["array.effort"], "array.solver", "one that searches")
    fades = experiment.channel.fading != "none"
    timing = _keys("array", "coherence_rounds round_s")
    yield _needs(fades, timing, "channel.fading", "'rayleigh' or 'rician'")
    simulated = bench.stage.simulated
    yield _needs(not simulated, _keys("bench.stage", "baud options"), "bench.stage.driver", "real")
    # The geometry and the mechanics may be set for fixed antennas, as the baseline of a sweep.
    scans = _keys("array", "scan_step_wavelengths scan_soundings")
    yield Condition(array.moves, scans, _keys("array", "movable solver"), "on fixed antennas")
    equations = bench.backend == "ideal" or use == "reproduce"
    yield Condition(not equations, scans, [_BACKEND], "on 'ideal', which needs no scan")


def _of_a_reproduction(experiment: Experiment) -> Condition:
    own = ["array.solver"] if experiment.array else ["rounds", "learning.step_size"]
    unless = "on a reproduction, which chooses that itself"
    return Condition(False, ["scheme", *OPTION_TABLES, "thresholds", *own], [_THE_COMMAND], unless)


def _of_backends(experiment: Experiment, bench: Bench, use: Use) -> Iterator[Condition]:
    backend = bench.backend

    def not_on(absent: bool, keys: list[str], why: str) -> Condition:
        return Condition(not absent, keys, [_BACKEND], f"on the backend '{backend}', {why}")

    radios = "simulation modem control calibration safety timing clock sample_rate_hz dropouts"
    carriers = ["link.carrier_hz", "bench.carrier_hz"] * (experiment.array is None)
    yield not_on(backend == "ideal", _keys("bench", radios), "which is equations and has no radios")
    yield Condition(
        backend != "ideal", carriers, [_BACKEND, "array"], "on 'ideal' without an array"
    )
    yield not_on(backend in ("ideal", "sim"), ["bench.channel"], "which makes the whole channel")
    yield not_on(backend == "sim", ["bench.safety"], "whose radios are simulated")
    # The bench that `testbed emulate` writes says how its radios were made.
    served = bool(bench.server and (bench.server.identity or "").startswith(SIMULATED))
    real = backend == "radios" and not served
    yield not_on(real, ["bench.simulation"], "whose radios are real")
    yield not_on(real or backend in ("ideal", "sim"), ["bench.emulation"], "which emulates nothing")
    emulated = backend.startswith("emulated-")
    timings = "loop_latency_s loop_jitter_s compute_s stream_latency_s rx_channels"
    yield not_on(emulated, _keys("bench.simulation", timings), "where the drivers decide that")
    offset = ["bench.simulation.lo_offset_hz"]
    yield not_on(emulated, offset, "where it is emulation.options.lo_offset_hz")
    yield not_on(backend == "emulated-pluto", ["bench.simulation.profile"], "which has Plutos")
    processes = ["bench.control.processes"]
    yield not_on(emulated or backend == "radios", processes, "which has a node for each radio")
    yield Condition(use != "trials", ["bench.audit"], [_THE_COMMAND], "with --trials")


def _of_simulated_radios(experiment: Experiment, bench: Bench, use: Use) -> Iterator[Condition]:
    simulation, array = bench.simulation, experiment.array
    drifts = _keys("bench.simulation", "warm_up_ppm warm_up_s frequency_wander_ppb")
    drifts += _keys("bench.simulation", "frequency_flicker_ppb frequency_step_ppb frequency_step_s")
    yield _needs(bench.clock == "free", drifts, "bench.clock", "'free'")
    yield _needs(simulation.warm_up_ppm > 0, drifts[1:2], drifts[0], "above 0")
    yield _needs(simulation.frequency_step_ppb > 0, drifts[-1:], drifts[-2], "above 0")
    yield Condition(
        experiment.scheme != "digital",
        ["bench.simulation.faults"],
        ["scheme"],
        "on the scheme 'digital', which sends no data shot for them to strike",
    )
    hidden = ["bench.simulation.stream_latency_s"]
    yield _needs(bench.timing == "ranged", hidden, "bench.timing", "'ranged'")
    yield _needs(bench.timing == "timed", ["bench.simulation.pps"], "bench.timing", "'timed'")
    offset, profile = _keys("bench.simulation", "lo_offset_hz profile")
    yield _needs(simulation.profile != "generic", [offset], profile, "'b210' or 'b200mini'")
    channels = ["bench.simulation.rx_channels"]
    if array:
        same = array.antennas == simulation.rx_channels
        yield Condition(
            same, channels, ["array"], "behind an array, which has one for each antenna"
        )
    else:
        yield Condition(
            use in ("capture", "measure"),
            channels,
            [],
            "on a sum, which takes the first channel unless the experiment has an [array]",
        )
