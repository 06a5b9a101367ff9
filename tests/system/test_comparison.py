"""``reproduce baselines``, at a size that takes seconds."""

import csv

import numpy as np
import pytest

import testbed
from testbed.experiment.curves import Curve, train_all
from testbed.experiment.reproduce import baselines
from testbed.experiment.reproduce.baselines.study import BENCHES, Case, Effort, Results
from testbed.experiment.reproduce.baselines.verdicts import judge
from tests.support import EXAMPLES, cli, cli_json, experiment, in_process, sets

TINY = "devices=2", "rounds=2", "data.samples_per_device=10", "channel.path_loss_db=[120, 125]"


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_it_sets_a_users_scheme_beside_all_others_and_shows_where_sim_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(baselines, "QUICK", Effort((0, 45), (1, 1e6), 2))
    own = f"scheme={EXAMPLES}/private_sum.py:PrivateSum", "coding_options.clip=0.01"
    shown = cli_json("reproduce", "baselines", "--quick", "--out", tmp_path, *sets(*TINY, *own))
    assert [one["bench"] for one in shown["benches"]] == ["ideal", "sim"]
    assert len(shown["claims"]) == 15 + 4
    for name in ("rounds", "airtime", "snr"):
        assert {path.suffix for path in tmp_path.glob(f"{name}.p*")} == {".png", ".pdf"}
    finals = {
        (row["scheme"].rpartition(":")[2], row["bench"], row["snr_db"]): row
        for row in rows_of(tmp_path / "final.csv")
    }
    assert len(finals) == 15 * 2 * 2 + 1
    assert {row["step_size"] for row in finals.values()} <= {"0.05", "50000"}
    assert finals["error-free", "ideal", ""]["step_size"] == "0.05"
    unheard = finals["cotaf", "sim", "-36"]
    assert unheard["accuracy"] == "" and "too weak" in unheard["failure"]
    for scheme, settings in (("PrivateSum", own), ("sparse", ["scheme=sparse"])):
        row = finals[scheme, "sim", "9"]
        step = f"learning.step_size={row['step_size']}"
        runs = [experiment(*TINY, *settings, step, f"seed={k}", base="baselines") for k in (0, 1)]
        summaries = [testbed.run(one, in_process()).summary for one in runs]
        for column, key in (("accuracy", "final_accuracy"), ("airtime_s", "airtime_s")):
            assert float(row[column]) == pytest.approx(np.mean([one[key] for one in summaries]))
    assert {row["seed"] for row in rows_of(tmp_path / "rounds.csv")} == {"0", "1"}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.samples_per_device=100000", "samples"),
        ("thresholds.min_accuracy=0.5", "has no effect on a reproduction"),
        ("link.noise_psd_dbm_per_hz=-70", "noise_psd_dbm_per_hz"),
    ],
)
def test_bad_input_leaves_no_folder(setting, message, tmp_path):
    shown = cli("reproduce", "biased-ota", "--baselines", "--out", tmp_path / "out", *sets(setting))
    assert shown.returncode == 2 and message in shown.stderr and not (tmp_path / "out").exists()


def test_a_worker_that_dies_is_not_taken_for_a_scheme_that_failed(tmp_path):
    (tmp_path / "mine.py").write_text("import os\ndef Mine(link):\n    os._exit(3)")
    with pytest.raises(testbed.BenchError, match="Mine broke off: its process ended with status 3"):
        train_all({0: (experiment(f"scheme={tmp_path}/mine.py:Mine"), in_process("ideal"))})


def test_a_verdict_needs_every_seed_and_a_gain_beyond_its_interval():
    def curves(finals, airtime_s=1.0):
        return [
            Curve(np.array([1]), np.array([x]), np.array([airtime_s * (1 + k / 99)]), np.ones(1))
            for k, x in enumerate(finals)
        ]

    schemes = "truncated-inversion", "digital", "cotaf", "vanilla"
    runs = {Case(one, on, 0): curves([0.8] * 3) for one in schemes for on in BENCHES}
    runs |= {
        Case("error-free", "ideal", 0): curves([0.8] * 3),
        Case("digital", "ideal", 0): curves([0.8] * 3, 20),
        Case("digital", "sim", 0): [*curves([0.8] * 2), "it failed"],
        Case("vanilla", "ideal", 0): curves([0.70, 0.71, 0.72]),
        Case("vanilla", "sim", 0): curves([0.4, 0.8, 0.8]),
    }
    claims = judge(Results(experiment(), schemes, range(3), {0: 3.0}, {}, runs))
    assert [claim.holds for claim in claims] == [True, None, True, False, True, True, None, False]
    assert claims[4].measured.startswith("20.0 times less")
