"""The manual's Flower client, in each of its forms, against Flower's own FedAvg."""

import os

import numpy as np
import pytest

import testbed
from testbed.learning.trainee import open_trainee
from testbed.plugins import imports
from tests.flower_deployment import flower_fedavg
from tests.support import EXAMPLES, experiment, in_process

FILE = EXAMPLES / "flower" / "client.py"
DEVICES, ROUNDS = 4, 5
APPS = """
from flwr.app import ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
import numpy as np

def first():
    return {"w": np.zeros(2)}

class Stepper(NumPyClient):
    def __init__(self, context):
        self.context = context

    def get_parameters(self, config):
        return list(first().values())

    def fit(self, parameters, config):
        return [parameters[0] + step(self.context)], 1, {}

def step(context):
    seen = context.state.setdefault("seen", ConfigRecord({"rounds": 0}))
    seen["rounds"] += 1
    share = (1 + context.node_config["partition-id"]) / context.node_config["num-partitions"]
    return np.array([seen["rounds"], share * context.run_config["local.rate"]])

def doubling(message, context, call_next):
    context.run_config["local.rate"] = 8
    return call_next(message, context)

legacy = ClientApp(lambda context: Stepper(context).to_client())
modded = ClientApp(lambda context: Stepper(context).to_client(), mods=[doubling])
messages, failing, uncounted = ClientApp(), ClientApp(), ClientApp()

@messages.train()
def train(message, context):
    arrays = ArrayRecord([message.content["arrays"]["w"].numpy() + step(context)])
    metrics = MetricRecord({"num-examples": 1, "history": [1.0, 2.0]})
    return Message(RecordDict({"a": arrays, "m": metrics}), reply_to=message)

failing.train()(lambda message, _: Message(Error(1, "no disk"), reply_to=message))
uncounted.train()(lambda message, _: Message(message.content, reply_to=message))
"""


def example(*settings):
    return experiment(*settings, base=str(FILE.with_name("experiment.toml")))


def short(*settings):
    return example("scheme=error-free", f"devices={DEVICES}", f"rounds={ROUNDS}", *settings)


def app(folder, name, *settings):
    (file := folder / "apps.py").write_text(APPS)
    common = "scheme=error-free", "devices=2", "rounds=3", "learning.client_options.local.rate=4"
    settings = [setting.replace("FILE", str(file)) for setting in settings]
    return testbed.run(experiment(f"learning.client={file}:{name}", *common, *settings), "ideal")


@pytest.fixture(scope="module")
def flowers(tmp_path_factory):
    trainee, folder = open_trainee(short()), tmp_path_factory.mktemp("flower")
    first = trainee.named_parameters(trainee.initial_model).values()
    return flower_fedavg(folder, f"{FILE}:Client", DEVICES, ROUNDS, first, {"lr": 0.05})


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Client", []), ("app", []), ("message_app", [f"learning.model={FILE}:Net"])],
)
def test_error_free_is_flowers_fedavg(name, settings, flowers):
    result = testbed.run(short(f"learning.client={FILE}:{name}", *settings), in_process())
    names = list(imports.load(f"{FILE}:Net")().state_dict()) if settings else sorted(result.model)
    for key, theirs in zip(names, flowers.model, strict=True):
        if theirs.dtype.kind == "f":  # Flower casts an integer array's weights to integers.
            np.testing.assert_allclose(result.model[key], theirs, atol=1e-5, rtol=0)
    np.testing.assert_allclose(result.rounds["test_loss"], flowers.losses, atol=1e-5)
    np.testing.assert_allclose(result.rounds["accuracy"], flowers.accuracies, atol=1e-5)


@pytest.mark.parametrize(
    ("on", "settings"),
    [
        ("sim", []),
        ("ideal", ["scheme=cotaf", f"learning.client={FILE}:app"]),
        ("ideal", [f"learning.client={FILE}:message_app", f"learning.model={FILE}:Net"]),
    ],
)
def test_it_learns_over_the_air(on, settings, monkeypatch):
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "1")
    summary = testbed.run(example("rounds=10", *settings), in_process(on)).summary
    assert summary["final_accuracy"] > 0.9 and summary["airtime_s"] > 0
    assert os.environ["FLWR_TELEMETRY_ENABLED"] == "0"


@pytest.mark.parametrize(
    ("name", "settings", "rate"),
    [("legacy", [], 4), ("modded", [], 8), ("messages", ["learning.model=FILE:first"], 4)],
)
def test_an_app_has_its_configs_its_mods_and_its_state(name, settings, rate, tmp_path):
    result = app(tmp_path, name, *settings)
    np.testing.assert_allclose(*result.model.values(), [1 + 2 + 3, 3 * 0.75 * rate])
    assert result.summary["final_test_loss"] is None


@pytest.mark.parametrize(
    ("name", "settings", "said"),
    [
        ("messages", [], "no get_parameters.*learning.model"),
        ("failing", ["learning.model=FILE:first"], "train failed: no disk"),
        ("uncounted", ["learning.model=FILE:first"], "no 'num-examples'"),
    ],
)
def test_an_app_that_cannot_train_is_told_why(name, settings, said, tmp_path):
    with pytest.raises(testbed.InputError, match=said):
        app(tmp_path, name, *settings)
