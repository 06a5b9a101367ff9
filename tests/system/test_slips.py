"""Timed radios whose count is not, or no longer, a whole number of seconds from the server's."""

from dataclasses import replace

import numpy as np
import pytest

import testbed
from sim_backend.backend import open_on_world
from sim_backend.emulators.rack import serve
from sim_backend.service import world_in_process
from sim_backend.world import World
from testbed.core.radio import Ticks
from testbed.link.lab import open_lab
from testbed.modem.ofdm import Placement
from testbed.net import messages as m
from testbed.tools.calibration.raw_sounder import RawSounder
from testbed.tools.link_test import link_test_config, measure_link
from tests.support import bench, cli_json, in_process, with_world
from tests.system.test_dropouts import CLEAR, assert_every_sum_is_a_mean_of_those_present, run

pytestmark = pytest.mark.filterwarnings("ignore:(Devices|There is no|final_loss):RuntimeWarning")


def slips(*each):
    return [
        {"kind": "slip", "device": device, "round": index, "samples": samples}
        for device, index, samples in each
    ]


class WithoutPps(World):
    """Each count began when its radio was switched on."""

    STARTS = (0, 7_250_000, -400_000)

    def capabilities(self, radio):
        return replace(super().capabilities(radio), pps=False)

    def now(self, radio):
        ticks = super().now(radio)
        return Ticks(ticks.tx + self.STARTS[radio], ticks.rx)

    def transmit(self, radio, shot, tick, samples):
        starts, self.STARTS = self.STARTS, (0, 0, 0)
        super().transmit(radio, shot, tick - starts[radio], samples)
        self.STARTS = starts


def test_radios_on_a_shared_clock_without_a_pps_are_found_at_once():
    config = link_test_config(bench(), 2, 20.0, 0)
    world = WithoutPps(config.experiment, config.bench)
    with world_in_process(world) as address, open_on_world(config, address) as uplink:
        for radio in (0, 1):
            assert uplink.sounder.ranger.finds(radio, repeats=0)
        result = measure_link(uplink, 20.0, 2)
    assert result["nmse_db"] < result["floor_db"] + 3 and not result["repeats"]


@pytest.mark.parametrize(
    "changes", [{}, {"simulation.loop_latency_s": 0.005}, {"simulation.loop_latency_s": 0.1001}]
)
def test_slips_that_the_clock_does_not_show_are_found_and_add_up(changes):
    faults = slips((1, 2, 100_000), (3, 2, -100_000), (1, 4, 100_000), (3, 4, 5_000))
    result = run(bench={"simulation.faults": faults} | changes)
    assert_every_sum_is_a_mean_of_those_present(result)
    assert not any(result.summary["absent_rounds"])
    repeated = [bool(repeats) for repeats in result.rounds["repeats"]]
    assert repeated == [False, True, False, True, False, False, False]


def test_a_run_that_is_resumed_after_a_slip_is_the_same_run(tmp_path):
    carrier = in_process("sim", {"simulation.faults": slips((1, 2, 100_000))})
    whole, part = (testbed.load_experiment("biased-ota", CLEAR | {"rounds": n}) for n in (4, 3))
    expected = testbed.run(whole, carrier).summary
    testbed.run(part, carrier, out=tmp_path)
    file = tmp_path / "experiment.toml"
    file.write_text(file.read_text().replace("rounds = 3", "rounds = 4"))
    resumed = cli_json("resume", tmp_path)
    assert not any(resumed["absent_rounds"])
    assert resumed["model_sha256"] == expected["model_sha256"]


def test_a_radio_that_slips_while_silent_costs_little_and_comes_back():
    silence = {"kind": "silence", "device": 2, "round": 2, "bursts": 14}
    result = run({"rounds": 33}, {"simulation.faults": [silence, *slips((2, 2, 60_000))]})
    absent, airtime_s = result.rounds["absent"].tolist(), result.rounds["airtime_s"]
    assert absent[1:31] == [[2]] * 30 and absent[-1] == []
    assert np.diff(airtime_s)[2:30].max() < airtime_s[0] + 0.015


@pytest.mark.parametrize("samples", [100_000, -100_000])
def test_calibration_follows_a_radio_through_a_slip(samples):
    faults = f"simulation.faults=[{{kind='slip', device=1, round=1, samples={samples}}}]"
    config = link_test_config(bench(faults, "simulation.loop_latency_s=0.01"), 2, 20.0, 0)
    with with_world(config) as (uplink, _):
        sounder = RawSounder(uplink.shots, [0, 1])
        before = sounder.find(1).offset_samples
        burst = m.Burst(1, Placement(0), [], np.zeros(8, np.complex64))
        uplink.shots.fire("data", 1, None, m.RawFrame(8), lambda _: [burst])  # The fault's cue.
        assert sounder.record(4)
        assert sounder.alignments[1].offset_samples == pytest.approx(before - samples, abs=1)


@pytest.mark.radio_stack
def test_an_emulated_usrp_is_found_again_after_each_slip():
    with (
        serve(bench("emulation.radios=1", base="emulated-usrp"), 0) as rack,
        open_lab(link_test_config(rack.bench, 1, 20.0, 0)) as uplink,
    ):
        measure_link(uplink, 20.0, 1)
        for station, samples in ((1, 100_000), (1, -100_000), (1, -100_000), (0, 30_000)):
            rack.emulators[station].inject("slip", samples)
            result = measure_link(uplink, 20.0, 1)
            assert result["nmse_db"] < result["floor_db"] + 4
