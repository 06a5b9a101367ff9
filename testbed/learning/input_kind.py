"""What the inputs are, if ``data.inputs`` does not say.

The choice follows from their type and shape, and from what the model takes. Their values can only
raise a doubt, so nodes with different samples never read them in different ways.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import InputKind
from testbed.core.errors import InputError
from testbed.learning import models
from testbed.learning.seeding import fixed_draws
from testbed.learning.splits import Split

_LEAST_WHITE = 128
"""Bytes that all stay below this hardly are pixels, and dividing them by 255 would erase them."""
_WHOLE_IN_FLOAT32 = 2**24
_BELOW_NEXT = ((0, 0.99), (1, 1.99))
_CHOICES = (
    "set data.inputs to 'pictures' (bytes are divided by 255, and grey ones gain a channel axis), "
    "'channels-last' (pictures as [rows, columns, channels]), 'values' (floats of the given size "
    "and shape, such as sequences) or 'tokens' (int64, for an embedding)"
)

Answer = Callable[[torch.Tensor], torch.Tensor | None]
"""All that a model gives for a batch, flat, or None if it cannot take it."""


def input_kind(experiment: Experiment, split: Split, outputs: models.Outputs) -> InputKind:
    data, own_model = experiment.data, experiment.learning.has_own_model
    if data.inputs == "tokens" and not own_model:
        raise InputError(
            f"data.inputs: '{experiment.learning.model}' takes no tokens; "
            "name a learning.model of your own that embeds them"
        )
    if data.inputs or not data.may_be_anything:
        return data.inputs or "pictures"
    values = split.images
    if own_model and values.dtype.kind != "f" and _takes_tokens(experiment, split, outputs):
        return "tokens"
    if values.dtype.kind in "iu" and max(-int(values.min()), int(values.max())) > _WHOLE_IN_FLOAT32:
        raise _doubt(split, "float32 would round the largest")
    plain: InputKind = "pictures" if values.dtype == np.uint8 else "values"
    if plain == "pictures" and values.max() < _LEAST_WHITE:
        raise _doubt(split, f"they end at {values.max()}, which is dark for pictures")
    shape = values.shape[1:]
    if len(shape) == 2:
        kind = _layout(experiment, split, outputs, "values", "pictures")
        if kind == "values" and plain == "pictures":
            raise _doubt(split, "learning.model does not take them as pictures")
        return kind
    if len(shape) == 3 and shape[2] <= 4 < shape[0]:
        return _layout(experiment, split, outputs, "channels-last", plain)
    return plain


def require_same_form(train: Split, test: Split, kind: InputKind, is_stated: bool) -> None:
    shapes = [list(split.input_shape(kind)) for split in (train, test)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"data.source: training samples are {shapes[0]} but test samples {shapes[1]}; "
            "give both the same shape"
        )
    shapes = [list(split.labels.shape[1:]) for split in (train, test)]
    if [n for n in shapes[0] if n > 1] != [n for n in shapes[1] if n > 1]:
        raise InputError(
            f"data.source: training targets are {shapes[0]} but test targets {shapes[1]}; "
            "give both the same shape"
        )
    are_bytes = [split.images.dtype == np.uint8 for split in (train, test)]
    if are_bytes[0] != are_bytes[1] and not is_stated and kind != "tokens":
        raise _doubt(train, f"the test inputs {test.images.dtype}, which are scaled otherwise")


def _doubt(split: Split, reason: str) -> InputError:
    return InputError(
        f"data.inputs: the inputs are {split.images.dtype} {list(split.images.shape)}, "
        f"and {reason}; {_CHOICES}"
    )


def _takes_tokens(experiment: Experiment, split: Split, outputs: models.Outputs) -> bool:
    """Whether the model refuses fractions, or cuts them off."""
    shape = split.input_shape("tokens")
    answer = _trial(experiment, shape, outputs)
    logits = {
        value: answer(torch.full((models.PROBE_SAMPLES, *shape), value))
        for value in (0, 0.99, 1, 1.99, 2)
    }

    def alike(one: float, other: float) -> bool:
        first, second = logits[one], logits[other]
        return first is not None and second is not None and torch.equal(first, second)

    if logits[1] is None:
        return False
    if logits[0.99] is None and logits[1.99] is None:
        return True
    if any(alike(whole, near) and not alike(whole, whole + 1) for whole, near in _BELOW_NEXT):
        return True
    if split.images.dtype == np.uint8 and (len(shape) == 1 or alike(0, 1)):
        raise _doubt(split, "learning.model takes both whole numbers and fractions")
    return False


def _layout(
    experiment: Experiment,
    split: Split,
    outputs: models.Outputs,
    other: InputKind,
    usual: InputKind,
) -> InputKind:
    """Of two readings that differ in their axes, the one that the model takes."""
    if not experiment.learning.has_own_model:
        return other if (other, experiment.learning.model) == ("channels-last", "cnn") else usual
    drawn = np.random.default_rng(0).random((models.PROBE_SAMPLES, *split.images.shape[1:]))
    probe = Split(drawn, np.zeros(len(drawn)), {})
    first, second = (
        _trial(experiment, probe.input_shape(kind), outputs)(
            torch.tensor(probe.inputs(np.arange(len(drawn)), kind))
        )
        for kind in (usual, other)
    )
    if second is None:
        return usual
    if first is None:
        return other
    if first.shape != second.shape or not torch.allclose(first, second, atol=1e-5, equal_nan=True):
        shapes = " and as ".join(str(list(probe.input_shape(kind))) for kind in (usual, other))
        raise _doubt(split, f"learning.model takes a sample both as {shapes}")
    return usual


def _trial(experiment: Experiment, shape: models.Shape, outputs: models.Outputs) -> Answer:
    """What is wrong with a model that takes nothing is told when it is built for good."""
    module = None
    with suppress(InputError), fixed_draws():
        module = models.build(experiment.learning, shape, outputs.width)

    def answer(batch: torch.Tensor) -> torch.Tensor | None:
        with suppress(InputError), fixed_draws():
            return None if module is None else _flat(models.probe(module, batch, outputs))
        return None

    return answer


def _flat(given: Any) -> torch.Tensor:
    if isinstance(given, torch.Tensor):
        return given.flatten().float()
    parts = given.values() if isinstance(given, Mapping) else given
    inner = map(_flat, parts) if isinstance(given, Mapping | tuple | list) else ()
    return torch.cat([torch.zeros(0), *inner])
