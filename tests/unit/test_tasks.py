"""Regression and users' tasks, against NumPy and against plain PyTorch."""

import re
import textwrap

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

import testbed
from testbed import InputError
from testbed.learning.learner import Learner
from tests.support import EXAMPLES

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(60, 3)), RNG.normal(size=(1200, 3))
SLOPES = RNG.normal(size=(3, 4))


@pytest.fixture
def learner(tmp_path):
    """Of a regression with one device. ``code`` may define ``Mine``, a task, and ``Net``."""

    def make(y=lambda x: x @ SLOPES[:, 0], code="", x=lambda x: x, y_test=None, **learning):
        arrays = {"x_train": x(X), "x_test": x(X_TEST), "y_train": y(X)}
        np.savez(tmp_path / "d.npz", **arrays, y_test=(y_test or y)(X_TEST))
        (tmp_path / "mine.py").write_text(
            "import torch\nfrom torch import nn\nfrom testbed import *\n" + textwrap.dedent(code)
        )
        learning = {"task": "regression", "regularization": 0.0} | learning
        for name, key in (("Mine", "task"), ("Net", "model")):
            if re.search(rf"\b{name}\b", code):
                learning[key] = f"{tmp_path}/mine.py:{name}"
        data = {"source": "npz", "file": str(tmp_path / "d.npz")}
        changes = {"devices": 1, "data": data, "learning": learning}
        return Learner(testbed.load_experiment(testbed.Experiment(**changes)))

    return make


@pytest.mark.parametrize("shape", [(), (1,), (4,), (2, 2), (1, 4)])
def test_a_linear_regression_has_the_gradient_and_the_errors_of_least_squares(learner, shape):
    width = int(np.prod(shape))

    def y(x):
        return (np.sin(x @ SLOPES[:, :width]) + 1e3).reshape(len(x), *shape)

    made, model = learner(y), RNG.normal(size=4 * width).astype(np.float32)
    model[-width:] += 1e3

    def errors(x):
        return x @ model[:-width].reshape(width, 3).T + model[-width:] - y(x).reshape(-1, width)

    vector, loss = made.vector(0, 1, model)
    wanted = 2 * np.append(errors(X).T @ X, errors(X).sum(axis=0)) / errors(X).size
    assert vector == pytest.approx(wanted, abs=2e-4)
    assert loss == pytest.approx(np.mean(errors(X) ** 2), rel=1e-4)
    mse = np.mean(errors(X_TEST) ** 2)
    r2 = 1 - mse / y(X_TEST).var(axis=0).mean()
    assert made.test(model) == pytest.approx({"rmse": mse**0.5, "r2": r2, "test_loss": mse}, 1e-4)


@pytest.mark.parametrize("tail", ["nn.Identity()", "nn.Flatten(0)"])
@pytest.mark.parametrize("column", [0, slice(0, 1)])
def test_a_column_and_a_row_of_outputs_never_broadcast(learner, tail, column):
    code = f"""
        class Mine:
            targets = "values"
            def loss(self, outputs, targets): return (outputs - targets).abs().mean()
            def metrics(self, tested):
                return {{"worst": max((a - b).abs().max() for a, b in tested)}}
        def Net(): return nn.Sequential(nn.Linear(3, 1), {tail})
    """
    made = learner(lambda x: x @ SLOPES[:, column], code)
    exact = np.append(SLOPES[:, 0], 0).astype(np.float32)
    assert made.vector(0, 1, exact)[1] < 1e-6 and made.test(exact)["worst"] < 1e-5


def test_one_input_and_whole_targets_need_no_conversion(learner):
    made = learner(lambda x: np.rint(9 * x[:, 0]).astype(np.int8), x=lambda x: x[:, 0])
    assert made.test(np.array([9, 0], np.float32))["test_loss"] == pytest.approx(1 / 12, rel=0.1)


def test_targets_that_never_vary_have_no_r2(learner):
    made = learner(lambda x: np.ones(len(x)))
    assert made.test(made.initial_model) == {"rmse": 1.0, "r2": None, "test_loss": 1.0}


def test_the_test_loss_of_a_classifier_is_its_cross_entropy_without_the_penalty():
    made = Learner(testbed.load_experiment("biased-ota"))
    model, test = RNG.normal(size=7850).astype(np.float32) / 10, made.dataset.test
    logs = log_softmax(
        test.images.reshape(-1, 784) / 255 @ model[:-10].reshape(10, -1).T + model[-10:], 1
    )
    wanted = -logs[np.arange(len(logs)), test.labels].mean()
    assert made.test(model)["test_loss"] == pytest.approx(wanted, rel=1e-5)


def test_own_training_by_plain_steps_gives_the_vector_of_the_built_in_steps(learner):
    code = """
        class Mine(Regression):
            def train(self, local):
                optimizer = torch.optim.SGD(local.model.parameters(), local.step_size)
                for batch in local.batches():
                    optimizer.zero_grad()
                    local.loss(batch).backward()
                    optimizer.step()
    """
    settings = {"model": "mlp", "batch_size": 16, "local_steps": 5, "regularization": 0.1}
    ours, own = learner(**settings), learner(code=code, **settings)
    (wanted, wanted_loss), (found, loss) = (
        one.vector(0, 3, ours.initial_model) for one in (ours, own)
    )
    assert found == pytest.approx(wanted, abs=1e-5) and loss == pytest.approx(wanted_loss)


def test_an_epoch_has_each_sample_once_and_the_next_has_another_order(learner):
    code = """
        class Mine(Regression):
            def train(self, local):
                self.seen = [[x[:, 0] for x, _ in local.epoch()] for _ in range(2)]
                self.who = local.device, local.round
    """
    made = learner(code=code, batch_size=25)
    made.vector(0, 7, made.initial_model)
    first, second = made.task._task.seen
    assert list(map(len, first)) == [25, 25, 10] and made.task._task.who == (0, 7)
    assert np.sort(torch.cat(second)) == pytest.approx(np.sort(X[:, 0]))
    assert not torch.equal(first[0], second[0])


@pytest.mark.parametrize(("size", "sizes"), [(59, [60]), (1, [1] * 60), (0, [60]), (30, [30, 30])])
def test_an_epoch_ends_in_no_lone_sample(learner, size, sizes):
    code = "class Mine(Regression):\n def train(self, local): self.log = list(local.epoch())"
    made = learner(code=code, batch_size=size)
    made.vector(0, 1, made.initial_model)
    assert [len(x) for x, _ in made.task._task.log] == sizes


@pytest.mark.parametrize("momentum", [0.1, None])
def test_a_batch_norm_settles_alike_however_many_steps_own_training_takes(learner, momentum):
    code = f"""
        def Net(): return nn.Sequential(nn.BatchNorm1d(3, momentum={momentum}), nn.Linear(3, 1))
        class Mine(Regression):
            def __init__(self, steps): self.steps = steps
            def train(self, local):
                for _ in range(self.steps):
                    local.loss(next(local.batches()))
    """
    found = []
    for steps in (1, 40):
        made = learner(code=code, x=lambda x: 2 * x + 1, task_options={"steps": steps})
        model, optimizer = made.initial_model, made.server_optimizer()
        for index in range(1, 6):
            model = optimizer.step(model, made.vector(0, index, model)[0])
        found.append(model[-8:-2])
    assert found[1] == pytest.approx(found[0], rel=1e-3) and found[0][:3].min() > 0.2


def test_a_layer_that_training_freezes_is_free_again_for_the_next(learner):
    code = """
        class Mine(Regression):
            def train(self, local):
                if local.round == 3:
                    local.model[1].weight.requires_grad_(False)
                local.loss(next(local.batches())).backward()
                torch.optim.SGD(local.model.parameters(), local.step_size).step()
    """
    made = learner(code=code)
    frozen, free = (made.vector(0, index, made.initial_model)[0] for index in (3, 5))
    assert not frozen[:3].any() and free.all()


def test_a_task_may_be_a_torch_module_and_may_keep_a_log(learner):
    code = """
        class Mine(nn.Module):
            targets, calls = "values", 0
            def metrics(self, tested): return {}
            def loss(self, outputs, targets):
                self.calls += 1
                return (outputs - targets).square().mean()
    """
    made, ours = learner(code=code), learner()
    for index in (1, 2):
        assert made.vector(0, index, made.initial_model)[0] == pytest.approx(
            ours.vector(0, index, made.initial_model)[0]
        )


def test_a_task_whose_state_changes_its_answers_is_stopped(learner):
    code = """
        class Mine(Regression):
            optimizer = None
            def train(self, local):
                self.optimizer = self.optimizer or torch.optim.Adam(local.model.parameters())
                (local.round**3 * local.loss(next(local.batches()))).backward()
                self.optimizer.step()
    """
    made = learner(code=code)
    made.vector(0, 1, made.initial_model)
    with pytest.raises(InputError, match="keeps state on itself"):
        made.vector(0, 2, made.initial_model)


def test_own_training_is_averaged_unless_a_step_is_given_and_ends_with_the_last_round(learner):
    code = """
        class Mine(Regression):
            def train(self, local):
                local.model[1].bias.data += [None, 1.0, 2.0][local.round]
    """
    chosen = learner(code=code, local_steps=3, local_step_size=0.007).experiment
    chosen = testbed.load_experiment(chosen, {"rounds": 2, "scheme": "error-free"})
    assert testbed.run(chosen, "ideal").model["1.bias"] == pytest.approx(3)
    halved = testbed.load_experiment(chosen, {"learning.step_size": 0.0105})
    assert testbed.run(halved, "ideal").model["1.bias"] == pytest.approx(1.5)


def test_a_run_says_so_if_training_moves_nothing(learner):
    chosen = learner(code="class Mine(Regression):\n def train(self, local): pass").experiment
    with pytest.warns(RuntimeWarning, match="every device's vector was zero"):
        testbed.run(testbed.load_experiment(chosen, {"rounds": 1}), "ideal")


def test_the_proximal_example_ends_where_its_pull_balances_the_gradient():
    changes = {"learning.task": f"{EXAMPLES / 'proximal.py'}:Proximal", "data.partition": "iid"}
    changes |= {"learning.task_options": {"pull": 5.0, "epochs": 60}}
    own = Learner(testbed.load_experiment("biased-ota", changes))
    plain = Learner(testbed.load_experiment("biased-ota", {"data.partition": "iid"}))
    local = -0.05 * own.vector(0, 1, own.initial_model)[0]
    assert plain.vector(0, 1, local)[0] == pytest.approx(-5 * local, abs=1e-5)


def test_metrics_may_pass_over_the_test_split_any_number_of_times(learner):
    code = """
        class Mine(Regression):
            def __init__(self, passes): self.passes = passes
            def metrics(self, tested):
                next(iter(tested))
                return {"loss": sum(len(y) for _ in range(self.passes) for _, y in tested)}
    """
    for passes in (0, 2):
        made = learner(code=code, task_options={"passes": passes})
        wanted = {"own_loss": 1200 * passes, "test_loss": np.mean((X_TEST @ SLOPES[:, 0]) ** 2)}
        assert made.test(made.initial_model) == pytest.approx(wanted, rel=1e-5)


def test_a_model_may_return_several_tensors_and_a_task_may_change_its_targets(learner):
    code = """
        class Net(nn.Linear):
            def __init__(self): super().__init__(3, 2)
            def forward(self, x): return super().forward(x).unbind(1)
        class Mine:
            targets = "values"
            def loss(self, outputs, targets):
                mean, log = outputs
                return nn.functional.gaussian_nll_loss(mean, targets.mul_(2), log.exp())
            def metrics(self, tested): return {}
    """
    made, zero = learner(code=code), np.zeros(8, np.float32)
    losses = [made.vector(0, 1, zero)[1] for _ in range(2)]
    assert losses == pytest.approx([2 * np.mean((X @ SLOPES[:, 0]) ** 2)] * 2, rel=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("targets = 'labels'", "its targets are 'labels'; set them to 'classes'"),
        ("targets = 'tokens'", "some targets are fractions"),
        ("def __init__(self, needed): pass", "learning.task_options failed.*needed"),
        (
            "def loss(self, a, b): return (a - b) ** 2",
            r"its loss is \[60\]; return a tensor of one",
        ),
        ("def loss(self, a, b): return 1.0", "its loss is float"),
        ("def loss(self, a, b): return (a - b).mean().detach()", "its loss has no gradient"),
        ("def loss(self, a, b): return 1 / 0", r"task: its loss failed at .*mine.py:5: ZeroDiv"),
        ("def metrics(self, tested): return 0.5", "return a dict of numbers by name"),
        ("def metrics(self, tested): return {'a': torch.ones(2)}", "'a' is tensor.*one number"),
        ("def metrics(self, tested): return {'a': '1'}", "'a' is '1'; return one number"),
        ("def train(self, local): local.model[1] = nn.Linear(3, 1)", "replaces, adds or removes"),
        ("def train(self, local): return local.model", "change local.model in place"),
        ("def train(self, local): local.modle", r"its training failed at .*mine.py:5: Attr"),
    ],
)
def test_a_tasks_mistake_is_named(learner, body, message):
    with pytest.raises(InputError, match=message):
        made = learner(code=f"class Mine(Regression):\n    {body}")
        made.vector(0, 1, made.initial_model)
        made.test(made.initial_model)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"code": "class Mine: pass"}, "Mine has no targets or loss or metrics"),
        ({"code": "Mine = Regression()"}, "must be a class, or a function"),
        ({"code": "def Net(): return nn.Linear(3, 2)"}, r"returns \[60, 2\] for targets \[60\]"),
        ({"y": lambda x: x[:, 0] * 1j}, "targets are complex; give their parts"),
        ({"y": lambda x: np.where(x[:, 0] > 0, np.nan, 1)}, "some targets are NaN"),
        ({"y": lambda x: x[1:, 0]}, r"targets are float64 \[1199\]; .* each of the 1,200"),
        ({"y": lambda x: x[:, 0].astype(str)}, "give real numbers"),
        ({"y_test": lambda x: x}, r"training targets are \[\] but test targets \[3\]"),
        ({"task": "classification"}, "fractions.*or set learning.task = 'regression'"),
        ({"task": "regresion"}, "learning.task: 'regresion' is unknown; did you mean 'regression'"),
    ],
)
def test_data_or_code_that_do_not_suit_the_task_are_named(learner, given, message):
    with pytest.raises(InputError, match=message):
        made = learner(**given)
        made.vector(0, 1, made.initial_model)


def test_a_regression_inherits_nothing_that_suits_only_the_built_in_task():
    chosen = testbed.load_experiment("biased-ota", {"learning.task": "Regression"})
    found = chosen.data.partition, chosen.learning.model, chosen.learning.gradient_bound
    assert found == ("iid", "linear", None)
    with pytest.raises(InputError, match="'shards' deals the samples by their class"):
        Learner(testbed.load_experiment(chosen, {"data.partition": "shards"}))
