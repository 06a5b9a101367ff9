"""Many devices: few descriptors, and sums that are as good as those of a few."""

import json
import resource
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from testbed.core.config.bench import Modem
from testbed.core.run_config import RunConfig
from testbed.modem.checks import CheckPilots, headroom
from testbed.modem.ofdm import Ofdm, Placement
from testbed.tools.bench_config import bench_config
from testbed.tools.calibration.startup import start_up
from testbed.tools.link_test import link_test_config, measure_link
from tests.support import COMMAND, bench, experiment, with_world


def test_there_may_be_more_devices_than_descriptors():
    def allow_few():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    command = [*COMMAND, "link-test", "--devices", "70", "--shots", "1", "--json"]
    result = json.loads(subprocess.check_output(command, preexec_fn=allow_few, timeout=300))
    assert result["overlapping_radios"] == 70 and result["nmse_db"] < -30


def test_a_bench_is_measured_with_more_devices_than_the_data_would_serve():
    with with_world(bench_config("sim", None, 1000, None, None, [])) as (uplink, _):
        assert start_up(uplink, "coherent")["preflight"]["coherent_ok"]


def test_a_long_sounding_does_not_age_the_sum():
    """Six groups with 64 pilot symbols sound for 22 loops, and with 4 for little more than one."""
    carrier = bench("simulation.loop_latency_s=0.005", "simulation.phase_wander_deg=4")
    config = link_test_config(carrier, 72, 30.0, seed=0)

    def measured(symbols):
        modem = config.bench.modem.model_copy(update={"sounding_symbols": symbols})
        slow = replace(config, bench=config.bench.model_copy(update={"modem": modem}))
        with with_world(slow) as (uplink, _):
            assert start_up(uplink, "coherent")["preflight"]["coherent_ok"]
            return measure_link(uplink, 30.0, 3)

    short, long = measured(4), measured(64)
    assert long["repeats"] == [] and long["nmse_db"] < short["nmse_db"] + 0.5 < -28


@pytest.mark.parametrize("participants", [300, 1000])
def test_the_checks_of_a_crowd_do_not_clip(participants):
    ofdm = Ofdm(Modem())
    checks = CheckPilots(ofdm, 1, participants, symbols=-(-8 * participants // ofdm.width))
    heads = (checks.grids(slot)[0] for slot in range(participants))
    peak = max(np.abs(ofdm.modulate(head, Placement(0)).view(np.float32)).max() for head in heads)
    assert peak * headroom(ofdm, participants) < 1 < peak


def test_a_fade_that_is_sounded_again_is_no_lost_radio():
    config = RunConfig(
        experiment("channel.path_loss_db=[140, 140]", "devices=2"), bench(), 100, "gaussian"
    )
    with with_world(config) as (uplink, world):
        uplink.sounder.survey()
        faded = min(range(1, 200), key=lambda k: np.abs(world.channels.coefficients(k)).min())
        for _ in range(6):
            assert not uplink.sounder.sound(faded).estimates.heard.all()
        assert uplink.shots.tally.repeats == []
