"""An ordinary Flower client, which knows nothing of the testbed, in three forms.

Its data are noisy copies of four made-up patterns. Devices differ in their size and mix of labels.
"""

import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from torch import nn

FEATURES, CLASSES, BATCH = 20, 4, 20


class Net(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Linear(FEATURES, 32), nn.BatchNorm1d(32), nn.Tanh(), nn.Linear(32, CLASSES)
        )


def load_data(device):
    patterns = torch.randn(CLASSES, FEATURES, generator=torch.Generator().manual_seed(0))
    chance, count = torch.Generator().manual_seed(1 + device), 100 + 40 * (device % 5)
    mix = 0.2 + torch.rand(CLASSES, generator=chance)
    labels = torch.multinomial(mix, count, replacement=True, generator=chance)
    inputs = patterns[labels] + 1.5 * torch.randn(count, FEATURES, generator=chance)
    return (inputs[40:], labels[40:]), (inputs[:40], labels[:40])


def train(net, inputs, labels, rate):
    net.train()
    optimizer, total = torch.optim.SGD(net.parameters(), rate), 0.0
    for x, y in zip(inputs.split(BATCH), labels.split(BATCH), strict=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(net(x), y)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(y)
    return total / len(labels)


@torch.no_grad()
def score(net, inputs, labels):
    logits = net.eval()(inputs)
    accuracy = (logits.argmax(dim=1) == labels).float().mean()
    return nn.functional.cross_entropy(logits, labels).item(), accuracy.item()


class Client(NumPyClient):
    def __init__(self, device):
        self.net = Net()
        self.training, self.held_out = load_data(device)

    def get_parameters(self, config):
        return [value.numpy() for value in self.net.state_dict().values()]

    def set_parameters(self, parameters):
        values = map(torch.tensor, parameters)
        self.net.load_state_dict(dict(zip(self.net.state_dict(), values, strict=True)))

    def fit(self, parameters, config):
        self.set_parameters(parameters)
        loss = train(self.net, *self.training, config["lr"])
        return self.get_parameters(config), len(self.training[1]), {"train_loss": loss}

    def evaluate(self, parameters, config):
        self.set_parameters(parameters)
        loss, accuracy = score(self.net, *self.held_out)
        return loss, len(self.held_out[1]), {"accuracy": accuracy}


def client_fn(context):
    return Client(context.node_config["partition-id"]).to_client()


app = ClientApp(client_fn)

# The Message API has no get_parameters, so this one needs learning.model = "client.py:Net".
message_app = ClientApp()


def received(message, context):
    net = Net()
    net.load_state_dict(message.content["arrays"].to_torch_state_dict())
    return net, *load_data(context.node_config["partition-id"])


@message_app.train()
def on_train(message, context):
    net, training, _ = received(message, context)
    loss = train(net, *training, message.content["config"]["lr"])
    metrics = MetricRecord({"train_loss": loss, "num-examples": len(training[1])})
    content = RecordDict({"arrays": ArrayRecord(net.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


@message_app.evaluate()
def on_evaluate(message, context):
    net, _, held_out = received(message, context)
    loss, accuracy = score(net, *held_out)
    metrics = {"eval_loss": loss, "accuracy": accuracy, "num-examples": len(held_out[1])}
    return Message(RecordDict({"metrics": MetricRecord(metrics)}), reply_to=message)
