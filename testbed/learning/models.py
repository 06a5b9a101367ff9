"""The built-in models, and a user's own, made fit to travel as one flat vector."""

import inspect
import math
from contextlib import nullcontext
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

from testbed.core.config.learning import LINEAR, Learning
from testbed.core.errors import InputError
from testbed.core.task import Targets
from testbed.learning import buffers
from testbed.learning.seeding import fixed_draws
from testbed.learning.splits import Split
from testbed.plugins import imports

MAX_PARAMETERS = 20_000_000
PROBE_SAMPLES = 2

Shape = tuple[int, ...]


class Outputs(NamedTuple):
    """What a model is to give for a sample."""

    width: int
    """A built-in model's values, and the ``classes`` that a user's is told."""
    are_logits: bool

    @classmethod
    def of(cls, targets: Targets, classes: int, split: Split) -> "Outputs":
        return cls(split.labels[0].size if targets == "values" else classes, targets == "classes")


def build(learning: Learning, shape: Shape, classes: int) -> nn.Module:
    """It draws its parameters from the global generators. ``probe`` it before any other use."""
    sizes: dict[int, int] = {}

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        if not nn.parameter.is_lazy(parameter):
            sizes[id(parameter)] = parameter.numel()
            _limit(sum(sizes.values()))

    # Counting as layers appear refuses a model before its memory is touched.
    counting = register_module_parameter_registration_hook(count)
    with counting, imports.blamed("learning.model: building it"):
        module = _construct(learning, shape, classes)
        return module.double() if is_double(module) else module.float()


def is_double(module: nn.Module) -> bool:
    """Any other computes in float32, which is also the type of every model's vector."""
    return {one.dtype for one in module.parameters() if one.is_floating_point()} == {torch.float64}


def cast(batch: torch.Tensor, module: nn.Module) -> torch.Tensor:
    """A copy, in the module's precision."""
    return (
        batch.to(torch.float64, copy=True)
        if batch.is_floating_point() and is_double(module)
        else batch.clone()
    )


def probe(module: nn.Module, batch: torch.Tensor, outputs: Outputs) -> Any:
    """Its outputs in eval mode. Lazy layers take their sizes, and the others stay as they are."""
    batch = cast(batch, module)
    first = {k: v.clone() for k, v in module.named_buffers() if not nn.parameter.is_lazy(v)}
    lazy = [one for one in module.parameters() if nn.parameter.is_lazy(one)]
    action = f"learning.model: a {str(batch.dtype)[6:]} batch of shape {list(batch.shape)}"
    with imports.blamed(action), buffers.keeping_modes(module), torch.no_grad():
        with _Counting(lazy) if lazy else nullcontext():
            logits = module.eval()(batch)
        buffers.put(module, first)
    _limit(sum(parameter.numel() for parameter in module.parameters()))
    found = list(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
    if outputs.are_logits and found != [len(batch), outputs.width]:
        raise InputError(
            f"learning.model: for samples {list(batch.shape)} it returns {found}; it must return "
            f"logits [{len(batch)}, {outputs.width}], one for each of data.classes"
        )
    return logits


@torch.no_grad()
def activations(built_in: nn.Module, batch: torch.Tensor) -> int:
    """How many values its layers put out."""
    count = 0
    for layer in built_in.children():
        batch = layer(batch)
        count += 0 if isinstance(layer, nn.Flatten) else batch.numel()
    return count


class _Counting(TorchFunctionMode):
    """A lazy layer takes its size, and only its next operation touches the memory."""

    def __init__(self, lazy: list[nn.Parameter]) -> None:
        super().__init__()
        self._lazy = lazy

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        _limit(sum(one.numel() for one in self._lazy if not nn.parameter.is_lazy(one)))
        return func(*args, **kwargs or {})


def _construct(learning: Learning, shape: Shape, classes: int) -> nn.Module:
    if learning.model in LINEAR:
        regression = _mlp(shape, (), classes)
        for parameter in regression.parameters():
            nn.init.zeros_(parameter)
        return regression
    if learning.model == "mlp":
        return _mlp(shape, learning.widths or (100,), classes)
    if learning.model == "cnn":
        return _cnn(shape, learning.widths or (8, 16), classes)
    # Only a process's first load runs the file, so what that draws must not count.
    with fixed_draws():
        make = imports.load(learning.model, "learning.model")
    if callable(make) and not isinstance(make, nn.Module):
        wanted = inspect.signature(make).parameters
        known = {"input_shape": shape, "classes": classes}
        module = make(
            **{key: known[key] for key in known if key in wanted} | learning.model_options
        )
        if isinstance(module, nn.Module):
            return module
    raise InputError(
        f"learning.model: {learning.model} must be a subclass of torch.nn.Module, "
        "or a function that returns a module"
    )


def _mlp(shape: Shape, widths: Shape, classes: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise((math.prod(shape), *widths, classes)):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def _cnn(shape: Shape, widths: Shape, classes: int) -> nn.Module:
    """5 x 5 convolutions that each halve the picture, and a linear layer."""
    if len(shape) != 3 or shape[2] <= 4 < shape[0]:
        raise InputError(
            f"learning.model: 'cnn' needs pictures as [channels, rows, columns], "
            f"not {list(shape)}; "
            "correct data.inputs or the data, or use 'mlp'"
        )
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((shape[0], *widths)):
        layers += [nn.Conv2d(inputs, outputs, 5, stride=2, padding=2), nn.ReLU()]
    pixels = math.prod(math.ceil(side / 2 ** len(widths)) for side in shape[1:])
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(widths[-1] * pixels, classes))


def _limit(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"learning.model: it has at least {parameters:,} parameters, and the limit is "
            f"{MAX_PARAMETERS:,}; use a smaller model"
        )
