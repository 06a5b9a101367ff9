import csv
import json
from contextlib import closing

import numpy as np
import pytest

import testbed
from sim_backend.channels.array import ArrayChannel
from testbed.core.config import deployment
from testbed.core.config.bench import Bench
from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.core.units import db
from testbed.experiment.run import StoredRun
from testbed.experiment.sweep.grid import plan_points
from testbed.experiment.trials import run_trials
from testbed.link.uplink import open_uplink
from testbed.settings.catalog import assignments, load_bench, load_experiment
from testbed.settings.unread import require_read
from tests.support import cli, experiment, sets

SMALL = {"rounds": 2, "devices": 3, "data.samples_per_device": 4}
IN_PROCESS = {"control.processes": 0}
NOISE = "link.noise_psd_dbm_per_hz"


def snr_of(statistics, gains):
    return db(statistics.symbol_energy_j * min(gains) / statistics.noise_psd_w_per_hz)


def run(out, changes, bench="ideal", trials=None):
    chosen = testbed.load_experiment("biased-ota", SMALL | changes)
    on = testbed.load_bench(bench, IN_PROCESS if bench == "sim" else {})
    if trials:
        return run_trials(chosen, on, trials, out, lambda *_: None)
    return testbed.run(chosen, on, out=out).summary


def resumed(folder):
    with closing(StoredRun(folder)) as stored:
        return stored.finish(lambda _: None)


@pytest.mark.parametrize(
    ("bench", "changes", "more"),
    [
        ("ideal", {}, {}),
        ("sim", {}, {}),
        ("ideal", {}, {"trials": 2}),
        ("ideal", {"scheme": "one-bit"}, {"trials": 2}),
        ("ideal", {"link.server_antennas": 2}, {}),
    ],
)
def test_an_snr_is_the_noise_density_at_which_a_run_records_it(bench, changes, more, tmp_path):
    plain = run(tmp_path / "plain", changes | {NOISE: -170.0}, bench, **more)
    gains = deployment.path_gains(experiment("devices=3"))
    assert plain["snr_db"] == pytest.approx(20 - 60 + db(gains.min()) + 170)
    asked = run(tmp_path / "asked", changes | {"link.snr_db": plain["snr_db"]}, bench, **more)
    assert asked["model_sha256"] == plain["model_sha256"]
    assert json.loads((tmp_path / "asked/run.json").read_text())["snr_db"] == plain["snr_db"]


def test_on_measured_channels_the_file_has_the_weakest_device(tmp_path):
    np.savez(tmp_path / "h.npz", h=np.tile([1e-4, 1e-6j, 1e-5], (4, 1)))
    measured = "channel.fading=measured", f"channel.file={tmp_path / 'h.npz'}"
    chosen = experiment("devices=3", "rounds=4", "link.snr_db=7", *measured)
    with open_uplink(RunConfig(chosen, load_bench("ideal"), 10)) as uplink:
        assert snr_of(uplink.statistics, [1e-12]) == pytest.approx(7, abs=1e-4)


def test_the_sums_of_open_air_have_that_snr():
    def error_db(snr_db):
        changes = {"devices": 3, "link.snr_db": snr_db, "scheme": "vanilla"}
        chosen = testbed.load_experiment("biased-ota", changes)
        with testbed.open_air("ideal", experiment=chosen, dimension=500) as air:
            return db(np.sum(air.mean(np.zeros((3, 500))) ** 2))

    assert error_db(5) - error_db(25) == pytest.approx(20, abs=1e-3)


def test_a_run_goes_on_at_its_snr_and_at_no_other(tmp_path):
    whole = run(tmp_path / "whole", {"link.snr_db": -3, "rounds": 4})
    run(tmp_path / "part", {"link.snr_db": -3})
    file = tmp_path / "part/experiment.toml"
    longer = file.read_text().replace("\nrounds = 2", "\nrounds = 4")
    file.write_text(longer.replace("snr_db = -3.0", "snr_db = 3.0"))
    with pytest.raises(InputError, match=r"snr_db is 3\.0, and the run began with -3\.0"):
        resumed(tmp_path / "part")
    file.write_text(longer)
    summary = resumed(tmp_path / "part")
    assert (summary["model_sha256"], summary["snr_db"]) == (whole["model_sha256"], -3)


def test_a_sweep_of_the_snr_keeps_each_seeds_deployment(tmp_path):
    flags = "--bench", "ideal", "--vary", "link.snr_db=0,20", "--seeds", 2, "--workers", 1
    assert not cli("sweep", "biased-ota", *flags, *sets("rounds=1"), "--out", tmp_path).returncode
    with (tmp_path / "results.csv").open() as file:
        rows = {(row["seed"], float(row["snr_db"])): row for row in csv.DictReader(file)}
    gains = {
        key: json.loads((tmp_path / row["folder"] / "run.json").read_text())["link"]
        for key, row in rows.items()
    }
    assert gains["0", 0] == gains["0", 20] != gains["1", 0] == gains["1", 20]
    for seed in "01":
        assert rows[seed, 0]["model_sha256"] != rows[seed, 20]["model_sha256"]


@pytest.mark.parametrize("noise", [-174, -160])
def test_a_noise_density_beside_an_snr_is_refused(noise):
    chosen = experiment("link.snr_db=10", f"{NOISE}={noise}")
    with pytest.raises(InputError, match=r"has no effect beside link\.snr_db"):
        require_read([(chosen, Bench())])


def test_a_level_that_the_noise_would_follow_cannot_be_swept():
    with pytest.raises(InputError, match=r"tx_power_dbm has no effect beside link\.snr_db"):
        plan_points("biased-ota", "ideal", ["link.snr_db=5"], ["link.tx_power_dbm=0,10"], None)


def test_an_snr_replaces_the_noise_density_of_a_file(tmp_path):
    (tmp_path / "own.toml").write_text(f"{NOISE} = -160")
    chosen = load_experiment(str(tmp_path / "own.toml"), assignments(["link.snr_db=10"])[0])
    require_read([(chosen, Bench())])
    with open_uplink(RunConfig(chosen, load_bench("ideal"), 10)) as uplink:
        assert snr_of(uplink.statistics, uplink.statistics.path_gains) == pytest.approx(10)


def test_a_room_has_no_snr_to_set_or_to_record():
    room = load_bench("emulated-usrp", assignments(["bench.channel=physical"])[1])
    assert RunConfig(experiment(), room, 10).snr_db is None
    chosen = experiment("link.snr_db=10")
    with pytest.raises(InputError, match=r"link\.snr_db has no effect .* 'physical'"):
        require_read([(chosen, room)])
    with pytest.raises(InputError, match=r"link\.snr_db cannot hold"):
        open_uplink(RunConfig(chosen, room, 10))


def test_an_snr_that_takes_an_impossible_noise_names_the_power_that_gives_it():
    lossless = "devices=2", "channel.path_loss_db=[0, 0]", "link.snr_db=10"
    with pytest.raises(InputError, match=r"lower link\.tx_power_dbm by 10 dB"):
        open_uplink(RunConfig(experiment(*lossless), load_bench("ideal"), 10))
    quieter = experiment(*lossless, "link.tx_power_dbm=10")
    with open_uplink(RunConfig(quieter, load_bench("ideal"), 10)) as uplink:
        assert snr_of(uplink.statistics, [1]) == pytest.approx(10)


def test_a_deployment_seed_holds_the_devices_and_their_paths_while_the_fading_varies():
    def channel(*settings):
        return ArrayChannel(experiment("array.antennas=2", *settings))

    own, moved = channel("seed=0"), channel("seed=1")
    held = channel("seed=1", "channel.deployment_seed=0")
    places = np.array([0, 0.1])
    assert (held.coefficients(None, places) == own.coefficients(None, places)).all()
    assert (held.coefficients(1, places) != own.coefficients(1, places)).all()
    assert (moved.path_gains != own.path_gains).all()


def test_a_deployment_seed_beside_given_distances_is_refused():
    chosen = experiment("devices=2", "channel.distances_m=[5, 9]", "channel.deployment_seed=1")
    with pytest.raises(InputError, match="deployment_seed has no effect beside"):
        require_read([(chosen, Bench())])
