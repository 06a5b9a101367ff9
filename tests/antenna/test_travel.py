"""The time that a stage takes: for the channel, for the decision to move, and in the totals."""

import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from sim_backend.backend import sim_wiring
from sim_backend.channels.array import ArrayChannel
from sim_backend.service import world_in_process
from sim_backend.world import World
from testbed.core.scheme import Trials
from testbed.link.radio_uplink import open_radio_uplink
from testbed.link.uplink import open_uplink
from testbed.schemes.joint import Joint
from tests import support
from tests.antenna.rigs import array_config
from tests.support import bench

SMALL = "devices=3", "array.antennas=2", "array.region_wavelengths=2", "array.effort=0.05"
LASTS_10_S = "channel.fading=rayleigh", "array.coherence_rounds=10"
BENCHES = pytest.mark.parametrize("on", ["ideal", "sim"])


def config_at(speed_m_s, *settings, on="ideal"):
    moving = bench(f"stage.speed_m_s={speed_m_s}", base=on)
    return replace(array_config(*SMALL, *settings), bench=moving, payload="gaussian", dimension=64)


@contextmanager
def on_the_wall_clock(config):
    with (
        world_in_process(World(config.experiment, config.bench)) as address,
        open_radio_uplink(config, sim_wiring(config, address)) as uplink,
    ):
        yield uplink


class Listening(Joint):
    def plan(self, knowledge):
        self.gains = knowledge.gains
        return super().plan(knowledge)


def carried(uplink, index, scheme=None):
    return support.carried(uplink, index, scheme or Joint(uplink.statistics))


@BENCHES
def test_a_sum_meets_the_channel_as_it_is_after_the_travel(on):
    """``rma`` moves whatever that takes."""
    settings = "array.solver=rma", "devices=6", "link.tx_power_dbm=30"
    config = config_at(0.002, *LASTS_10_S, *settings, on=on)
    if on == "sim":
        config = replace(config, bench=bench("stage.speed_m_s=0.002", "simulation.gain_error_db=0"))
    with open_uplink(config) as uplink:
        scheme = Listening(uplink.statistics)
        before_s = uplink.travel_s
        details = carried(uplink, 1, scheme).details
        after_s, beam = uplink.travel_s, uplink.steering.beam * uplink.steering.fit.chains.conj()
    assert details["travel_s"] == pytest.approx(after_s - before_s) and details["travel_s"] > 20

    def off_db(time):
        channels = ArrayChannel(config.experiment).coefficients(time, details["positions_m"])
        return np.median(np.abs(20 * np.log10(scheme.gains / np.abs(channels @ beam.conj()))))

    assert off_db(1 + after_s) < 0.3 and min(off_db(1), off_db(1 + before_s)) > 2


@pytest.mark.parametrize(
    ("speed_m_s", "channel", "moves"),
    [
        (1, LASTS_10_S, True),
        (0.001, LASTS_10_S, False),
        (0.001, (), True),
        (0.01, ("channel.fading=rician", "channel.rician_k_db=40"), True),
    ],
)
def test_the_first_move_is_made_only_if_its_gain_outlasts_it(speed_m_s, channel, moves):
    with open_uplink(config_at(speed_m_s, *channel, "devices=12")) as uplink:
        assert (carried(uplink, 1).details["travel_s"] > 0) == moves


def test_travel_before_the_first_round_leaves_the_rounds_fades_independent():
    settings = "channel.fading=rayleigh", "scheme=zero-bias"
    with open_uplink(config_at(0.2, *settings)) as uplink:
        travel_s = uplink.travel_s
    with open_uplink(config_at(0.2, *settings, f"array.round_s={travel_s / 1.5}")) as uplink:
        first, second = (uplink.realize(k, Trials(4000))[0].gains[:, 0] ** 2 for k in (1, 2))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


def test_ideal_counts_airtime_and_travel():
    with open_uplink(config_at(0.01)) as uplink:
        sums = [carried(uplink, index) for index in (1, 2)]
        moved_m = np.abs(sums[0].details["positions_m"] - np.array([0, 0.0625])).max()
        homing_s, settling_s = 0.1, 0.1
        assert uplink.travel_s == pytest.approx(homing_s + moved_m / 0.01 + settling_s, abs=0.05)
        assert uplink.elapsed_s - uplink.travel_s == pytest.approx(2 * 64 / 1e6)


def test_sim_counts_the_scan_and_the_loops_too():
    with open_uplink(config_at(0.01, on="sim")) as uplink:
        airtime_s = carried(uplink, 1).airtime_s
        assert uplink.travel_s > 1.5 * 0.125 / 0.01
        rest_s = uplink.elapsed_s - uplink.travel_s
    assert airtime_s + bench().simulation.compute_s < rest_s < 10


@BENCHES
@pytest.mark.parametrize("stored_by", ["this release", "one that kept no times"])
def test_a_resumed_bench_goes_on_with_the_same_times_and_channel(on, stored_by):
    config = config_at(0.01, *LASTS_10_S, "array.solver=rma", on=on)
    with open_uplink(config) as first, open_uplink(config) as second:
        carried(first, 1)
        state = json.loads(json.dumps(first.state(), allow_nan=False))
        if stored_by != "this release":
            del state["airtime_s" if on == "ideal" else "travel_s"]
        scheme = Joint(second.statistics)
        second.restore(state)
        ours, theirs = carried(first, 2), carried(second, 2, scheme)
        times = [(one.elapsed_s, one.travel_s) for one in (first, second)]
    if stored_by == "this release":
        assert times[0] == times[1] and np.array_equal(ours.estimate, theirs.estimate)
    np.testing.assert_allclose(*times, rtol=1e-12)


def test_on_the_wall_clock_virtual_travel_is_added_and_a_resume_adds_up():
    config = config_at(0.0001, "scheme=zero-bias", on="sim")
    with on_the_wall_clock(config) as first, on_the_wall_clock(config) as second:
        assert np.array_equal(first.statistics.path_gains, second.statistics.path_gains)
        state = first.state()
        second.restore(state)
        assert first.elapsed_s > first.travel_s > 1.5 * 0.125 / 0.0001
        assert second.travel_s == 2 * first.travel_s
        assert second.elapsed_s > state["elapsed_s"] + first.travel_s
