"""Over-the-air gradient descent as one would first write it: a trial and a device at a time."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from testbed.core.scheme import ChannelKnowledge


def plain_loop(setting, variant, trials, rounds):
    """The final models ``[trials, dimension]``, and the losses before each step."""
    task, learning = setting.learner, setting.experiment.learning
    batches = [task.batch(device) for device in range(setting.experiment.devices)]
    batches = [(images.flatten(1), labels) for images, labels in batches]
    layer = nn.Linear(784, 10)
    parameters = list(layer.parameters())
    models = [torch.zeros(7850) for _ in range(trials.count)]
    losses = np.zeros((rounds, trials.count))
    for index in range(1, rounds + 1):
        channel, noise = setting.uplink.realize(index, trials)
        for trial, model in enumerate(models):
            known = ChannelKnowledge(index, channel.gains[trial], np.array(channel.draw[trial]))
            plan = variant.scheme.plan(known)
            vector_to_parameters(model, parameters)
            received = torch.tensor(noise[trial])
            for (images, labels), prescaler in zip(batches, plan.prescalers, strict=True):
                loss = nn.functional.cross_entropy(layer(images), labels)
                gradient = parameters_to_vector(torch.autograd.grad(loss, parameters))
                gradient.add_(model, alpha=learning.regularization)
                clipping = min(1.0, (learning.gradient_bound or np.inf) / float(gradient.norm()))
                received.add_(gradient, alpha=prescaler * clipping)
                losses[index - 1, trial] += loss.item() / len(batches)
            losses[index - 1, trial] += learning.regularization / 2 * float(model @ model)
            models[trial] = model - variant.step_size / float(plan.postscaler) * received
    return torch.stack(models).numpy(), losses
