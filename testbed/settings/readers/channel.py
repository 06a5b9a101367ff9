"""When the channel's and the link's settings are read."""

from collections.abc import Iterator

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.settings.readers.condition import (
    BACKEND,
    BY_GAINS,
    Condition,
    keys_of,
    needs,
)

_OWN_LAYOUTS = ("non-coherent", "majority-vote", "digital")


def of_the_channel(experiment: Experiment, bench: Bench) -> Iterator[Condition]:
    channel, scheme = experiment.channel, experiment.scheme
    by_distance = scheme not in (*BY_GAINS, "joint")
    listed, losses = bool(channel.distances_m), bool(channel.path_loss_db)
    lists = keys_of("channel", "distances_m path_loss_db")
    beside = f"beside {lists[losses]}"
    yield from _of_the_fading(experiment, bench, by_distance)
    yield needs(by_distance, ["channel.interior_share"], "scheme", "one of the bb- schemes")
    yield Condition(not (listed or losses), ["channel.nearest_m"], lists, beside)
    yield Condition(by_distance or not (listed or losses), ["channel.radius_m"], lists, beside)
    yield Condition(by_distance or not losses, lists[:1], [lists[1], "scheme"], beside)
    law = keys_of("channel", "reference_loss_db path_loss_exponent")
    yield Condition(not losses or (by_distance and not listed), law, lists, beside)
    yield Condition(
        scheme not in _OWN_LAYOUTS,
        ["link.values_per_symbol"],
        ["scheme"],
        f"on the scheme '{scheme}', which has a layout of its own",
    )
    on_radios = bench.backend == "radios" or bench.backend.startswith("emulated-")
    modelled = [
        *law,
        lists[1],
        *keys_of("channel", "fading rician_k_db delay_spread_s speed_m_per_s file options"),
    ]
    noise, snr = keys_of("link", "noise_psd_dbm_per_hz snr_db")
    free = experiment.link.snr_db is None
    yield Condition(free, [noise], [snr], f"beside {snr}, which sets it", even_the_default=True)
    levels = ["link.tx_power_dbm", "channel.reference_loss_db"]
    unless = f"beside {snr}, since the noise rises and falls with the signal"
    yield Condition(free, levels, [snr], unless, only_if_varied=True)
    modelled += [noise, snr, *keys_of("array", "paths coherence_rounds round_s")]
    waveform = ["interferer", *keys_of("link", "compression_db rolloff_db")]
    modelled += waveform
    places = keys_of("channel", "radius_m nearest_m distances_m deployment_seed")
    yield Condition(
        bench.backend != "ideal", waveform, [BACKEND], "on 'ideal', which has no waveform"
    )
    yield Condition(
        not (on_radios and bench.channel == "physical"),
        modelled + places * (not by_distance),
        ["bench.channel"],
        "on a bench whose channel is 'physical'",
    )
    yield needs(not bench.carrier_hz, ["link.carrier_hz"], "bench.carrier_hz", "left out")


def _of_the_fading(experiment: Experiment, bench: Bench, by_distance: bool) -> Iterator[Condition]:
    """The user's own channel is given the whole experiment, and may read any of it."""
    channel, switch = experiment.channel, "channel.fading"
    fading = channel.fading
    replayed, tdl = fading == "measured", fading.startswith("tdl-")
    if not (channel.by_formula or replayed or tdl):
        return
    yield needs(False, ["channel.options"], switch, "your own")
    yield needs(fading == "rician", ["channel.rician_k_db"], switch, "'rician'")
    yield needs(tdl, ["channel.delay_spread_s"], switch, "one of 'tdl-a' to 'tdl-e'")
    yield needs(replayed, ["channel.file"], switch, "'measured'")
    law = " reference_loss_db path_loss_exponent radius_m distances_m"
    places = keys_of("channel", "path_loss_db nearest_m deployment_seed" + law * (not by_distance))
    yield Condition(
        not replayed, places, [switch], "on measured channels, which hold the path loss"
    )
    lists = keys_of("channel", "distances_m path_loss_db")
    drawn = not (channel.distances_m or channel.path_loss_db)
    yield Condition(
        drawn or (bool(experiment.array) and not tdl),
        ["channel.deployment_seed"],
        lists,
        f"beside {lists[bool(channel.path_loss_db)]}",
    )
    in_rounds = replayed or fading == "none" or (bool(experiment.array) and not tdl)
    yield Condition(
        not (in_rounds and bench.backend == "ideal"),
        ["channel.speed_m_per_s"],
        [BACKEND],
        "on 'ideal' for a replay, an array or no fading, since no estimate ages there",
    )
