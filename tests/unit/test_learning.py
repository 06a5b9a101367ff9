import random

import numpy as np
import pytest
import torch

import testbed
from testbed.core.config.learning import Learning
from testbed.core.errors import InputError
from testbed.learning import models
from testbed.learning.batches import VALUES_AT_ONCE
from testbed.learning.learner import Learner
from testbed.learning.optimizer import ServerOptimizer
from testbed.learning.plain_softmax import design_matrices
from tests.support import experiment

OWN = """
import random
import numpy as np
import torch
from torch import nn

OFFSET = np.random.rand()

class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(784, 16).requires_grad_(False)
        self.head = nn.Sequential(nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 10))
        self.unused = nn.Parameter(torch.ones(3))
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, images):
        self.calls = self.calls + 1
        images.mul_(OFFSET + random.random() + np.random.rand())
        return self.head(self.frozen(images.flatten(1))) * self.calls

def huge():
    return nn.Sequential(*(nn.Linear(4000, 4000) for _ in range(10_000)))

def lazy():
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(10**6), nn.Linear(1, 10))

def narrow():
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 3))

def flat():
    return nn.Linear(784, 10)

instance = flat()
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return f"learning.model={tmp_path}/own.py"


def test_the_gradient_is_that_of_softmax_regression():
    task = Learner(experiment("data.partition=iid"))
    model = np.random.default_rng(0).normal(0, 0.01, 7850).astype(np.float32)
    images = task.dataset.train.images[task.shares[2]].reshape(10, -1) / 255
    wanted = np.eye(10)[task.dataset.train.labels[task.shares[2]]]
    odds = np.exp(images @ model[:7840].reshape(10, 784).T + model[7840:])
    chances = odds / odds.sum(axis=1, keepdims=True)
    misses = (chances - wanted) / 10
    gradient, loss = task.vector(2, 1, model)
    expected = np.r_[(misses.T @ images).ravel(), misses.sum(axis=0)] + 0.01 * model
    np.testing.assert_allclose(gradient, expected, atol=1e-6)
    entropy = -np.sum(wanted * np.log(chances)) / 10
    assert loss == pytest.approx(entropy + 0.005 * model @ model, rel=1e-5)


def test_clipping_keeps_the_direction():
    zero = np.zeros(7850, np.float32)
    whole, _ = Learner(experiment()).vector(0, 1, zero)
    clipped, _ = Learner(experiment("learning.gradient_bound=0.5")).vector(0, 1, zero)
    np.testing.assert_allclose(clipped, whole * 0.5 / np.linalg.norm(whole), atol=1e-7)


@pytest.mark.parametrize(("name", "size"), [("mlp", 79_510), ("cnn", 11_274)])
def test_a_built_in_network_learns(name, size):
    data = "data.partition=iid", "data.samples_per_device=300", "learning.batch_size=64"
    steps = "learning.optimizer=adam", "learning.step_size=0.01", "learning.regularization=0"
    task = Learner(experiment(f"learning.model={name}", *data, *steps))
    model, optimizer = task.initial_model, ServerOptimizer(task.experiment.learning, size)
    for index in range(60):
        model = optimizer.step(model, task.vector(index % 10, index, model)[0])
    assert task.test(task.initial_model)["accuracy"] < 0.2 < 0.8 < task.test(model)["accuracy"]


def test_local_steps_send_the_move_of_plain_descent():
    settings = "data.partition=iid", "learning.local_step_size=0.02"
    single, model = Learner(experiment(*settings)), np.zeros(7850, np.float32)
    sent, loss = Learner(experiment(*settings, "learning.local_steps=4")).vector(1, 1, model)
    assert loss == single.vector(1, 1, model)[1] and not model.any()
    for _ in range(4):
        model = model - 0.02 * single.vector(1, 1, model)[0]
    np.testing.assert_allclose(-4 * 0.02 * sent, model, atol=1e-7)


def test_a_batch_too_large_for_one_pass_gives_the_same_gradient():
    wide = "learning.model=mlp", "learning.widths=[1, 16384]", "data.partition=iid", "devices=1"
    task = Learner(experiment(*wide, "data.samples_per_device=2100", "learning.regularization=0"))
    model, (images, labels) = task.initial_model, task.batch(0)
    assert len(labels) * 2 * 16384 > VALUES_AT_ONCE
    module = models.build(task.experiment.learning, (1, 28, 28), 10)
    torch.nn.utils.vector_to_parameters(torch.tensor(model), module.parameters())
    loss = torch.nn.functional.cross_entropy(module(images), labels)
    loss.backward()
    expected = torch.cat([value.grad.ravel() for value in module.parameters()])
    gradient, reported = task.vector(0, 1, model)
    np.testing.assert_allclose(gradient, expected, atol=1e-5)
    assert reported == pytest.approx(loss.item(), rel=1e-5)


def test_local_steps_are_fedavg_with_each_device_weighted_alike():
    sizes = "devices=2", "data.partition=iid", "data.sample_counts=[10, 90]"
    task, reached = Learner(experiment(*sizes)), []
    for device in range(2):
        model = task.initial_model
        for _ in range(4):
            model = model - 0.02 * task.vector(device, 1, model)[0]
        reached.append(model)
    steps = "learning.local_steps=4", "learning.local_step_size=0.02", "learning.step_size=0.08"
    run = testbed.run(experiment(*sizes, *steps, "scheme=error-free", "rounds=1"), "ideal")
    found = np.r_[run.model["1.weight"].ravel(), run.model["1.bias"]]
    np.testing.assert_allclose(found, np.mean(reached, axis=0), atol=1e-7)


def test_the_closed_forms_refuse_what_they_cannot_hold():
    sizes = "devices=100", "data.partition=iid", f"data.sample_counts={[2519] + [1] * 99}"
    with pytest.raises(InputError, match=r"200,008,600 values .* the limit is 200,000,000"):
        design_matrices(Learner(experiment(*sizes)))


def test_minibatches_cover_a_device_and_change_with_the_round():
    zero, still = np.zeros(7850, np.float32), "learning.local_step_size=1e-12"
    epoch = Learner(experiment("learning.batch_size=2", "learning.local_steps=5", still))
    whole = Learner(experiment()).vector(0, 1, zero)[0]
    np.testing.assert_allclose(epoch.vector(0, 1, zero)[0], whole, atol=1e-6)
    task = Learner(experiment("learning.batch_size=2"))
    assert not np.allclose(task.vector(0, 1, zero)[0], task.vector(0, 2, zero)[0])


def test_a_vector_does_not_depend_on_what_came_before(own):
    chosen = experiment(
        f"{own}:Stateful",
        "learning.local_steps=2",
        "data.sample_counts=[5, 9]",
        "devices=2",
        "learning.batch_size=6",
    )
    used, fresh = Learner(chosen), Learner(chosen, on_device=True)
    model = used.initial_model
    parameters, statistics = 3 + 2 * 16 + 170, 2 * 16 + 1 + 2
    assert len(model) == parameters + statistics
    accuracy = used.test(model)["accuracy"]
    for device in (0, 1):
        used.vector(device, 1, 2 * model)
    torch.rand(1), random.random(), np.random.rand()  # noqa: NPY002
    for device in (1, 0):
        np.testing.assert_array_equal(
            used.vector(device, 7, model)[0], fresh.vector(device, 7, model)[0]
        )
    assert used.test(model)["accuracy"] == accuracy


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("huge", "the limit is 20,000,000"),
        ("lazy", "at least 784,000,000 parameters"),
        ("narrow", r"must return logits \[2, 10\]"),
        ("flat", r"a float32 batch of shape \[2, 1, 28, 28\] failed"),
        ("instance", "must be a subclass"),
    ],
)
def test_an_unfit_model_is_refused(name, message, own):
    with pytest.raises(InputError, match=message):
        Learner(experiment(f"{own}:{name}"))


def test_too_many_values_a_round_are_refused():
    settings = "devices=300", "learning.model=mlp", "learning.widths=[1000]"
    with pytest.raises(InputError, match="values a round"):
        Learner(experiment(*settings))


@pytest.mark.parametrize(
    ("name", "reference", "options"),
    [
        ("sgd", torch.optim.SGD, {}),
        ("momentum", torch.optim.SGD, {"momentum": 0.9}),
        ("adam", torch.optim.Adam, {}),
    ],
)
def test_the_server_optimizer_is_torchs_and_survives_restoring(name, reference, options):
    learning = Learning(optimizer=name)
    model = resumed = np.ones(6, np.float32)
    expected = torch.ones(6)
    ours, theirs = ServerOptimizer(learning, 6), reference([expected], lr=0.05, **options)
    for estimate in np.random.default_rng(0).standard_normal((20, 6), np.float32):
        copy = ServerOptimizer(learning, 6)
        copy.restore(ours.state())
        model, resumed = ours.step(model, estimate), copy.step(resumed, estimate)
        expected.grad = torch.tensor(estimate)
        theirs.step()
    np.testing.assert_allclose(model, expected, atol=1e-6)
    assert resumed.tobytes() == model.tobytes() and model.dtype == np.float32
    with pytest.raises(InputError, match="stored state"):
        ours.restore({"velocity": np.zeros(7, np.float32)})
