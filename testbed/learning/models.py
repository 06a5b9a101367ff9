"""The built-in models, and a user's own, made fit to travel as one flat vector."""

import inspect
import math
from itertools import pairwise

import torch
from torch import nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.module import register_module_parameter_registration_hook

from testbed.core import imports
from testbed.core.config.learning import Learning
from testbed.core.errors import InputError

MAX_PARAMETERS = 20_000_000
_PROBE_SAMPLES = 2

Shape = tuple[int, ...]


def build(learning: Learning, shape: Shape, classes: int) -> nn.Module:
    """float32, checked on a batch of zeros. It draws its parameters from torch's generator."""
    sizes: dict[int, int] = {}

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        if not nn.parameter.is_lazy(parameter):
            sizes[id(parameter)] = parameter.numel()
            _limit(sum(sizes.values()))

    # Counting as layers appear refuses a model before its memory is touched.
    counting = register_module_parameter_registration_hook(count)
    with counting, imports.blamed("learning.model: building it"):
        module = _construct(learning, shape, classes).float()
    for layer in module.modules():
        # Running statistics would be state that devices keep and that no sum carries.
        if isinstance(layer, _NormBase):
            layer.track_running_stats = False
            layer.running_mean = layer.running_var = layer.num_batches_tracked = None
    _probe(module, shape, classes)
    _limit(sum(parameter.numel() for parameter in module.parameters()))
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError("learning.model: it has no parameter to train; give it one")
    return module


def _construct(learning: Learning, shape: Shape, classes: int) -> nn.Module:
    if learning.model == "softmax":
        regression = _mlp(shape, (), classes)
        for parameter in regression.parameters():
            nn.init.zeros_(parameter)
        return regression
    if learning.model == "mlp":
        return _mlp(shape, learning.widths or (100,), classes)
    if learning.model == "cnn":
        return _cnn(shape, learning.widths or (8, 16), classes)
    # Only a process's first load runs the file, so what that draws must not count.
    with torch.random.fork_rng(devices=[]):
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
            "reshape the data, or use 'mlp'"
        )
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((shape[0], *widths)):
        layers += [nn.Conv2d(inputs, outputs, 5, stride=2, padding=2), nn.ReLU()]
    pixels = math.prod(math.ceil(side / 2 ** len(widths)) for side in shape[1:])
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(widths[-1] * pixels, classes))


def _probe(module: nn.Module, shape: Shape, classes: int) -> None:
    batch = torch.zeros(_PROBE_SAMPLES, *shape)
    with imports.blamed(f"learning.model: a batch of shape {list(batch.shape)}"), torch.no_grad():
        logits = module.eval()(batch)
    found = list(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
    if found != [_PROBE_SAMPLES, classes]:
        raise InputError(
            f"learning.model: for {_PROBE_SAMPLES} samples it returns {found}; it must return "
            f"logits [{_PROBE_SAMPLES}, {classes}], one for each of data.classes"
        )


def _limit(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"learning.model: it has at least {parameters:,} parameters, and the limit is "
            f"{MAX_PARAMETERS:,}; use a smaller model"
        )
