"""What a model is given for each kind of input, and when the user is asked."""

import numpy as np
import pytest

import testbed
from testbed.learning.learner import Learner
from testbed.records.first_release import as_it_began

NETS = """
import torch
from torch import nn

class Plain(nn.Embedding):
    def __init__(self): super().__init__(256, 10, sparse=True)
    def forward(self, x): return super().forward(x.flatten(1)[:, -1])
class Casting(Plain):
    def forward(self, x): return super().forward(x.long())
class Hashing(Plain):
    def forward(self, x): return super().forward(x % 256)
class Mixed(Plain):
    def forward(self, x): return super().forward(x.long()) + x[:, :1]
class Recurrent(nn.GRU):
    def __init__(self, input_shape): super().__init__(input_shape[-1], 10, batch_first=True)
    def forward(self, x): return super().forward(x)[0][:, -1]
class Pooling(nn.Sequential):
    def __init__(self): super().__init__(*dense())
    def forward(self, x): return super().forward(x.mean(1))
class Double(nn.Linear):
    def __init__(self): super().__init__(4, 10, dtype=torch.float64)
    def forward(self, x): return super().forward(x.double())
def dense(): return nn.Sequential(nn.Flatten(), nn.LazyLinear(10))
def conv(channels): return nn.Sequential(nn.Conv2d(channels, 2, 3), *dense())
def grey(): return conv(1)
def colour(): return conv(3)
"""


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "nets.py").write_text(NETS)

    def make(model, x, changes=None, y=None, x_test=None):
        y = np.arange(len(x)) % 10 if y is None else y
        x_test = x if x_test is None else x_test
        np.savez(folder / "data.npz", x_train=x, y_train=y, x_test=x_test, y_test=y)
        model = model if model in ("mlp", "cnn") else f"{folder}/nets.py:{model}"
        own = {"data.source": "npz", "data.file": f"{folder}/data.npz", "learning.model": model}
        whole = {"devices": 1, "data.partition": "iid", "data.samples_per_device": len(x)}
        return testbed.load_experiment("biased-ota", own | whole | (changes or {}))

    return make


def drawn(dtype, shape, high=256):
    return np.random.default_rng(0).integers(0, high, (30, *shape)).astype(dtype)


def same(x):
    return x


def floats(x):
    return x.astype(np.float32)


def whole(x):
    return x.astype(np.int64)


def grey(x):
    return floats(x[:, None]) / 255


def colour(x):
    return floats(x.transpose(0, 3, 1, 2)) / 255


@pytest.mark.parametrize(
    ("model", "x", "stated", "expected"),
    [
        ("Plain", drawn("i8", [4]), None, whole),
        ("Plain", drawn("u1", [4, 2]), None, whole),
        ("Plain", drawn(bool, [4], 2), None, whole),
        ("Plain", drawn("f4", [4]), "tokens", whole),
        ("Casting", drawn("u1", [4]), None, whole),
        ("Hashing", drawn("i8", [4], 2**60), None, whole),
        ("Recurrent", drawn("f8", [6, 5]), None, floats),
        ("Recurrent", drawn("u1", [6, 5]), "values", floats),
        ("Double", drawn("f8", [4]) / 7, None, same),
        ("dense", drawn("i8", [4]), None, floats),
        ("dense", drawn("u1", [64]), None, lambda x: floats(x) / 255),
        ("dense", drawn("u1", [8, 8]), None, grey),
        ("grey", drawn("u1", [8, 8]), None, grey),
        ("grey", drawn("f4", [8, 8]), None, lambda x: x[:, None]),
        ("colour", drawn("u1", [8, 8, 3]), None, colour),
        ("colour", drawn("u1", [3, 8, 8]), None, lambda x: floats(x) / 255),
        ("cnn", drawn("u1", [8, 8]), None, grey),
        ("cnn", drawn("u1", [8, 8, 3]), None, colour),
        ("cnn", drawn("u1", [8, 8, 5]), "channels-last", colour),
        ("mlp", drawn(bool, [4], 2), None, floats),
        ("mlp", drawn("u1", [8, 8], 17), "pictures", grey),
    ],
)
def test_a_model_gets_its_inputs_as_it_takes_them(model, x, stated, expected, make):
    task = Learner(make(model, x, stated and {"data.inputs": stated}), on_device=True)
    np.testing.assert_array_equal(task.batch(0)[0].numpy(), expected(x), strict=True)
    vector, _ = task.vector(0, 1, task.initial_model)
    assert vector.dtype == np.float32 and vector.any()


@pytest.mark.parametrize(
    ("model", "x", "reason"),
    [
        ("mlp", drawn("u1", [4], 10), "they end at 9"),
        ("dense", drawn("u1", [6, 5], 2), "they end at 1"),
        ("mlp", drawn("i8", [4], 2**30), "float32 would round"),
        ("Mixed", drawn("u1", [4]), "both whole numbers and fractions"),
        ("Recurrent", drawn("u1", [6, 5]), "does not take them as pictures"),
        ("Pooling", drawn("f4", [6, 5]), r"both as \[1, 6, 5\] and as \[6, 5\]"),
        ("Pooling", drawn("u1", [8, 8, 3]), r"both as \[8, 8, 3\] and as \[3, 8, 8\]"),
    ],
)
def test_where_there_is_doubt_the_user_is_asked(model, x, reason, make):
    choices = "'pictures'.*'channels-last'.*'values'.*'tokens'"
    with pytest.raises(testbed.InputError, match=f"data.inputs: .*{reason}.*{choices}"):
        Learner(make(model, x))


@pytest.mark.parametrize(
    ("model", "x", "stated", "message"),
    [
        ("mlp", drawn("i8", [4]), "tokens", "'mlp' takes no tokens"),
        ("Plain", drawn("f4", [4]) / 7, "tokens", "must be whole numbers"),
        ("Plain", drawn("f4", [4]), None, "if the inputs are not values, set data.inputs"),
        ("cnn", drawn("u1", [8, 8]), "channels-last", "use 'pictures' for grey ones"),
    ],
)
def test_a_wrong_kind_is_named(model, x, stated, message, make):
    with pytest.raises(testbed.InputError, match=message):
        Learner(make(model, x, stated and {"data.inputs": stated})).batch(0)


def test_splits_that_would_be_scaled_differently_are_refused(make):
    with pytest.raises(testbed.InputError, match="test inputs float32, which are scaled"):
        Learner(make("mlp", drawn("u1", [8, 8]), x_test=drawn("f4", [8, 8])))


@pytest.mark.parametrize(("model", "dtype"), [("Plain", "i8"), ("Casting", "u1")])
def test_tokens_are_learnt(model, dtype, make):
    x = drawn(dtype, [4], 10)
    steps = {"rounds": 20, "scheme": "error-free", "learning.optimizer": "adam"}
    given = make(model, x, steps | {"learning.step_size": 0.3}, y=x[:, -1])
    assert testbed.run(given, "ideal").summary["final_accuracy"] == 1


@pytest.mark.parametrize(
    ("model", "x", "expected"),
    [
        ("Casting", drawn("u1", [4], 10), lambda x: floats(x) / 255),
        ("Pooling", drawn("i8", [6, 5], 2**30), lambda x: floats(x[:, None])),
        ("Pooling", drawn("u1", [8, 8, 3]), lambda x: floats(x) / 255),
    ],
)
def test_a_run_from_the_first_release_reads_its_inputs_as_it_began(model, x, expected, make):
    task = Learner(as_it_began(make(model, x), {"format_version": 1}))
    np.testing.assert_array_equal(task.batch(0)[0].numpy(), expected(x), strict=True)
