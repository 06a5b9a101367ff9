"""When a bench's settings are read."""

from collections.abc import Iterator

from testbed.core.config.bench import Bench, Modem
from testbed.core.config.calibration import SIMULATED
from testbed.core.config.experiment import Experiment
from testbed.core.config.references import is_reference
from testbed.settings.readers.condition import (
    BACKEND,
    THE_COMMAND,
    Condition,
    Use,
    keys_of,
    needs,
)


def of_backends(experiment: Experiment, bench: Bench, use: Use) -> Iterator[Condition]:
    backend = bench.backend

    def not_on(absent: bool, keys: list[str], why: str) -> Condition:
        return Condition(not absent, keys, [BACKEND], f"on the backend '{backend}', {why}")

    channel = experiment.channel
    own = is_reference(channel.fading)
    radios = ["simulation", "control", "calibration", "safety", "timing", "clock", "dropouts"]
    band = ("fft_size", "subcarriers") * (not channel.by_formula)
    radios += [f"modem.{name}" for name in Modem.model_fields if name not in band]
    radios += ["sample_rate_hz"] * channel.by_formula
    keys = keys_of("bench", " ".join(radios))
    yield not_on(backend == "ideal", keys, "which is equations and has no radios")
    yield Condition(
        backend != "ideal" or bool(experiment.array or channel.speed_m_per_s) or own,
        ["link.carrier_hz", "bench.carrier_hz"],
        [BACKEND, "array", "channel.speed_m_per_s"],
        "on 'ideal' without an array or a speed",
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
    yield not_on(emulated, keys_of("bench.simulation", timings), "where the drivers decide that")
    offset = ["bench.simulation.lo_offset_hz"]
    yield not_on(emulated, offset, "where it is emulation.options.lo_offset_hz")
    yield not_on(backend == "emulated-pluto", ["bench.simulation.profile"], "which has Plutos")
    processes = ["bench.control.processes"]
    yield not_on(emulated or backend == "radios", processes, "which has a node for each radio")
    yield Condition(use != "trials", ["bench.audit"], [THE_COMMAND], "with --trials")


def of_simulated_radios(experiment: Experiment, bench: Bench, use: Use) -> Iterator[Condition]:
    simulation, array = bench.simulation, experiment.array
    drifts = keys_of("bench.simulation", "warm_up_ppm warm_up_s frequency_wander_ppb")
    drifts += keys_of(
        "bench.simulation", "frequency_flicker_ppb frequency_step_ppb frequency_step_s"
    )
    yield needs(bench.clock == "free", drifts, "bench.clock", "'free'")
    listed = (simulation.of_station(0), *simulation.radios)
    warms = simulation.warm_up_ppm > 0 or any(radio.warm_up_ppm for radio in listed)
    yield needs(warms, drifts[1:2], drifts[0], "above 0")
    yield from _of_single_radios(bench)
    yield needs(simulation.frequency_step_ppb > 0, drifts[-1:], drifts[-2], "above 0")
    yield Condition(
        experiment.scheme != "digital",
        ["bench.simulation.faults"],
        ["scheme"],
        "on the scheme 'digital', which sends no data shot for them to strike",
    )
    hidden = ["bench.simulation.stream_latency_s"]
    yield needs(bench.timing == "ranged", hidden, "bench.timing", "'ranged'")
    yield needs(bench.timing == "timed", ["bench.simulation.pps"], "bench.timing", "'timed'")
    offset, profile = keys_of("bench.simulation", "lo_offset_hz profile")
    yield needs(simulation.profile != "generic", [offset], profile, "'b210' or 'b200mini'")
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
            "on a sum, which takes the first channel unless link.server_antennas asks for more",
        )


def _of_single_radios(bench: Bench) -> Iterator[Condition]:
    free = bench.clock == "free"
    drifts = "oscillator_ppm warm_up_ppm frequency_wander_ppb frequency_flicker_ppb"
    yield needs(free, keys_of("bench.simulation.server", drifts), "bench.clock", "'free'")
    given = [
        name
        for name in drifts.split()
        if any(getattr(radio, name) is not None for radio in bench.simulation.radios)
    ]
    yield Condition(
        free or not given,
        ["bench.simulation.radios"],
        ["bench.clock"],
        f"through {', '.join(given)} unless bench.clock is 'free'",
    )
    amplifier = ["bench.simulation.server.compression_dbfs"]
    yield Condition(False, amplifier, [], "on the server's radio, which only receives")
