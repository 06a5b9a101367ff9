"""The field's baselines in whole runs: learning, resuming, trials, and what they spend."""

import csv
from contextlib import closing

import numpy as np
import pytest

import testbed
from testbed.baselines import BASELINES
from testbed.core.run_config import RunConfig
from testbed.experiment.ensembles import BatchedEnsemble, PlainEnsemble
from testbed.experiment.fast_path import open_trial_setup
from testbed.experiment.plain_loop import open_training
from testbed.experiment.run import StoredRun, run_experiment
from testbed.experiment.trials import run_trials
from testbed.learning.learner import Learner
from testbed.schemes.non_coherent import NonCoherent
from tests.support import IN_PROCESS, bench, cli, experiment, in_process, rounds_of, sets

EACH = pytest.mark.parametrize("scheme", BASELINES)
IDEAL = bench(base="ideal")


def iid(*settings):
    return experiment("data.partition=iid", "data.samples_per_device=100", *settings)


def records(chosen, carrier):
    task = Learner(chosen)
    with open_training(RunConfig(chosen, carrier, len(task.initial_model)), task) as training:
        return [checkpoint.record for checkpoint in training.checkpoints()]


@EACH
def test_with_its_defaults_it_learns_on_sim_as_on_ideal_within_the_power_limit(scheme):
    chosen = iid(f"scheme={scheme}", "learning.accuracy_every=200")
    ideal, sim = (records(chosen, bench(base=on)) for on in ("ideal", "sim"))
    assert min(ideal[-1]["accuracy"], sim[-1]["accuracy"]) >= 0.70 and len(sim) == 200
    assert sim[-1]["accuracy"] == pytest.approx(ideal[-1]["accuracy"], abs=0.03)
    for lines in (ideal, sim):
        airtimes_s = np.diff([0] + [line["airtime_s"] for line in lines])
        most_j = np.array([max(line["energy_j"]) for line in lines])
        assert (most_j <= 0.1 * airtimes_s * 1.0001).all() and most_j.any()
        # Scaled by the largest norm, the weakest device stays a little below the limit.
        least = 0.7 if scheme == "truncated-inversion" else 0.9999
        assert least < np.median([max(line["power_shares"]) for line in lines]) < 1.0001


@EACH
@pytest.mark.parametrize("on", ["ideal", "sim"])
def test_it_resumes_to_the_same_model(scheme, on, tmp_path):
    def stop(record):
        if record["round"] == 3:
            raise KeyboardInterrupt

    chosen, carrier = experiment(f"scheme={scheme}", "rounds=6", "devices=4"), bench(base=on)
    whole = run_experiment(chosen, carrier, tmp_path / "whole", lambda _: None)
    with pytest.raises(KeyboardInterrupt):
        run_experiment(chosen, carrier, tmp_path / "cut", stop)
    with closing(StoredRun(tmp_path / "cut")) as stored:
        resumed = stored.finish(lambda _: None)
    for key in ("model_sha256", "airtime_s", "modelled_airtime_s", "elapsed_s", "energy_j"):
        assert resumed[key] == whole[key], key
    spent_j = np.sum([line["energy_j"] for line in rounds_of(tmp_path / "cut")], axis=0)
    np.testing.assert_allclose(resumed["energy_j"], spent_j, rtol=1e-5)


@pytest.mark.parametrize("scheme", ["sparse", "digital"])
def test_other_processes_take_its_options_and_give_the_same_model(scheme):
    options = {"sparse": ["coding_options.kept=0.2"], "digital": ["coding_options.bits=7"]}
    chosen = experiment(f"scheme={scheme}", "rounds=3", "devices=4", *options[scheme])
    apart, here = (testbed.run(chosen, bench(f"control.processes={n}")).summary for n in (2, 0))
    assert (apart["model_sha256"], apart["energy_j"]) == (here["model_sha256"], here["energy_j"])


@pytest.mark.parametrize("scheme", ["majority-vote", "orthogonal", "digital"])
def test_without_a_coherent_sum_it_runs_on_free_clocks_with_any_loop(scheme):
    chosen, slow = iid(f"scheme={scheme}", "rounds=12"), "simulation.loop_latency_s=1"
    free, ideal = records(chosen, bench(slow, base="sim-pluto")), records(chosen, IDEAL)
    assert free[-1]["loss"] == pytest.approx(ideal[-1]["loss"], rel=0.03)
    assert free[-1]["loss"] < 0.9 * free[0]["loss"]


@pytest.mark.parametrize("on", ["ideal", "sim"])
@pytest.mark.parametrize("scheme", sorted({*BASELINES} - {"power-control", "majority-vote"}))
def test_a_round_in_which_nobody_sends_leaves_the_model_where_it_is(scheme, on):
    quiet = "devices=2", "rounds=2", "channel.fading=none", "scheme_options.cutoff=10"
    with pytest.warns(RuntimeWarning, match="No device sent in any round"):
        result = testbed.run(iid(f"scheme={scheme}", *quiet), in_process(on))
    assert not any(values.any() for values in result.model.values())
    assert not result.rounds["power_shares"].any()
    assert any(result.summary["energy_j"]) == (on == "sim")


NORMED = """
from torch import nn

def net(*_, **__):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 16), nn.BatchNorm1d(16), nn.Linear(16, 10))
"""


@pytest.mark.parametrize("scheme", ["one-bit", "majority-vote"])
def test_votes_bring_a_batch_norms_statistics_to_the_datas_whatever_their_magnitude(
    scheme, tmp_path
):
    (tmp_path / "net.py").write_text(NORMED)
    still = f"learning.model={tmp_path}/net.py:net", "learning.step_size=1e-9", "rounds=100"
    still += "devices=5", "learning.accuracy_every=100"
    exact = testbed.run(iid("scheme=error-free", *still), "ideal").model
    for magnitude in (0.001, 0.4):
        options = f"scheme={scheme}", f"coding_options.magnitude={magnitude}"
        voted = testbed.run(iid(*options, *still), "ideal").model
        ratios = voted["2.running_var"] / exact["2.running_var"]
        off = (voted["2.running_mean"] - exact["2.running_mean"]) / exact["2.running_var"] ** 0.5
        assert np.median(ratios) == pytest.approx(1, abs=0.2) and abs(off).max() < 0.4


def test_a_fault_in_a_data_shot_is_refused_where_there_is_none():
    carrier = bench("simulation.faults=[{kind='slip', device=2, round=2}]")
    with pytest.raises(testbed.InputError, match="faults has no effect on the scheme 'digital'"):
        testbed.run(iid("scheme=digital"), carrier)


@pytest.mark.parametrize("scheme", [name for name in BASELINES if name != "digital"])
@pytest.mark.filterwarnings("ignore:Devices:RuntimeWarning")
def test_it_does_without_a_radio_that_falls_silent(scheme):
    links = "channel.fading=none", "channel.path_loss_db=[110, 112, 114, 116]"
    silence = "simulation.faults=[{kind='silence', device=2, round=2, bursts=11}]"
    rounds = testbed.run(
        iid(f"scheme={scheme}", "rounds=7", "devices=4", *links), bench(silence)
    ).rounds
    away = np.array([absent == [2] for absent in rounds["absent"]])
    assert away.any() and not rounds["weights"][away, 2].any()
    np.testing.assert_allclose(rounds["weights"].sum(axis=1), 1, rtol=0.1)


@pytest.mark.parametrize("scheme", ["zero-bias", "non-coherent", "orthogonal", "majority-vote"])
@pytest.mark.parametrize("per_symbol", [1, 2])
def test_the_samples_that_nodes_send_have_the_equations_energy_and_their_overhead(
    scheme, per_symbol
):
    """With pilots that are weak beside the payload. Prefixes add an eighth."""
    links = "channel.fading=none", "channel.path_loss_db=[108, 110, 112]", "devices=3"
    chosen = iid(f"scheme={scheme}", "rounds=1", *links, "learning.gradient_bound=0.5")
    chosen = testbed.load_experiment(chosen, {"link.values_per_symbol": per_symbol})
    carrier = bench("simulation.gain_error_db=0", "modem.pilot_snr_db=10")
    ideal, sim = (np.array(records(chosen, on)[0]["energy_j"]) for on in (IDEAL, carrier))
    assert ((sim > 1.1 * ideal) & (sim < 1.125 * ideal * (1 + 5 / 21))).all(), sim / ideal


def test_exact_sums_spend_nothing_and_a_modelled_code_is_called_so(tmp_path):
    assert (
        testbed.run(iid("scheme=error-free", "rounds=1"), in_process()).summary["energy_j"]
        == [0] * 10
    )
    shown = cli("run", "baselines", "--scheme", "digital", "--rounds", 2, *IN_PROCESS, cwd=tmp_path)
    assert "modelled and not sent" in shown.stdout
    (summary,) = (testbed.load_run(folder).summary for folder in tmp_path.glob("runs/*"))
    assert summary["elapsed_s"] > summary["airtime_s"] > summary["modelled_airtime_s"] > 0.05


def final_losses(folder):
    with (folder / "trials.csv").open() as file:
        return [float(row["final_loss"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        *(("biased-ota", {"scheme": scheme}) for scheme in (*BASELINES, "non-coherent")),
        ("biased-ota", {"scheme": lambda link: NonCoherent(link)}),
        ("biased-ota", {"scheme": "cotaf", "scheme_options.cutoff": 0.9}),
        ("biased-ota", {"learning.model": "mlp"}),
        ("movable-antenna", {"devices": 4, "array.effort": 0.02, "channel.fading": "rayleigh"}),
    ],
)
def test_trials_serve_everything_and_the_first_is_the_plain_run(base, changes, tmp_path):
    chosen, seen = testbed.load_experiment(base, {"rounds": 3} | changes), []
    plain = testbed.run(chosen, "ideal").summary
    summary = run_trials(chosen, IDEAL, 3, tmp_path / "out", seen.append)
    losses = final_losses(tmp_path / "out")
    assert losses[0] == pytest.approx(plain["final_loss"], rel=1e-5) and len(set(losses)) == 3
    assert summary["final_loss"] == pytest.approx(np.mean(losses))
    assert summary["fast_path"] == (chosen.scheme in ("power-control", "cotaf"))
    assert [record["round"] for record in seen] == [1, 2, 3]
    assert not (tmp_path / "out" / "memory").exists()


def test_a_trial_has_the_same_fades_and_energy_on_the_fast_path_and_in_the_plain_loop():
    quiet = "link.noise_psd_dbm_per_hz=-250", "data.samples_per_device=4", "devices=3"
    chosen = experiment("scheme=bb-alternating", "rounds=2", "learning.accuracy_every=2", *quiet)
    with open_trial_setup(chosen, IDEAL) as setup:
        ensembles = BatchedEnsemble(setup, 66), PlainEnsemble(setup.learner, IDEAL, 66)
        fast, plain = ([*one.rounds(lambda _: None)][-1] for one in ensembles)
    np.testing.assert_allclose(plain.losses, fast.losses, rtol=1e-4)
    assert fast.losses.std() > 0.01 and plain.means.keys() == fast.means.keys()
    for key, expected in fast.means.items():
        np.testing.assert_allclose(plain.means[key], expected, rtol=1e-3, err_msg=key)


def test_a_trial_that_diverges_is_named(tmp_path):
    arguments = "--bench", "ideal", "--trials", 2, "--scheme", "one-bit", "--out", tmp_path / "out"
    shown = cli("run", "baselines", *arguments, *sets("learning.step_size=1e6"))
    assert shown.returncode == 1 and "trial 0: " in shown.stderr
