"""Clients in Flower's style that need no Flower."""

import json
import subprocess
import sys

import numpy as np
import pytest

import testbed
from testbed.settings.unread import require_read
from tests.control.rig import endpoint, manual, running
from tests.support import COMMAND, IN_PROCESS, bench, cli, cli_json, in_process, rounds_of, sets

CLIENTS = """
import os, random
import numpy as np

class Plain:
    "It goes half the way to its device's number, in the arrays that it was given."

    def __init__(self, device):
        self.device = device

    def get_parameters(self, config):
        return [np.zeros((2, 3), np.float32), np.array(0.5), np.array(0)]

    def fit(self, parameters, config):
        assert [one.dtype for one in parameters] == [np.float32, np.float64, np.int64]
        for one in parameters[:2]:
            one += (self.device - one) / 2
        parameters[2] += 100 * (1 + self.device)
        return parameters, 1 + self.device * config["server_round"], {"note": "fine"}

class Tested(Plain):
    def evaluate(self, parameters, config):
        metrics = {"accuracy": np.float32(self.device / 4), "name": "x", "curve": [1, 2]}
        return float((parameters[1] - self.device) ** 2), 1 + self.device, metrics

class Drawing(Tested):
    def fit(self, parameters, config):
        import torch
        print("fitting")
        os.write(1, b"from C")
        parameters[0][0] += np.random.rand(), random.random(), torch.rand(1).item()
        return super().fit(parameters, config)

class Counting(Tested):
    fits = 0

    def fit(self, parameters, config):
        self.fits += 1
        assert self.fits == config["server_round"] <= config.get("last", 99) or "lax" in config
        parameters[0] += self.fits
        return super().fit(parameters, config)

class Dying(Tested):
    def evaluate(self, parameters, config):
        if self.device == 2 and config["server_round"] == 2:
            os._exit(1)
        return super().evaluate(parameters, config)

class Varying:
    def __init__(self, device):
        pass

    def get_parameters(self, config):
        return [np.zeros(50), np.full(50, 1e-3), np.arange(3)]

    def fit(self, parameters, config):
        assert (parameters[1] > 0).all() and list(parameters[2]) == [0, 1, 2]
        return [parameters[0] + 1, np.full(50, 1e-3), parameters[2]], 5, {"train_loss": 2}

WEIGHTS = np.random.rand(2)

class Global(Plain):
    def get_parameters(self, config):
        return [WEIGHTS]

    def fit(self, parameters, config):
        WEIGHTS[:] = parameters[0] + 1
        return [WEIGHTS], 1, {}

def answering(answer):
    class Client(Plain):
        def fit(self, parameters, config):
            return eval(answer)
    return Client
"""
FEDAVG = {"devices": 3, "rounds": 3, "scheme": "error-free"}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "clients.py").write_text(CLIENTS)
    return tmp_path / "clients.py"


def chosen(file, name, changes=None, base="biased-ota"):
    changes = FEDAVG | {"learning.client": f"{file}:{name}"} | (changes or {})
    return testbed.load_experiment(base, changes)


def answering(file, answer):
    file.write_text(f"{CLIENTS}\nmine = answering({answer!r})\n")
    return chosen(file, "mine")


def command(file, name, *settings):
    return "biased-ota", *sets(f"learning.client={file}:{name}", "devices=3", *settings)


@pytest.mark.parametrize("base", ["biased-ota", "cnn"])
def test_by_default_it_is_fedavg_by_each_rounds_examples(base, file):
    result = testbed.run(chosen(file, "Tested", base=base), "ideal")
    devices, weights, scalar, counter = np.arange(3), 0, 0.5, 0
    for index in (1, 2, 3):
        counts = 1 + devices * index
        weights, scalar = (np.average(w + devices, weights=counts) / 2 for w in (weights, scalar))
        counter = int(counter + np.average(100 * (1 + devices), weights=counts))
        assert list(result.rounds["sample_counts"][index - 1]) == list(counts)
    model = [result.model[name] for name in sorted(result.model)]
    assert [one.dtype for one in model] == [np.float32, np.float64, np.int64]
    np.testing.assert_allclose(model[0], np.full((2, 3), weights), rtol=1e-6)
    assert model[1] == pytest.approx(scalar) and model[2] == counter and not model[2].shape
    summary, loss = result.summary, np.average((scalar - devices) ** 2, weights=1 + devices)
    assert summary["metrics"] == ["accuracy", "test_loss"]
    assert summary["final_accuracy"] == pytest.approx(np.average(devices / 4, weights=1 + devices))
    assert summary["final_test_loss"] == summary["final_loss"] == pytest.approx(loss, rel=1e-5)


def test_what_is_given_holds(file):
    given = {"learning.step_size": 0.5, "learning.weighting": "equal", "rounds": 1}
    assert testbed.run(chosen(file, "Plain", given), "ideal").model["0"][0, 0] == pytest.approx(
        0.25
    )
    clipped = testbed.run(chosen(file, "Plain", {"learning.gradient_bound": 0.01}), "ideal")
    np.testing.assert_allclose(clipped.rounds["norms"], 0.01, rtol=1e-5)


def test_without_flower_prints_stay_off_stdout_and_processes_change_nothing(file, tmp_path):
    barred = "import sys; sys.modules['flwr'] = None; from testbed.cli import main; main()"
    arguments = "run", *command(file, "Drawing", "rounds=2"), "--out"
    alone = [sys.executable, "-c", barred, *arguments, tmp_path / "a", "--json", *IN_PROCESS]
    result = subprocess.run(alone, capture_output=True, text=True, check=True)
    assert "fitting" in result.stderr and "from C" in result.stderr
    spread = cli_json(*arguments, tmp_path / "b", *sets("bench.control.processes=2"))
    assert json.loads(result.stdout)["model_sha256"] == spread["model_sha256"]


def test_a_global_model_starts_afresh_in_each_run(file):
    first, second = (testbed.run(chosen(file, "Global"), "ideal").model["0"] for _ in range(2))
    assert list(first) == list(second) and 3 < first[0] < 4


def test_draws_differ_by_seed_device_and_round(file):
    draws = "np.random.rand(), random.random(), __import__('torch').rand(1).item()"
    for draw in draws.split(", "):
        each = answering(file, f"[parameters[0] + {draw}, *parameters[1:]], 1, {{}}")
        runs = (testbed.load_experiment(each, {"seed": seed}) for seed in (0, 1))
        norms = [testbed.run(one, "ideal").rounds["norms"] for one in runs]
        assert len(np.unique(np.round(norms, 5))) == 2 * 3 * 3


@pytest.mark.filterwarnings("ignore:Devices:RuntimeWarning")
def test_fit_is_called_once_a_round_also_if_that_starts_again(file):
    silence = {"simulation.faults": [{"kind": "silence", "device": 2, "round": 2, "bursts": 11}]}
    clear = {"channel.fading": "none", "channel.path_loss_db": [90] * 3, "scheme": "zero-bias"}
    experiment = chosen(file, "Counting", clear | {"learning.client_options": {"last": 3}})
    rounds = testbed.run(experiment, in_process("sim", silence)).rounds
    assert "started again" in rounds["events"][1][0]
    np.testing.assert_allclose(rounds["weights"][1], [1 / 4, 3 / 4, 0], atol=1e-6)


def test_a_node_that_dies_as_it_evaluates_is_left_out(file):
    carrier = bench("control.processes=2", "control.lease_s=2", "control.restarts=0")
    with pytest.warns(RuntimeWarning):
        result = testbed.run(chosen(file, "Dying"), carrier)
    lost = result.rounds["absent"][2]
    assert 2 in lost and list(result.rounds["loss_lacks"]) == [[], lost, lost]
    assert np.isfinite(result.rounds["test_loss"]).all() and result.summary["final_loss"] is None


def test_noise_spares_integers_and_leaves_variances_positive(file):
    noisy = {"scheme": "zero-bias", "channel.path_loss_db": [150] * 3, "rounds": 6}
    result = testbed.run(chosen(file, "Varying", noisy), "ideal")
    assert result.model["1"].min() > 0 and result.model["0"].std() > 1
    assert result.summary["final_loss"] == 2 and result.summary["final_test_loss"] is None


def test_a_variance_that_vanishes_is_not_mistaken_for_noise(file):
    vanishing = answering(file, "[parameters[0], 1e-12, parameters[2]], 1, {}")
    assert 0 < testbed.run(vanishing, "ideal").model["1"] < 1e-6


@pytest.mark.parametrize(
    ("answer", "event"),
    [
        ("parameters, min(self.device, 1), {}", ""),
        ("[parameters[0] + (0 if self.device else np.nan), *parameters[1:]], 1, {}", "not finite"),
    ],
)
@pytest.mark.filterwarnings("ignore:Devices:RuntimeWarning")
def test_a_device_without_examples_or_with_nan_is_left_out(answer, event, file):
    rounds = testbed.run(answering(file, answer), "ideal").rounds
    np.testing.assert_allclose(rounds["weights"], [[0, 0.5, 0.5]] * 3)
    assert event in "".join(rounds["events"][0])


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("parameters", "array 0 as|num_examples"),
        ("parameters, 1", r"2 values; return \(parameters, num_examples, metrics\)"),
        ("parameters[:2], 1, {}", "2 arrays, and the model has 3"),
        ("[parameters[0].T, *parameters[1:]], 1, {}", r"array 0 as \[3, 2\].*\[2, 3\]"),
        ("[parameters[0] * 1j, *parameters[1:]], 1, {}", "complex64; give real"),
        ("[*parameters[:2], 2**30], 1, {}", "an integer beyond"),
        ("parameters, -1, {}", "-1 as num_examples"),
        ("parameters, 0, {}", "no device's fit returned any examples"),
        ("parameters, 1, 0.9", "float as metrics"),
        ("config['lr']", r"device 0's fit failed at .*clients.py:\d+: KeyError"),
    ],
)
def test_a_wrong_answer_is_named(answer, said, file):
    with pytest.raises(testbed.InputError, match=f"learning.client: .*({said})"):
        testbed.run(answering(file, answer), "ideal")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"data.partition": "iid"}, "data.partition has no effect with learning.client"),
        ({"learning.local_steps": 3}, "local_steps has no effect with learning.client"),
        ({"learning.model": "mlp"}, "model has no effect with learning.client"),
        ({"learning.client_options": {"a": [1]}}, "a is a list"),
        ({"scheme": "optimized"}, "learning.client does not give"),
        ({"thresholds.min_acuracy": 0.1}, "did you mean 'min_accuracy'"),
    ],
)
def test_settings_that_do_not_suit_a_client_are_refused(changes, said, file):
    with pytest.raises(testbed.InputError, match=said):
        testbed.run(chosen(file, "Tested", changes), "ideal")


def test_options_need_a_client():
    alone = testbed.load_experiment("biased-ota", {"learning.client_options": {"lr": 1}})
    with pytest.raises(testbed.InputError, match=r"unless learning\.client is set"):
        require_read([(alone, bench())])


def extended(folder):
    settings = folder / "experiment.toml"
    settings.write_text(settings.read_text().replace("rounds = 2", "rounds = 4"))
    return folder


def test_a_resumed_run_has_the_same_model(file, tmp_path):
    arguments = "run", *command(file, "Drawing", "scheme=sparse"), *IN_PROCESS
    whole = cli_json(*arguments, "--rounds", 4, "--out", tmp_path / "whole")
    cli_json(*arguments, "--rounds", 2, "--out", tmp_path / "part")
    file.write_text(CLIENTS + "# Edited")
    assert "the code of learning.client" in cli("resume", extended(tmp_path / "part")).stderr
    file.write_text(CLIENTS)
    assert cli_json("resume", tmp_path / "part")["model_sha256"] == whole["model_sha256"]
    (tmp_path / "part" / "summary.json").unlink()
    assert cli_json("resume", tmp_path / "part")["final_loss"] == whole["final_loss"]


def test_a_client_that_has_lost_its_state_is_not_resumed(file, tmp_path):
    arguments = command(file, "Counting", "rounds=2", "learning.client_options.lax=true")
    cli_json("run", *arguments, "--bench", "ideal", "--out", tmp_path / "run")
    refused = cli("resume", extended(tmp_path / "run"))
    assert refused.returncode == 2 and "kept state that is lost" in refused.stderr
    assert cli_json("resume", tmp_path / "run", "--force")["rounds"] == 4


def test_a_node_started_by_hand_needs_allow_and_withholds_updates(file):
    control = manual("devices-0")
    carrier = bench().model_copy(update={"control": control})
    node = [*COMMAND, "node", "devices-0", "--controller", endpoint(control), "--stay"]
    with running([*node, "--allow", f"{file}:Tested"], stderr=subprocess.DEVNULL):
        with pytest.warns(RuntimeWarning, match="kept its gradients to itself"):
            result = testbed.run(chosen(file, "Tested", {"scheme": "zero-bias"}), carrier)
        with pytest.raises(testbed.InputError, match=f"--allow {file}:Plain"):
            testbed.run(chosen(file, "Plain"), carrier)
    assert result.summary["final_accuracy"] == pytest.approx(1 / 3)


def test_trials_sweeps_and_reports_do_without_losses(file, tmp_path):
    arguments = *command(file, "Plain", "rounds=4", "learning.accuracy_every=3"), "--bench", "ideal"
    run = cli("run", *arguments, "--out", tmp_path / "run")
    assert run.returncode == 0 and "loss unknown" in run.stdout
    assert [bool(line["metrics"]) for line in rounds_of(tmp_path / "run")] == [
        True,
        False,
        True,
        True,
    ]
    trials = cli_json("run", *arguments, "--trials", 2, "--out", tmp_path / "trials")
    assert trials["model_sha256"] == testbed.load_run(tmp_path / "run").summary["model_sha256"]
    vary = "--vary", "scheme=error-free,vanilla", "--workers", 1
    cli_json("sweep", *arguments, *vary, "--out", tmp_path / "sweep")
    folders = (tmp_path / one for one in ("run", "trials", "sweep"))
    assert cli("report", *folders, "--out", tmp_path / "report").returncode == 0


def test_design_refuses_clients_and_the_doctor_takes_them(file, tmp_path):
    (mine := tmp_path / "mine.toml").write_text("learning.client = 'clients.py:Plain'\ndevices = 2")
    refused = cli("design", "prescalers", mine, "--bench", "ideal")
    assert refused.returncode == 2 and "learning.client: this command" in refused.stderr
    assert cli("doctor", "--experiment", mine, "--bench", "sim", *IN_PROCESS).returncode == 0
