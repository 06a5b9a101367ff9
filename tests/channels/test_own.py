"""A channel of the user's own, the filters' roll-off, and settings that a bench cannot honour."""

import shutil

import numpy as np
import pytest

from testbed.core.errors import InputError
from testbed.core.units import db
from testbed.node.grants import Grants
from tests.channels.sounding import WAYS, link_over, sounded, sum_error
from tests.support import EXAMPLES, IN_PROCESS, cli, cli_json, experiment, sets

TWO_RAYS = f"{EXAMPLES / 'two_rays.py'}:TwoRays"


def test_the_manuals_channel_runs_from_beside_its_experiment_in_real_processes(tmp_path):
    shutil.copy(EXAMPLES / "two_rays.py", tmp_path)
    (tmp_path / "own.toml").write_text(
        "base = 'biased-ota'\nrounds = 3\n"
        "[channel]\nfading = 'two_rays.py:TwoRays'\noptions = {delay_s = 2e-5}\n"
    )
    apart = cli_json("run", tmp_path / "own.toml", "--out", tmp_path / "apart")
    here = cli_json("run", tmp_path / "own.toml", *IN_PROCESS, "--out", tmp_path / "here")
    assert apart["model_sha256"] == here["model_sha256"]
    assert "channel.fading" in apart["inputs_sha256"]
    assert '"cyclic_prefix": 48' in (tmp_path / "apart" / "rounds.jsonl").read_text()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "[direct, reflected]",
            "[direct]",
            "gave the shape (10, 1, 1); give [devices, antennas, taps]",
        ),
        ("1 - self.share", "self.share - 1", "NaN or infinity in round 1"),
        ("[0.0, delay_s]", "[0.0, 2.0]", "a tap is delayed by 2 s"),
        ("= context.path_gains", "= -context.path_gains", "a power gain above 0"),
        ("np.sqrt(self.path_gains)[:, None, None] * ", "", "dB from its path_gains"),
        ("doppler_hz = 0.0", "", "has no attribute 'doppler_hz'"),
        ("moment.round)", "moment.rounds)", "own.py:"),
        ("delay_s: float = 2e-6", "delay_s: float", "missing 1 required"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_broken_channel_is_told_what_is_wrong(tmp_path, old, new, said):
    (tmp_path / "own.py").write_text((EXAMPLES / "two_rays.py").read_text().replace(old, new))
    own = sets(f"channel.fading={tmp_path / 'own.py'}:TwoRays")
    result = cli("run", "biased-ota", *own, "--out", tmp_path / "run")
    assert result.returncode == 2 and "channel.fading" in result.stderr and said in result.stderr


@pytest.mark.parametrize("way", WAYS)
def test_the_filters_roll_off_as_butterworths_and_the_equaliser_undoes_it(way):
    with link_over(way, "channel.fading=none", "link.rolloff_db=6", loss_db=90) as uplink:
        responses, _ = sounded(uplink, range(1, 6))
        error, _ = sum_error(uplink, 6)
    powers = np.mean(np.abs(responses) ** 2, axis=(0, 1))
    theory = 1e-9 / (1 + (10**0.6 - 1) * (np.r_[-96:0, 1:97] / 96) ** 6)
    off_db = 10 * np.log10(powers / theory)
    assert abs(off_db.mean()) < 0.3 and off_db.std() < 0.1
    assert db(error) < -30


@pytest.mark.parametrize(
    ("carrier", "settings", "said"),
    [
        ("ideal", ["link.rolloff_db=3"], "no waveform"),
        ("sim", ["channel.delay_spread_s=1e-6"], "one of 'tdl-a' to 'tdl-e'"),
        ("sim", ["channel.file=day.npz"], "unless channel.fading is 'measured'"),
        ("sim", ["channel.options.size=1"], "unless channel.fading is your own"),
        ("sim", ["channel.fading=tdl-a", "array.antennas=4"], "antennas that move need"),
        ("sim", ["channel.fading=measured", "channel.file=a", "link.server_antennas=2"], "one ant"),
        ("ideal", ["channel.fading=none", "channel.speed_m_per_s=1"], "no estimate ages"),
        ("ideal", [f"channel.fading={TWO_RAYS}", "channel.speed_m_per_s=1"], "no estimate ages"),
        ("sim", ["channel.fading=tdl-f"], "'tdl-f' is unknown"),
        ("sim", ["channel.fading=measured", "channel.file=a", "channel.radius_m=9"], "path loss"),
        ("ideal", ["channel.fading=measured", "channel.file=a", "channel.speed_m_per_s=1"], "ages"),
        ("emulated-usrp", ["bench.channel=physical", "channel.speed_m_per_s=1"], "'physical'"),
        ("emulated-usrp", ["bench.channel=physical", "channel.fading=tdl-a"], "'physical'"),
        ("sim", ["channel.speed_m_per_s=150", "link.bandwidth_hz=1e5"], "its Doppler shift is"),
    ],
)
def test_what_has_no_meaning_there_is_refused(tmp_path, carrier, settings, said):
    result = cli("run", "biased-ota", "--bench", carrier, *sets(*settings), "--out", tmp_path)
    assert result.returncode == 2 and said in result.stderr, result.stderr


def test_a_node_that_was_started_by_hand_reads_only_its_operators_file(tmp_path):
    channel = experiment("channel.fading=measured", "channel.file=/etc/day.npz").channel
    with pytest.raises(InputError, match="--channel-file"):
        Grants().channel(channel)
    assert Grants(channel_file=tmp_path).channel(channel).file == str(tmp_path)
