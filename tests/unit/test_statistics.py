"""Running statistics and other buffers, against plain PyTorch."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import testbed
from testbed.learning.learner import Learner
from testbed.plugins import imports
from tests.support import experiment

NETS = """
import torch
from torch import nn

def mlp(momentum=0.1, gain=1.0, cumulative=False):
    momentum = None if cumulative else momentum
    net = nn.Sequential(
        nn.Flatten(), nn.Linear(784, 16), nn.BatchNorm1d(16, momentum=momentum), nn.ReLU(),
        nn.Linear(16, 10),
    )
    net[1].weight.data *= gain
    return net

def conv(norm):
    layer = getattr(nn, norm)(4, track_running_stats=True)
    return nn.Sequential(nn.Conv2d(1, 4, 7, 7), layer, nn.Flatten(), nn.LazyLinear(10))

class Assorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.utils.parametrizations.spectral_norm(nn.Linear(784, 10))
        self.norm = nn.BatchNorm1d(10)
        self.second, self.tied = nn.Linear(10, 10), nn.Linear(10, 10)
        self.tied.weight = self.second.weight
        self.centre = nn.Parameter(torch.full((10,), 0.1), requires_grad=False)
        self.register_buffer("steps", torch.tensor(0))
        self.register_buffer("view", torch.ones(10).expand(1, -1))

    def forward(self, images):
        hidden = self.first(images.flatten(1))
        if self.training:
            self.steps += 1
            self.centre.data.lerp_(hidden.detach().mean(0), 0.1)
        hidden = self.second(self.norm(hidden - self.centre))
        return self.tied(self.norm(hidden)) * self.view

class Tuned(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, affine = how, "affine" not in how
        norm = nn.BatchNorm1d(16, affine=affine)
        norm.running_mean += 0.3
        norm.running_var *= 0.2
        dropout = nn.Dropout(0.5 if "eval" in how else 0.0)
        self.backbone = nn.Sequential(nn.Flatten(), nn.Linear(784, 16), norm, dropout)
        self.head = nn.Linear(16, 10)
        if "frozen" in how:
            self.backbone.requires_grad_(False)
        if how == "eval when built":
            self.backbone.eval()

    def train(self, mode=True):
        super().train(mode)
        if self.how == "eval in train":
            self.backbone.eval()
        return self

    def forward(self, images):
        if self.how == "eval in forward":
            self.backbone.eval()
        return self.head(self.backbone(images))

def flat():
    net = Tuned("frozen, no affine")
    return nn.Sequential(*net.backbone, net.head)

class Observer(nn.Linear):
    def __init__(self):
        super().__init__(784, 10)
        self.register_buffer("least", torch.tensor(torch.inf))

    def forward(self, images):
        self.least = self.least.minimum(images.min())
        return super().forward(images.flatten(1))

SHARED = mlp()
def shared(): return SHARED
"""


@pytest.fixture(scope="module")
def nets(tmp_path_factory):
    path = tmp_path_factory.mktemp("nets") / "nets.py"
    path.write_text(NETS)
    return path


def chosen(nets, name, options, *settings):
    plain = "data.partition=iid", "data.samples_per_device=40", "learning.gradient_bound=1e6"
    given = experiment(f"learning.model={nets}:{name}", *plain, *settings)
    return testbed.load_experiment(given, {"learning.model_options": options})


def as_module(task, model):
    learning = task.experiment.learning
    module = imports.load(learning.model)(**learning.model_options)
    module.load_state_dict({k: torch.tensor(v) for k, v in task.named_parameters(model).items()})
    return module


def trained(task, rounds):
    model, optimizer = task.initial_model, task.server_optimizer()
    for index in range(1, rounds + 1):
        vectors = [task.vector(m, index, model)[0] for m in range(task.experiment.devices)]
        model = optimizer.step(model, np.mean(vectors, axis=0))
    return model


def descend(module, optimizer, batch, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(batch[0]), batch[1]).backward()
        optimizer.step()


def assert_holds(task, model, module, tolerance=2e-5):
    found = task.named_parameters(model)
    assert found.keys() == module.state_dict().keys()
    for name, value in module.state_dict().items():
        np.testing.assert_allclose(found[name], value, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("name", "options", "steps"),
    [
        ("mlp", {}, 1),
        ("mlp", {}, 3),
        ("mlp", {"cumulative": True}, 2),
        ("conv", {"norm": "BatchNorm2d"}, 1),
        ("conv", {"norm": "InstanceNorm2d"}, 2),
        ("Assorted", {}, 1),
    ],
)
def test_one_device_trains_as_pytorch_does(name, options, steps, nets):
    local = f"learning.local_steps={steps}", f"learning.step_size={0.05 * steps}"
    task = Learner(chosen(nets, name, options, "devices=1", *local))
    module = as_module(task, task.initial_model)
    descend(module, torch.optim.SGD(module.parameters(), 0.05, weight_decay=0.01), task.batch(0), 6)
    assert_holds(task, trained(task, 6 // steps), module)


def test_adam_and_the_penalty_leave_statistics_alone(nets):
    settings = "learning.optimizer=adam", "learning.step_size=0.01", "learning.regularization=1"
    task = Learner(chosen(nets, "mlp", {}, "devices=1", *settings))
    module = as_module(task, task.initial_model)
    descend(module, torch.optim.Adam(module.parameters(), 0.01, weight_decay=1), task.batch(0), 4)
    assert_holds(task, trained(task, 4), module, 1e-3)


@pytest.mark.parametrize("partition", ["iid", "shards", "one-label"])
def test_statistics_are_those_of_all_devices_together(partition, nets):
    settings = f"data.partition={partition}", "learning.step_size=1e-12"
    task = Learner(chosen(nets, "mlp", {"gain": 5}, *settings))
    module = as_module(task, task.initial_model)
    for _ in range(12):
        module(torch.cat([task.batch(device)[0] for device in range(10)]))
    assert_holds(task, trained(task, 12), module, 1e-3)


@pytest.mark.parametrize(
    "how",
    ["frozen", "frozen, no affine", "flat", "eval when built", "eval in train", "eval in forward"],
)
def test_a_frozen_backbone_keeps_its_statistics_and_they_cost_nothing(how, nets):
    named = ("flat", {}) if how == "flat" else ("Tuned", {"how": how})
    task = Learner(chosen(nets, *named, "devices=1"))
    module = as_module(task, task.initial_model).eval()
    trainable = [value for value in module.parameters() if value.requires_grad]
    assert len(task.initial_model) == sum(value.numel() for value in trainable)
    descend(module, torch.optim.SGD(trainable, 0.05, weight_decay=0.01), task.batch(0), 3)
    assert_holds(task, trained(task, 3), module)


def test_one_label_each_learns_through_noise_and_the_model_loads_into_its_class(nets, tmp_path):
    changes = {"learning.model": f"{nets}:mlp", "rounds": 50, "learning.accuracy_every": 50}
    given = testbed.load_experiment("biased-ota", changes)
    summary = testbed.run(given, "ideal", out=tmp_path).summary
    assert summary["aggregation_nmse_db"] > 0 and summary["final_accuracy"] > 0.6
    module = imports.load(f"{nets}:mlp")().eval()
    values = sum(value.numel() for value in module.parameters()) + 2 * 16 + 2
    assert summary["airtime_s"] == pytest.approx(50 * values / 1e6)
    module.load_state_dict(load_file(tmp_path / "model.safetensors"))
    task = Learner(given)
    images, labels = task.batch(None)
    assert (module(images).argmax(1) == labels).sum().item() / 2000 == summary["final_accuracy"]
    assert module[2].num_batches_tracked == 50


def test_statistics_survive_a_sum_whose_error_is_above_0_db(nets):
    changes = {"learning.model": f"{nets}:mlp", "learning.model_options": {"gain": 3}}
    changes |= {"rounds": 70, "learning.accuracy_every": 70, "learning.step_size": 1e-9}
    given = testbed.load_experiment("biased-ota", changes)
    result, task = testbed.run(given, "ideal"), Learner(given)
    images = torch.cat([task.batch(device)[0] for device in range(10)])
    hidden = as_module(task, task.initial_model)[:2](images).detach()
    assert result.summary["aggregation_nmse_db"] > 0
    np.testing.assert_allclose(result.model["2.running_var"], hidden.var(0), rtol=0.25)
    assert np.mean(result.model["2.running_var"] / hidden.var(0).numpy()) == pytest.approx(1, 0.1)
    np.testing.assert_allclose(result.model["2.running_mean"], hidden.mean(0), atol=0.15)


@pytest.mark.parametrize("momentum", [0.1, 1.0])
def test_no_noise_makes_a_variance_negative(momentum, nets):
    task = Learner(chosen(nets, "mlp", {"momentum": momentum}))
    model, optimizer = task.initial_model, task.server_optimizer()
    for noise in np.random.default_rng(0).standard_cauchy((100, len(model))):
        model = optimizer.step(model, noise.astype(np.float32))
        assert task.named_parameters(model)["2.running_var"].min() > 0
    assert np.isfinite(model).all()


def test_far_statistics_neither_swamp_the_gradient_nor_break_the_bound(nets):
    still = "learning.step_size=1e-12", "learning.regularization=0", "devices=2"
    task = Learner(chosen(nets, "mlp", {"gain": 1000}, *still))
    vector, _ = task.vector(0, 1, task.initial_model)
    assert 0 < np.linalg.norm(vector[-34:]) < 0.6 * np.linalg.norm(vector[:-34])
    module = as_module(task, trained(task, 80))
    hidden = module[:2](torch.cat([task.batch(0)[0], task.batch(1)[0]])).detach()
    np.testing.assert_allclose(module[2].running_var, hidden.var(0), rtol=0.05)
    tight = Learner(chosen(nets, "mlp", {"gain": 1000}, "learning.gradient_bound=0.01"))
    assert np.linalg.norm(tight.vector(0, 1, tight.initial_model)[0]) == pytest.approx(0.01, 1e-5)


def test_a_checkpoint_without_statistics_gets_those_of_the_data(nets):
    task = Learner(chosen(nets, "mlp", {}, "learning.optimizer=adam", "learning.step_size=0.01"))
    model = trained(task, 5)
    assert task.adopted(model) is model
    stored = model[:-34]
    module = as_module(task, task.adopted(stored))
    untracked = copy.deepcopy(module).train()
    images, labels = task.batch(None)
    reported = (untracked(images).argmax(1) == labels).float().mean().item()
    assert task.test(task.adopted(stored))["accuracy"] == pytest.approx(reported, abs=0.02)
    np.testing.assert_allclose(module[2].running_var, module[:2](images).detach().var(0), rtol=0.3)
    moments = {key: np.zeros_like(stored) for key in ("mean", "square")}
    task.server_optimizer().restore(moments | {"steps": np.array([5])})
    with pytest.raises(testbed.InputError, match="another model"):
        task.adopted(model[:-1])


def test_a_buffer_that_no_sum_can_carry_is_named(nets):
    task = Learner(chosen(nets, "Observer", {}))
    with pytest.raises(testbed.InputError, match=r"buffer 'least'.*persistent=False"):
        task.vector(0, 1, task.initial_model)


def test_a_module_that_its_file_gives_out_again_is_left_as_it_was(nets):
    first = Learner(chosen(nets, "shared", {}, "devices=2"))
    first.test(trained(first, 2))["accuracy"]
    np.testing.assert_array_equal(Learner(first.experiment).initial_model, first.initial_model)


def test_the_manuals_model_is_loaded_as_it_says(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "learning.md").read_text()
    for name, text in re.findall(r"as `(net\.\w+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    given, names = testbed.load_experiment("net.toml", {"rounds": 4}), {}
    summary = testbed.run(given, "ideal", out="net-run").summary
    exec(re.search(r"```python\n(from safetensors.*?)```", page, re.DOTALL)[1], names)
    images, labels = Learner(given).batch(None)
    right = (names["net"](images).argmax(1) == labels).sum().item()
    assert right / len(labels) == summary["final_accuracy"]
