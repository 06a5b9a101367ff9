"""``link.server_antennas``: a fixed array whose beam follows the fades, for every scheme."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

import testbed
from sim_backend.ideal_array import IdealRig
from testbed.antenna.each_round import nearest_rician_k
from testbed.antenna.max_min import max_min_beams
from testbed.antenna.steering import Steering
from testbed.core.run_config import RunConfig
from testbed.core.scheme import Trials
from testbed.core.seeds import complex_normal, generator
from testbed.core.units import db
from testbed.experiment.sweep.grid import plan_points
from testbed.link.uplink import open_batched, open_uplink
from testbed.schemes import truncated
from testbed.schemes.full_inversion import vanilla
from tests.antenna.rigs import DriftingRig
from tests.support import EXAMPLES, bench, carried, cli, cli_json, experiment, rounds_of, sets

FOUR = "link.server_antennas=4"
COHERENT = [
    *("min-variance", "zero-bias", "optimized", "vanilla", "bb-interior", "bb-alternating"),
    *("joint", "truncated-inversion", "power-control", "cotaf", "one-bit", "sparse"),
    f"{EXAMPLES / 'oldest_first.py'}:OldestFirst",
]


def config(*settings, on="ideal"):
    return RunConfig(experiment(*settings), bench(base=on), 64, payload="gaussian")


def drawn(*settings, trials=1000):
    """What schemes are told, and what they then meet."""
    with open_batched(config(*settings)) as uplink:
        return uplink.statistics, uplink.realize(1, Trials(trials))[0]


def rayleigh(*shape):
    return complex_normal(generator(0, "test"), math.prod(shape)).reshape(shape).astype(complex)


def test_the_beam_for_two_devices_is_the_one_of_the_closed_form():
    """Each alone has its own matched beam; between the two cases the gains are equal."""
    channels = rayleigh(200, 2, 3) * [[1], [0.7]]
    a, b = np.sum(abs(channels) ** 2, axis=-1).T
    c = abs(np.sum(channels[:, 0] * channels[:, 1].conj(), axis=-1))
    best = np.where(c >= np.minimum(a, b), np.minimum(a, b), (a * b - c**2) / (a + b - 2 * c))
    found = abs(np.einsum("fun,fn->fu", channels, max_min_beams(channels).conj())).min(axis=1) ** 2
    assert (found <= best * (1 + 1e-9)).all() and (found > 0.98 * best).all()


def test_a_device_without_a_channel_does_not_spoil_the_beam():
    channels = rayleigh(2, 4) * [[1], [0]]
    gain = abs(channels[0] @ max_min_beams(channels).conj()) ** 2
    assert gain == pytest.approx(np.sum(abs(channels) ** 2), rel=1e-3)
    assert np.linalg.norm(max_min_beams(0 * channels)) == pytest.approx(1)


@pytest.mark.parametrize("antennas", [2, 4, 8])
def test_one_device_gets_the_gain_and_the_diversity_of_maximum_ratio_combining(antennas):
    """The gain is then near Gamma(N): a mean of N, and a variance of 1 / N of its square. Scatter
    from all around correlates neighbours by J0(pi), and so adds a little."""
    settings = "devices=1", f"link.server_antennas={antennas}"
    link, known = drawn(*settings, trials=4000)
    rig = IdealRig(config(*settings))
    one_antenna = np.mean(abs(rig.through(np.eye(antennas)[0], 1, Trials(4000))) ** 2)
    gains = known.gains[:, 0] ** 2
    assert gains.mean() / one_antenna == pytest.approx(antennas, rel=0.08)
    assert 0.9 < antennas * gains.var() / gains.mean() ** 2 < 1.6
    assert link.path_gains[0] == pytest.approx(gains.mean(), rel=0.15)


@pytest.mark.parametrize("fading", ["rayleigh", "rician"])
def test_each_antenna_has_the_path_gain_of_a_single_one(fading):
    rig = IdealRig(config(FOUR, f"channel.fading={fading}"))
    gains = np.mean(abs(rig.through(np.eye(4)[2], 1, Trials(2000))) ** 2, axis=0)
    assert np.mean(gains / rig.channel.path_gains) == pytest.approx(1, abs=0.12)


def test_in_line_of_sight_one_device_gains_exactly_the_number_of_antennas():
    alone, behind = (drawn("devices=1", "channel.fading=none", *more) for more in ([], [FOUR]))
    assert behind[0].path_gains / alone[0].path_gains == pytest.approx(4, rel=1e-3)
    assert behind[1].gains ** 2 / behind[0].path_gains == pytest.approx(1)
    assert math.isinf(behind[0].rician_k)


def test_each_rounds_beam_gains_far_more_than_one_from_statistics():
    def least_db(*settings):
        return db(np.median(drawn(*settings)[1].gains.min(axis=1) ** 2))

    single, once, each = least_db(), least_db(FOUR, "array.aim=once"), least_db(FOUR)
    assert once - single < 2.5 and each - single > 7
    assert least_db(FOUR, "array.favours=weakest") > each + 0.5


@pytest.mark.parametrize("antennas", [2, 4, 8])
@pytest.mark.parametrize("fading", ["rayleigh", "rician"])
def test_the_statistics_that_schemes_are_told_hold(antennas, fading):
    link, known = drawn(f"link.server_antennas={antennas}", f"channel.fading={fading}")
    assert np.mean(known.gains**2, axis=0) == pytest.approx(link.path_gains, rel=0.2)
    weights = truncated.zero_bias(link).plan(known).weights.mean(axis=0)
    assert weights == pytest.approx(0.1, rel=0.15) and weights.sum() == pytest.approx(1, abs=0.05)
    assert truncated.min_variance(link).plan(known).weights.sum(1).mean() == pytest.approx(1, 0.1)


@pytest.mark.parametrize("k", [0, 3, 30])
def test_a_rician_channel_gives_its_own_factor_back(k):
    fades = math.sqrt(k / (k + 1)) + rayleigh(50_000) / math.sqrt(k + 1)
    assert nearest_rician_k(abs(fades)) == pytest.approx(k, rel=0.1, abs=0.15)


def test_a_beam_that_fits_the_pilots_noise_does_not_inflate_the_gains():
    """The pilots' noise is as strong as the channel, so half of what is heard is not there."""
    chosen = config(FOUR, "devices=2", "channel.path_loss_db=[163,163]")
    rig = DriftingRig(chosen)
    steering = Steering(chosen, rig)
    link = chosen.statistics(*steering.start())
    assert 0.5 < rig.sound(1).error_powers[0] / rig.channel.path_gains[0] < 2
    true = [rig.true_gains(steering.aim(k, link).beam, k) for k in range(1, 301)]
    assert link.path_gains.sum() == pytest.approx(np.mean(true, axis=0).sum(), rel=0.2)


@pytest.mark.parametrize("scheme", COHERENT, ids=lambda name: name.rpartition(":")[2])
def test_every_coherent_scheme_gains(scheme, tmp_path):
    """A vote's error is in its ties, so ``one-bit`` shows it in who takes part."""
    errors_db, sending = [], []
    for count in (1, 8):
        settings = f"scheme={scheme}", f"link.server_antennas={count}", "rounds=8", "devices=4"
        out = tmp_path / str(count)
        testbed.run(
            experiment(*settings, "link.tx_power_dbm=5", base="baselines"), "ideal", out=out
        )
        lines = rounds_of(out)
        errors_db.append(np.nanmean(np.array([line["channel_nmse_db"] for line in lines], float)))
        sending.append(np.mean([np.sign(line["weights"]) for line in lines]))
    assert sending[1] >= sending[0]
    assert sending[1] > sending[0] + 0.1 if scheme == "one-bit" else errors_db[1] < errors_db[0] - 3


def test_the_first_of_many_trials_is_the_plain_run_and_others_have_their_own_beams():
    _, known = drawn(FOUR, trials=3)
    for trial in (0, 2):
        with open_uplink(replace(config(FOUR), trial=trial)) as uplink:
            result = carried(uplink, 1, scheme := vanilla(uplink.statistics))
        batched = scheme.plan(known).prescalers[trial]
        assert result.plan.prescalers == pytest.approx(batched, rel=1e-3)


@pytest.mark.parametrize(
    "on", ["sim", pytest.param("emulated-usrp", marks=pytest.mark.radio_stack)]
)
def test_from_pilots_the_beam_gains_what_true_channels_give(on):
    found = []
    for name in (on, "ideal"):
        chosen = config("link.server_antennas=3", "devices=2", on=name)
        with open_uplink(chosen) as uplink:
            scheme = vanilla(uplink.statistics)
            levels = [carried(uplink, k, scheme).plan.prescalers[0] for k in range(1, 5)]
            found.append(np.r_[np.square(levels), uplink.statistics.path_gains])
    assert np.abs(10 * np.log10(found[0] / found[1])).max() < 1.5


@pytest.mark.parametrize("fading", ["rayleigh", "none"])
@pytest.mark.parametrize("on", ["ideal", "sim"])
def test_a_resumed_bench_goes_on_with_the_same_beams(on, fading):
    chosen = config("link.server_antennas=2", "devices=2", f"channel.fading={fading}", on=on)
    with open_uplink(chosen) as first, open_uplink(chosen) as second:
        schemes = [truncated.zero_bias(one.statistics) for one in (first, second)]
        carried(first, 1, schemes[0])
        second.restore(json.loads(json.dumps(first.state(), allow_nan=False)))
        ours, theirs = carried(first, 2, schemes[0]), carried(second, 2, schemes[1])
    assert ours.details["beam"] == theirs.details["beam"]
    assert np.array_equal(ours.estimate, theirs.estimate)


def test_a_run_takes_trials_and_its_record_runs_again(tmp_path):
    short = "--bench", "ideal", "--rounds", 3
    plain = cli_json("run", "biased-ota", *short, *sets(FOUR), "--out", tmp_path / "plain")
    recorded = tmp_path / "copy.toml"
    recorded.write_text((tmp_path / "plain" / "experiment.toml").read_text())
    many = cli_json("run", recorded, *short, "--trials", 3, "--out", tmp_path / "many")
    first = (tmp_path / "many" / "trials.csv").read_text().splitlines()[1].split(",")
    assert many["fast_path"] and float(first[1]) == pytest.approx(plain["final_loss"], rel=1e-3)
    assert np.shape(rounds_of(tmp_path / "plain")[0]["beam"]) == (4, 2)


def test_the_link_test_stays_at_its_floor_and_shows_the_gain():
    command = "link-test", "--devices", 1, "--shots", 3, *sets("bench.control.processes=0")
    one, four = (cli_json(*command, "--server-antennas", count) for count in (1, 4))
    assert four["least_path_gain_db"] - one["least_path_gain_db"] == pytest.approx(6, abs=0.7)
    assert four["nmse_db"] == pytest.approx(one["nmse_db"], abs=1)


def test_it_replaces_an_earlier_array_and_can_be_swept():
    array = experiment("link.server_antennas=6", base="movable-antenna").array
    assert (array.antennas, array.moves, array.paths) == (6, False, 3)
    assert (
        testbed.load_experiment(experiment(FOUR), {"link.server_antennas": 2}).array.antennas == 2
    )
    points = plan_points("biased-ota", "ideal", ["array.paths=5"], ["link.server_antennas=1,3"], 1)
    assert [one.experiment.array and one.experiment.array.antennas for one in points] == [None, 3]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ([FOUR, "array.antennas=8"], "array.antennas contradicts link.server_antennas = 4"),
        ([FOUR, "array.movable=true"], "array.movable contradicts"),
        (["link.server_antennas=0"], "link.server_antennas must be greater than or equal to 1"),
        (["link.server_antennas=1", "array.paths=2"], "unless link.server_antennas is above 1"),
        ([FOUR, "array.region_wavelengths=3"], "no effect on the fixed antennas"),
        ([FOUR, "bench.stage.speed_m_s=0.01"], "no effect on the fixed antennas"),
        ([FOUR, "array.solver=fpa"], "array.solver has no effect"),
        ([FOUR, "array.aim=once", "array.favours=weakest"], "unless array.aim is 'each-round'"),
        ([FOUR, "scheme=joint", "array.aim=once"], "which steers itself"),
    ],
)
def test_what_contradicts_it_or_has_no_effect_is_refused(settings, said, tmp_path):
    result = cli("run", "biased-ota", "--bench", "ideal", *sets(*settings), "--out", tmp_path / "o")
    assert result.returncode == 2 and said in result.stderr


@pytest.mark.radio_stack
def test_a_room_needs_a_receive_channel_for_each_antenna():
    room = bench("channel=physical", "emulation.radios=1", base="emulated-usrp")
    with (
        pytest.raises(testbed.InputError, match=r"link.server_antennas = 4, but .* has 1 receive"),
        open_uplink(replace(config(FOUR, "devices=1"), bench=room)),
    ):
        pass


@pytest.mark.radio_stack
def test_in_a_room_the_beam_combines_the_radios_own_channels():
    """The emulator's two channels hear a device equally well, so the beam doubles its gain."""
    two = "emulation.options.rx_channels=[0,1]", "emulation.options.rx_subdev='A:0 A:0'"
    room = bench("channel=physical", "emulation.radios=1", *two, base="emulated-usrp")
    with open_uplink(replace(config("link.server_antennas=2", "devices=1"), bench=room)) as uplink:
        result = carried(uplink, 1, vanilla(link := uplink.statistics))
        each = np.abs(uplink.radios.sounder.sound(2, each_antenna=True).estimates.antennas) ** 2
        behind = uplink.radios.sounder.sound(2).estimates.gains ** 2
    assert behind == pytest.approx(each.sum(), rel=0.1) and math.isinf(link.rician_k)
    assert np.linalg.norm(result.details["beam"], axis=1) == pytest.approx(0.5**0.5, abs=0.1)
