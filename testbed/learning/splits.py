"""A data set's training or test split, checked, wherever it came from."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from testbed.core.config.learning import InputKind
from testbed.core.errors import InputError
from testbed.core.units import Array

MAX_BYTES = 2**30

SplitName = Literal["train", "test"]


class AbsentError(InputError):
    """A split is not on this computer, which matters only where it is needed."""


@dataclass(frozen=True)
class Split:
    images: Array
    """``[count, ...]``, as they were given. They need not be pictures."""
    labels: Array
    digests: dict[str, str]
    """SHA-256 of what was read, by name."""

    def input_shape(self, kind: InputKind) -> tuple[int, ...]:
        """Of one sample as a model gets it."""
        return self._arranged(self.images, kind).shape[1:]

    def inputs(self, chosen: Array, kind: InputKind, floats: str = "float32") -> Array:
        """``[chosen, *input_shape]``: int64 tokens, or floats, with a picture's bytes in 0 to 1."""
        given = self._arranged(self.images[chosen], kind)
        values = np.ascontiguousarray(given, np.int64 if kind == "tokens" else floats)
        if kind == "tokens" and (values != given).any():
            raise InputError("data.inputs: 'tokens' must be whole numbers; use 'values' for these")
        is_picture = kind in ("pictures", "channels-last")
        return values / 255 if is_picture and given.dtype == np.uint8 else values

    @staticmethod
    def _arranged(samples: Array, kind: InputKind) -> Array:
        if kind != "channels-last":
            return samples[:, None] if kind == "pictures" and samples.ndim == 3 else samples
        if samples.ndim < 4:
            raise InputError(
                f"data.inputs: 'channels-last' needs samples as [rows, columns, channels], "
                f"not {list(samples.shape[1:])}; use 'pictures' for grey ones"
            )
        return np.moveaxis(samples, -1, 1)


def checked_split(
    origin: str, images: Array, labels: Array, classes: int, digests: dict[str, str]
) -> Split:
    if images.dtype.kind not in "buif" or images.ndim < 2 or not images.size:
        raise InputError(
            f"{origin}: the inputs are {images.dtype} {list(images.shape)}; "
            "give real numbers, with a row or a picture for each sample"
        )
    if not max(-float(images.min()), float(images.max())) <= float(np.finfo(np.float32).max):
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
