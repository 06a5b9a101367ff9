"""Measured channels: files as people save them, and a run's own soundings played again."""

import shutil

import numpy as np
import pytest
from scipy.io import savemat

import testbed
from testbed.core.seeds import complex_normal
from testbed.records.soundings import SoundingLog
from tests.channels.sounding import WAYS, link_over, sounded
from tests.support import IN_PROCESS, cli, cli_json, rounds_of, sets

SUBCARRIERS = np.r_[-96:0, 1:97]
TDL = "channel.fading=tdl-c", "channel.delay_spread_s=3e-7"


def drawn(*shape):
    return 1e-5 * complex_normal(np.random.default_rng(0), np.prod(shape)).reshape(shape)


def replaying(file):
    return "channel.fading=measured", f"channel.file={file}"


def run(out, *settings, on="ideal", rounds=6):
    arguments = "--bench", on, *IN_PROCESS * (on == "sim"), *sets(f"rounds={rounds}", *settings)
    return cli("run", "biased-ota", *arguments, "--out", out)


def senders(folder):
    return np.array([record["weights"] for record in rounds_of(folder)]) > 0


def participation(folder):
    return testbed.load_run(folder).summary["participation"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("points", [None, 192, 40])
def test_the_modem_finds_each_snapshot_in_its_round(tmp_path, way, points):
    def response(subcarriers):
        delays = np.array([0.0, 0.8, 2.5])
        return drawn(5, 4, 3) @ np.exp(-2j * np.pi * np.outer(delays, subcarriers) / 256)

    wanted = response(SUBCARRIERS if points else [0])
    h = response(np.linspace(-96, 96, 40)) if points == 40 else wanted.squeeze()
    np.savez(tmp_path / "day.npz", h=h)
    with link_over(way, *replaying(tmp_path / "day.npz"), "rounds=5", loss_db=None) as uplink:
        responses, _ = sounded(uplink, range(1, 6))
    assert np.sqrt(np.mean((np.abs(responses) - np.abs(wanted)) ** 2)) < 0.03 * 1e-5


@pytest.mark.parametrize("suffix", ["npz", "mat"])
@pytest.mark.parametrize("channel", [(), TDL, (*TDL, "channel.speed_m_per_s=1.4")])
def test_on_ideal_a_replay_has_the_same_senders_and_weights(tmp_path, channel, suffix):
    assert run(tmp_path / "day", *channel, rounds=40).returncode == 0
    file = tmp_path / f"day.{suffix}"
    written = cli_json("channels", tmp_path / "day", "--out", file)
    assert (written["snapshots"], written["subcarriers"]) == (40, 192 if channel else 1)
    assert run(tmp_path / "again", *replaying(file), "seed=7", rounds=40).returncode == 0
    assert np.array_equal(senders(tmp_path / "again"), senders(tmp_path / "day"))
    assert participation(tmp_path / "again") == pytest.approx(participation(tmp_path / "day"))
    assert not senders(tmp_path / "day").all()


@pytest.mark.parametrize("channel", [(), TDL])
def test_the_soundings_of_radios_replay_with_the_same_participation(tmp_path, channel):
    """On radios again, the replay meets their gain errors and the pilots' noise a second time."""
    assert run(tmp_path / "day", *channel, on="sim", rounds=60).returncode == 0
    cli_json("channels", tmp_path / "day", "--out", tmp_path / "day.npz")
    for carrier, alike in (("ideal", 0.99), ("sim", 0.97)):
        again = tmp_path / carrier
        assert run(again, *replaying(tmp_path / "day.npz"), on=carrier, rounds=60).returncode == 0
        assert np.mean(senders(again) == senders(tmp_path / "day")) >= alike
        assert participation(again) == pytest.approx(participation(tmp_path / "day"), abs=0.01)
    other = "scheme=truncated-inversion", *replaying(tmp_path / "day.npz")
    assert run(tmp_path / "other", *other).returncode == 0


@pytest.mark.parametrize(
    "channel",
    [
        TDL,
        (*TDL, "channel.speed_m_per_s=1.4"),
        ("channel.fading=tdl-a", "channel.delay_spread_s=6e-6"),
    ],
)
def test_a_resumed_run_has_the_same_model_and_soundings_even_after_a_torn_write(tmp_path, channel):
    assert run(tmp_path / "whole", *channel, on="sim", rounds=4).returncode == 0
    part = tmp_path / "part"
    assert run(part, *channel, on="sim", rounds=2).returncode == 0
    whole = (tmp_path / "whole" / "soundings.bin").read_bytes()
    (part / "soundings.bin").write_bytes(whole[:-9])
    settings = (part / "experiment.toml").read_text()
    (part / "experiment.toml").write_text(settings.replace("rounds = 2", "rounds = 4"))
    resumed = cli_json("resume", part)
    assert resumed["model_sha256"] == testbed.load_run(tmp_path / "whole").summary["model_sha256"]
    assert (part / "soundings.bin").read_bytes() == whole


def test_the_log_keeps_any_response_and_a_smooth_one_in_little_room(tmp_path):
    smooth = drawn(3, 2) @ np.exp(-2j * np.pi * np.outer([0, 1.5], SUBCARRIERS) / 256)
    given, sizes = [drawn(3, 1), smooth, drawn(3, 192)], []
    log = SoundingLog(tmp_path)
    log.go_on(0, SUBCARRIERS * 1e6 / 256, (np.ones(3), 0.0))
    for index, responses in enumerate(given, 1):
        log.add(index, responses)
        sizes.append((tmp_path / "soundings.bin").stat().st_size)
    stored, rounds = log.channels(1, None)
    assert rounds == [1, 2, 3] and sizes[1] - sizes[0] == 12 + 3 * 16 * 8
    for ours, theirs in zip(stored.h, given, strict=True):
        assert np.abs(ours - theirs).max() < 1e-9


def test_files_as_people_save_them_give_the_same_run(tmp_path):
    h, frequencies_hz = drawn(6, 10, 5), np.linspace(-375e3, 375e3, 5)
    order = np.array([2, 3, 4, 0, 1])
    np.savez(tmp_path / "plain.npz", h=h)
    np.savez_compressed(tmp_path / "capital.npz", H=h.astype(complex), notes=np.array("lab 2"))
    np.savez(tmp_path / "more.npz", h=np.asfortranarray(np.concatenate([h, 9 * h], axis=1)))
    np.savez(tmp_path / "fft.npz", h=h[..., order], frequencies_hz=frequencies_hz[order])
    savemat(tmp_path / "day.mat", {"H": h, "frequencies_hz": frequencies_hz}, do_compression=True)
    shutil.copy(tmp_path / "day.mat", tmp_path / "no suffix")
    losses = []
    for index, file in enumerate(sorted(tmp_path.iterdir())):
        assert run(tmp_path / str(index), *replaying(file)).returncode == 0
        losses.append(rounds_of(tmp_path / str(index))[-1]["loss"])
    assert losses == pytest.approx([losses[0]] * 6, rel=1e-5)


def test_a_file_is_found_beside_its_experiment_and_must_not_change_under_a_run(tmp_path):
    np.savez(tmp_path / "day.npz", h=drawn(4, 10))
    settings = "base = 'biased-ota'\nrounds = 2\n[channel]\nfading = 'Measured'\nfile = 'day.npz'\n"
    (tmp_path / "own.toml").write_text(settings)
    cli_json("run", tmp_path / "own.toml", "--bench", "ideal", "--out", out := tmp_path / "run")
    stored = (out / "experiment.toml").read_text()
    (out / "experiment.toml").write_text(stored.replace("rounds = 2", "rounds = 4"))
    np.savez(tmp_path / "day.npz", h=2 * drawn(4, 10))
    result = cli("resume", out)
    assert result.returncode == 2 and "changes in the channels in" in result.stderr


def with_nan():
    h = drawn(6, 10)
    h[4, 7] = np.nan
    return h


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"h": drawn(60)}, "h has the shape (60,); give [snapshots, devices]"),
        ({"h": drawn(6, 10, 2, 2)}, "h has the shape (6, 10, 2, 2)"),
        ({"h": drawn(6, 3)}, "h has 3 devices"),
        ({"h": drawn(10, 6)}, "or swap its first two axes"),
        ({"h": drawn(5, 10)}, "h has 5 snapshots"),
        ({"h": with_nan()}, "NaN or infinite in 1 places, first in snapshot 4 for device 7"),
        ({"h": drawn(6, 10) * (np.arange(10) != 2)}, "h is 0 for device 2 in every snapshot"),
        ({"h": np.full((6, 10), -90.0)}, "no decibels or raw counts"),
        ({"csi": drawn(6, 10)}, "has no array 'h', only csi"),
        ({"h": np.array([["a"]])}, "h is no plain array of numbers"),
        ({"h": np.array([{}, {}])}, "cannot be read"),
        ({"h": drawn(6, 10, 3), "frequencies_hz": [0, 1]}, "one for each of h's 3 subcarriers"),
        ({"h": drawn(6, 10, 2), "frequencies_hz": [2.4e9, 2.41e9]}, "offsets from the carrier"),
        ({"h": drawn(6, 10), "path_gains": np.ones(10)}, "mend them, or leave both out"),
        ({"h": drawn(6, 10), "path_gains": [1e-8] * 10, "rician_k": 0}, "dB from its path_gains"),
        ({"h": drawn(6, 10), "format_version": 2}, "upgrade ota-testbed"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_before_anything_starts(tmp_path, arrays, said):
    np.savez(tmp_path / "day.npz", **arrays)
    result = run(tmp_path / "run", *replaying(tmp_path / "day.npz"), on="sim")
    assert result.returncode == 2 and said in result.stderr and "day.npz" in result.stderr
    assert not (tmp_path / "run").exists()


def test_what_is_no_such_file_is_named(tmp_path):
    np.save(tmp_path / "bare.npy", drawn(6, 10))
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(600))
    np.savez(cut := tmp_path / "cut.npz", h=drawn(6, 10))
    cut.write_bytes(cut.read_bytes()[:300])
    for name, said in {
        "bare.npy": "is a NumPy array; save it with numpy.savez",
        "new.mat": "is a MATLAB 7.3 file",
        "cut.npz": "cannot be read",
        "none.npz": "No such file",
        ".": "`testbed channels`",
    }.items():
        result = run(tmp_path / "run", *replaying(tmp_path / name))
        assert result.returncode == 2 and said in result.stderr, result.stderr
    assert "needs a file" in run(tmp_path / "run", "channel.fading=measured").stderr


def test_writing_channels_out_takes_a_range_and_overwrites_nothing(tmp_path):
    assert run(tmp_path / "day").returncode == 0
    file, some = tmp_path / "day.npz", ("--first", 2, "--last", 4)
    assert cli_json("channels", tmp_path / "day", "--out", file, *some)["rounds"] == [2, 4]
    before = file.read_bytes()
    assert "is there already" in cli("channels", tmp_path / "day", "--out", file).stderr
    assert file.read_bytes() == before and np.load(file)["h"].shape == (3, 10)
    assert run(tmp_path / "exact", "scheme=error-free").returncode == 0
    result = cli("channels", tmp_path / "exact", "--out", tmp_path / "other.npz")
    assert result.returncode == 2 and "a round on the air" in result.stderr


def test_a_run_with_a_narrower_modem_replays_on_ideal_with_that_modem(tmp_path):
    narrow = "bench.modem.subcarriers=128"
    assert run(tmp_path / "day", *TDL, narrow).returncode == 0
    cli_json("channels", tmp_path / "day", "--out", file := tmp_path / "day.npz")
    assert "modem.subcarriers" in run(tmp_path / "wide", *replaying(file)).stderr
    assert run(tmp_path / "again", *replaying(file), narrow).returncode == 0
    assert np.array_equal(senders(tmp_path / "again"), senders(tmp_path / "day"))


def test_a_log_is_set_aside_whole_when_the_subcarriers_change(tmp_path):
    for done, width in enumerate((192, 128)):
        log = SoundingLog(tmp_path)
        log.go_on(done, np.r_[-width // 2 : 0, 1 : width // 2 + 1], (np.ones(3), 0.0))
        log.add(done + 1, drawn(3, width))
    earlier, rounds = SoundingLog(tmp_path / "soundings-to-round-1.bin").channels(1, None)
    assert (earlier.h.shape, rounds) == ((1, 3, 192), [1])
    later, rounds = log.channels(1, None)
    assert (later.h.shape, rounds) == ((1, 3, 128), [2])


def test_the_interior_is_those_whom_the_file_shows_to_be_near(tmp_path):
    distances_m = np.linspace(20, 200, 10)
    np.savez(tmp_path / "day.npz", h=np.tile(1e-4 * distances_m**-1.1, (6, 1)))
    assert (
        run(tmp_path / "run", "scheme=bb-interior", *replaying(tmp_path / "day.npz")).returncode
        == 0
    )
    assert senders(tmp_path / "run")[0, :5].all() and not senders(tmp_path / "run")[:, 6:].any()
