"""Softmax regression as matrices, for the code that has its gradients in closed form."""

import math

import numpy as np

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning.learner import Learner

MAX_VALUES = 200_000_000
"""The closed forms hold all of a split's inputs, and a value for each class, as floats."""


def require_plain(learner: Learner, what: str, alternative: str) -> None:
    """Refuse anything but gradient descent on softmax regression."""
    if changes := learner.experiment.learning.departures():
        wanted = ", ".join(f"learning.{key} = {value!r}" for key, value in changes.items())
        raise InputError(
            f"{what} only for softmax regression with full batches and plain steps; "
            f"set {wanted}, or {alternative}"
        )


def design_matrices(learner: Learner) -> tuple[Array, Array]:
    """Features ``[devices, samples, pixels + 1]`` and labels ``[devices, samples]``.

    A smaller device is padded with features of 0 and labels of -1.
    """
    train, size = learner.dataset.train, (len(learner.shares), learner.sample_counts.max())
    _require_room(learner, math.prod(size), train.images[0].size)
    features = np.zeros((*size, train.images[0].size + 1), np.float32)
    labels = np.full(size, -1)
    for device, share in enumerate(map(learner.share, range(len(learner.shares)))):
        features[device, : len(share)] = _with_constant(train.inputs(share, learner.input_kind))
        labels[device, : len(share)] = train.labels[share]
    return features, labels


def held_out_matrices(learner: Learner) -> tuple[Array, Array]:
    """The test split's features ``[samples, pixels + 1]`` and labels."""
    test = learner.dataset.test
    _require_room(learner, len(test.labels), test.images[0].size)
    inputs, labels = learner.batch(None)
    return _with_constant(inputs.cpu().numpy()), labels.cpu().numpy()


def as_matrix(models: Array, classes: int) -> Array:
    """Flat ``[..., dimension]`` as ``[..., classes, pixels + 1]``, with the biases last."""
    weights = models[..., :-classes].reshape(*models.shape[:-1], classes, -1)
    return np.concatenate([weights, models[..., -classes:, None]], axis=-1)


def as_flat(matrices: Array) -> Array:
    weights = matrices[..., :-1].reshape(*matrices.shape[:-2], -1)
    return np.concatenate([weights, matrices[..., -1]], axis=-1)


def _with_constant(inputs: Array) -> Array:
    rows = inputs.reshape(len(inputs), -1)
    return np.concatenate([rows, np.ones_like(rows[:, :1])], axis=1)


def _require_room(learner: Learner, samples: int, pixels: int) -> None:
    if (values := samples * (pixels + learner.experiment.data.classes)) > MAX_VALUES:
        raise InputError(
            f"data.source: --trials and the convergence bound would hold {values:,} values of "
            f"one split, and the limit is {MAX_VALUES:,}; lower "
            "data.samples_per_device or use fewer test samples, or do without them"
        )
