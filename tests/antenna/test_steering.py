"""The array's channel, its fit from a scan, and steering round by round."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import j0

from sim_backend.channels.array import ArrayChannel
from testbed import plugins
from testbed.antenna.averaging import averaged
from testbed.antenna.fitting import fit_scan
from testbed.antenna.problem import DesignCost
from testbed.antenna.scan import scan, stops_m
from testbed.antenna.scan_plot import plot_scan
from testbed.antenna.steering import Steering
from testbed.core.config.array import wavelength_m
from testbed.core.errors import InputError
from testbed.core.scheme import ChannelKnowledge, Trials
from testbed.core.stage import NotHomed
from testbed.link.uplink import open_uplink
from testbed.schemes.joint import Joint
from testbed.schemes.planner import Planner
from tests.antenna.rigs import DriftingRig, array_config
from tests.support import bench, carried

HASTY = "array.effort=0.05"
WAVELENGTH_M = wavelength_m(2.4e9)


def scanned(*settings):
    rig = DriftingRig(array_config(*settings))
    made = scan(rig, stops_m(rig.stage.rail, WAVELENGTH_M / 4), 1)
    return rig, made, fit_scan(made, WAVELENGTH_M)


def errors_db(fitted, true):
    """For each device, with its unknowable common factor taken out."""
    overlap = np.abs(np.sum(fitted * true.conj(), axis=1)) ** 2
    return 10 * np.log10(1 - overlap / np.sum(abs(fitted) ** 2, 1) / np.sum(abs(true) ** 2, 1))


def steered(*settings, known=False):
    config = array_config(HASTY, *settings)
    rig = DriftingRig(config)
    steering = Steering(config, rig, known=rig.field if known else None)
    statistics = config.statistics(*steering.start())
    return rig, steering, statistics


def test_many_paths_have_the_path_gain_and_clarkes_correlation():
    channel = ArrayChannel(array_config("devices=1000", "array.paths=20").experiment)
    positions_m = WAVELENGTH_M * np.array([0, 0.1, 0.38, 0.6, 1.1])
    h = channel.coefficients(1, positions_m) / np.sqrt(channel.path_gains)[:, None]
    correlation = np.mean(h * h[:, :1].conj(), axis=0)
    np.testing.assert_allclose(correlation, j0(2 * np.pi * positions_m / WAVELENGTH_M), atol=0.1)


def test_fades_keep_their_power_and_last_for_the_coherence_rounds():
    config = array_config("devices=1000", "channel.fading=rayleigh", "array.coherence_rounds=8")
    channel = ArrayChannel(config.experiment)
    fades = [channel.amplitudes(index) / channel.amplitudes(None) for index in (8, 9, 12, 16)]
    np.testing.assert_allclose([np.mean(abs(fade) ** 2) for fade in fades], 1, atol=0.06)
    likeness = [np.mean(fade * fades[0].conj()).real for fade in fades[1:]]
    np.testing.assert_allclose(likeness, [0.98, 0.71, 0], atol=0.06)


def test_a_scan_predicts_unvisited_positions_despite_drift_and_unequal_chains(tmp_path):
    rig, made, fit = scanned()
    between_m = np.random.default_rng(0).uniform(0, rig.stage.rail.length_m, 100)
    errors = errors_db(fit.field.at(between_m)[:, 0], rig.field(None).at(between_m)[:, 0])
    assert np.median(errors) < -28 and errors.max() < -10
    assert errors_db(fit.chains[None], rig.chains[None]) < -35
    plot_scan(made, fit, tmp_path)
    assert (tmp_path / "scan.png").read_bytes().startswith(b"\x89PNG")


def test_a_line_of_sight_is_fitted_as_one_path_at_its_angle():
    rig, _, fit = scanned("array.paths=1")
    assert np.mean(np.count_nonzero(fit.field.amplitudes, axis=(1, 2)) == 1) >= 0.9
    np.testing.assert_allclose(fit.field.cosines[:, 0], rig.channel.cosines[:, 0], atol=0.005)


def test_one_sounding_updates_the_fit_for_a_new_fade():
    rig, _, fit = scanned("channel.fading=rayleigh", "array.paths=2")
    positions_m = rig.move_to(WAVELENGTH_M * np.array([0.3, 1.5, 3.4, 5.7]))
    line_m = np.linspace(0, rig.stage.rail.length_m, 50)
    true, tracked = rig.field(5).at(line_m)[:, 0], fit.tracked(0.0, positions_m, rig.sound(5))
    assert np.median(errors_db(tracked.at(line_m)[:, 0], true)) < -18
    assert np.median(errors_db(fit.field.at(line_m)[:, 0], true)) > -10


def test_moving_by_a_fit_keeps_most_of_what_moving_by_the_truth_gains():
    def r_db(seed, *settings, known=False):
        rig, steering, statistics = steered(f"seed={seed}", *settings, known=known)
        aim = steering.aim(1, statistics)
        gains = rig.true_gains(aim.beam, 1)
        weights = aim.told_to(Joint(statistics).plan)(ChannelKnowledge(1, np.sqrt(gains))).weights
        objective = DesignCost(np.ones(len(gains)), statistics.noise_to_power)
        return 10 * np.log10(objective.value(gains, weights > 0))

    fixed, fitted, true = np.mean(
        [[r_db(s, "array.movable=false"), r_db(s), r_db(s, known=True)] for s in range(3)], axis=0
    )
    assert fixed - true > 2 and fixed - fitted > 0.8 * (fixed - true)


def test_on_a_changing_channel_it_moves_only_when_that_is_worth_the_time():
    def outcome(round_s):
        settings = "channel.fading=rayleigh", f"array.round_s={round_s}"
        _, steering, statistics = steered(*settings, known=True)
        rounds = [steering.aim(index, statistics).details for index in range(1, 7)][1:]
        return sum(one["travel_s"] > 0 for one in rounds), np.mean([one["r"] for one in rounds])

    (never, stiff), (always, nimble) = outcome(0.001), outcome(1000)
    assert never == 0 and always == 5 and nimble < 0.7 * stiff


def test_a_beam_chosen_from_statistics_delivers_the_average_gains_that_it_promises():
    rig, steering, statistics = steered("scheme=zero-bias", "channel.fading=rayleigh")
    fades = rig.through(steering.beam * rig.chains.conj(), 1, Trials(2000))
    off_db = 10 * np.log10(np.mean(abs(fades) ** 2, axis=0) / statistics.path_gains)
    assert statistics.rician_k == 0 and np.median(np.abs(off_db)) < 0.3
    assert steering.aim(1, statistics).details["travel_s"] == 0


def test_zero_bias_behind_the_array_is_unbiased_and_gains_from_moving():
    def weights(*settings):
        config = array_config(HASTY, "scheme=zero-bias", "channel.fading=rayleigh", *settings)
        with open_uplink(replace(config, dimension=2)) as uplink:
            scheme = plugins.load("schemes", "zero-bias")(uplink.statistics)
            return scheme.plan(uplink.realize(1, Trials(4000))[0]).weights, scheme.postscaler

    (shares, moved), (_, fixed) = weights(), weights("array.movable=false")
    np.testing.assert_allclose(shares.mean(axis=0), 1 / 20, rtol=0.05)
    assert moved > fixed


@pytest.mark.parametrize("solver", ["default", "pdd", "select-all", "dc", "rma", "aps", "mrt"])
def test_a_restored_bench_continues_bit_for_bit(solver):
    settings = "devices=5", "array.antennas=2", "channel.fading=rician", "array.round_s=100"
    config = replace(array_config(HASTY, f"array.solver={solver}", *settings), payload="gaussian")

    def joint(uplink, index):
        return carried(uplink, index, Joint(uplink.statistics))

    with open_uplink(config) as first, open_uplink(config) as second:
        joint(first, 1)
        second.restore(json.loads(json.dumps(first.state(), allow_nan=False)))
        ours, theirs = joint(first, 2), joint(second, 2)
    assert np.array_equal(ours.estimate, theirs.estimate) and ours.details == theirs.details
    assert np.count_nonzero(ours.plan.weights) == ours.details["selected"]


def test_a_stall_ends_the_run_and_an_impossible_geometry_is_refused():
    stalling = bench("stage.faults=[{kind='stall', move=1}]", base="ideal")
    with (
        open_uplink(replace(array_config(HASTY), bench=stalling)) as uplink,
        pytest.raises(NotHomed),
    ):
        carried(uplink, 1, Joint(uplink.statistics), np.zeros(7850))
    with pytest.raises(InputError, match="leaves no room"):
        array_config("array.antennas=13")


@pytest.mark.parametrize("solver", ["default", "select-all"])
def test_a_device_that_drops_out_is_left_out_until_it_returns(solver):
    _, steering, statistics = steered(f"array.solver={solver}", "devices=6", known=True)
    for index, absent in enumerate([[2], [0, 2], []], 1):
        present = ~np.isin(np.arange(6), absent)
        aim = steering.aim(index, statistics, present * 1)
        planner = Planner("joint", replace(statistics, present=present), "coherent")
        plan = aim.told_to(planner.plan)(ChannelKnowledge(index, np.full(6, 1e-4)))
        assert aim.details["selected"] == present.sum() and np.isfinite(aim.details["r"])
        assert np.array_equal(plan.weights > 0, present)


def test_soundings_of_a_still_channel_average_until_it_changes():
    rig, belief = DriftingRig(array_config()), None
    for _ in range(16):
        belief = averaged(belief, sounding := rig.sound(None))
    true = rig.channel.coefficients(None, rig.positions_m) * rig.chains
    assert np.median(errors_db(sounding.channels, true) - errors_db(belief.channels, true)) > 9
    moved = rig.channel.coefficients(None, rig.move_to(rig.positions_m + 0.3)) * rig.chains
    assert np.median(errors_db(averaged(belief, rig.sound(None)).channels, moved)) < -18
