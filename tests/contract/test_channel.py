"""Every built-in channel, and the manual's, passes the suite that a user's must."""

import numpy as np
import pytest

from sim_backend.channels.echoes import Echoes
from testbed import plugins
from testbed.core.config.simulation import Echo
from testbed.core.seeds import complex_normal
from testbed.testing import ChannelContract
from tests.support import EXAMPLES, pytest_in
from tests.support import experiment as experiment_with

WALKING = "channel.speed_m_per_s=1.4"
CASES = [
    *([f"channel.fading={name}"] for name in plugins.names("channels") if name != "measured"),
    *([f"channel.fading={name}", WALKING] for name in ("rayleigh", "rician", "none", "tdl-d")),
    ["array.antennas=4"],
    ["array.antennas=4", "array.movable=false", "channel.fading=tdl-a"],
    [f"channel.fading={EXAMPLES / 'two_rays.py'}:TwoRays"],
]


class Named(ChannelContract):
    @pytest.fixture
    def make_channel(self, experiment):
        return plugins.load("channels", experiment.channel.fading)


class TestByName(Named):
    @pytest.fixture(params=CASES, ids=lambda case: " ".join(case)[-60:])
    def experiment(self, request):
        return experiment_with(*request.param)


class TestMeasured(Named):
    @pytest.fixture(params=[(), (30,), (192,)])
    def experiment(self, request, tmp_path):
        shape = (200, 10, *request.param)
        h = 1e-5 * complex_normal(np.random.default_rng(0), np.prod(shape)).reshape(shape)
        np.savez(tmp_path / "day.npz", h=h)
        return experiment_with("channel.fading=measured", f"channel.file={tmp_path / 'day.npz'}")


class TestEchoes(ChannelContract):
    @pytest.fixture
    def make_channel(self):
        echoes = [Echo(delay_s=3e-6, power_db=-6), Echo(delay_s=7.5e-6, power_db=-10)]
        return lambda context: Echoes(0, context.experiment.devices, echoes)


def test_the_suite_fails_channels_that_break_it(tmp_path):
    (tmp_path / "test_own.py").write_text("""
import numpy as np, pytest
from testbed.testing import ChannelContract

class Flat:
    delays_s, doppler_hz, scale = [0.0], 0.0, 1.0
    def __init__(self, context):
        self.path_gains, self.rng = context.path_gains, np.random.default_rng(0)
    def turns(self, moment):
        return 0.0
    def taps(self, moment):
        gains = self.scale * np.sqrt(self.path_gains) * np.exp(2j * np.pi * self.turns(moment))
        return gains[:, None, None]

class Remembers(Flat):
    def turns(self, moment):
        return self.rng.random()

class Weak(Flat):
    scale = 0.1

class Hurries(Flat):
    doppler_hz = 1.0
    def turns(self, moment):
        return 2 * moment.time_s

class TestOwn(ChannelContract):
    @pytest.fixture(params=[Flat, Remembers, Weak, Hurries])
    def make_channel(self, request):
        return request.param
""")
    failed = [line for line in pytest_in(tmp_path).splitlines() if line.startswith("FAILED")]
    for caught in ("moment_alone[Remembers]", "path_gains[Weak]", "declares[Hurries]"):
        assert any(caught in line for line in failed), failed
    assert not any("[Flat]" in line for line in failed)
