"""A data set's training or test split, checked, wherever it came from."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from testbed.core.errors import InputError
from testbed.core.units import Array

MAX_BYTES = 2**30

SplitName = Literal["train", "test"]


class AbsentError(InputError):
    """A split is not on this computer, which matters only where it is needed."""


@dataclass(frozen=True)
class Split:
    images: Array
    """uint8 or float32 ``[count, ...]``. They need not be pictures."""
    labels: Array
    digests: dict[str, str]
    """SHA-256 of what was read, by name."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one sample as a model gets it: a grey picture gains a channel axis."""
        shape = self.images.shape[1:]
        return (1, *shape) if len(shape) == 2 else shape

    def inputs(self, chosen: Array) -> Array:
        """float32 ``[chosen, *input_shape]``, with bytes scaled to run from 0 to 1."""
        values = self.images[chosen].astype(np.float32).reshape(-1, *self.input_shape)
        return values / 255 if self.images.dtype == np.uint8 else values


def checked_split(
    origin: str, images: Array, labels: Array, classes: int, digests: dict[str, str]
) -> Split:
    if images.dtype.kind not in "buif" or images.ndim < 2 or not images.size:
        raise InputError(
            f"{origin}: the inputs are {images.dtype} {list(images.shape)}; "
            "give real numbers, with a row or a picture for each sample"
        )
    if images.dtype != np.uint8:
        with np.errstate(over="ignore"):
            images = images.astype(np.float32, copy=False)
        if not np.isfinite(images).all():
            raise InputError(f"{origin}: some inputs are NaN or infinite; fill or drop them")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.dtype.kind not in "buif" or labels.ndim != 1 or (labels != np.abs(labels // 1)).any():
        raise InputError(f"{origin}: each label must be one whole number, counted from 0")
    if len(labels) != len(images):
        raise InputError(
            f"{origin}: {len(labels):,} labels for {len(images):,} samples; give one for each"
        )
    if labels.max() >= classes:
        raise InputError(
            f"{origin}: has the label {labels.max():.0f}, and data.classes = {classes} ends at "
            f"{classes - 1}; raise that, or correct the labels"
        )
    return Split(images, labels.astype(np.int64), digests)


def digest(values: Array) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()


def too_large(origin: object) -> InputError:
    return InputError(f"{origin}: holds more than {MAX_BYTES:,} bytes; use a smaller data set")
