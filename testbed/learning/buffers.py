"""What a module holds besides its trained parameters, and which of it training changes."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import torch
from torch import nn
from torch.nn.modules.batchnorm import _NormBase

Tensors = dict[str, torch.Tensor]


def held(module: nn.Module) -> Tensors:
    """Buffers and frozen parameters. One that is tied to another comes once."""
    frozen = {name: value for name, value in module.named_parameters() if not value.requires_grad}
    return dict(module.named_buffers()) | frozen


def copied(tensors: Mapping[str, torch.Tensor]) -> Tensors:
    return {name: value.detach().clone() for name, value in tensors.items()}


def fetch(module: nn.Module, name: str) -> torch.Tensor:
    owner, _, key = name.rpartition(".")
    return getattr(module.get_submodule(owner), key)


def put(module: nn.Module, tensors: Mapping[str, torch.Tensor]) -> None:
    """Copies of them. What is tied stays tied."""
    names: dict[int, list[str]] = {}
    for name, buffer in module.named_buffers(remove_duplicate=False):
        names.setdefault(id(buffer), []).append(name)
    for name, value in tensors.items():
        present, copy = fetch(module, name), value.clone()
        if isinstance(present, nn.Parameter):
            present.data = copy
        for alias in names.get(id(present), ()):
            owner, _, key = alias.rpartition(".")
            setattr(module.get_submodule(owner), key, copy)


def same(one: torch.Tensor, other: torch.Tensor) -> bool:
    return one.shape == other.shape and bool(((one == other) | (one.isnan() & other.isnan())).all())


def tracking_norms(module: nn.Module) -> dict[str, _NormBase]:
    """Batch norms and instance norms with running statistics, by their buffers' prefix."""
    return {
        f"{name}.".lstrip("."): layer
        for name, layer in module.named_modules()
        if isinstance(layer, _NormBase) and layer.track_running_stats
        if layer.running_var is not None
    }


@contextmanager
def keeping_modes(module: nn.Module) -> Iterator[None]:
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def written_by(module: nn.Module, batch: torch.Tensor) -> Tensors:
    """What a pass writes to, with the values that it leaves. The module is put back."""
    before = held(module)
    first, versions = copied(before), {name: value._version for name, value in before.items()}
    module(batch.clone())
    after = {name: fetch(module, name) for name in before}
    written = {
        name: value.detach().clone()
        for name, value in after.items()
        if value is not before[name]
        or value._version != versions[name]
        or not same(value, first[name])
    }
    put(module, {name: first[name] for name in written})
    return written


def frozen_layers(module: nn.Module, batch: torch.Tensor) -> list[nn.Module]:
    """The layers that would change their buffers in training, and must not.

    A layer without parameters goes by the nearest module around it that has some. A norm without
    them is also frozen if it comes with statistics, and nothing that is trained feeds it.
    """
    norms, unfed = tracking_norms(module), set()

    def look(layer: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        if inputs and not inputs[0].requires_grad:
            unfed.add(layer)

    with ExitStack() as hooks:
        for norm in norms.values():
            hooks.enter_context(norm.register_forward_pre_hook(look))
        written = written_by(module, batch)
    moving = {id(fetch(module, name)) for name in written}

    def is_frozen(path: str) -> bool:
        if parameters := list(module.get_submodule(path).parameters()):
            return not any(value.requires_grad or id(value) in moving for value in parameters)
        return is_frozen(path.rpartition(".")[0])

    paths = {name.rpartition(".")[0] for name in (*written, *norms)}
    return [module.get_submodule(path) for path in paths if is_frozen(path)] + [
        norm
        for norm in norms.values()
        if norm in unfed and not norm.affine and bool(torch.any(fetch(norm, "running_var") != 1))
    ]
