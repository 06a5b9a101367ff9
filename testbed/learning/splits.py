"""A data set's training or test split, checked, wherever it came from."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from testbed.core.config.learning import InputKind
from testbed.core.errors import InputError
from testbed.core.task import Targets
from testbed.core.units import Array

MAX_BYTES = 2**30
MAX_SAMPLES = 20_000_000
"""However small a sample is, its label and its places in the partition take 8 bytes each."""
WORDS = {
    "x": ("x", "input", "inputs", "image", "images", "img", "data", "features", "pixel_values"),
    "y": ("y", "label", "labels", "target", "targets"),
}
"""What people call inputs and labels."""
OWNER_WORDS = ("device", "devices", "device_id", "client", "clients", "client_id")
_HASHED_AT_ONCE = 2**24
_NUMBER_THEM = (
    "number them from 0 in both splits, as numpy.searchsorted(numpy.unique(y_train), y) does"
)

SplitName = Literal["train", "test"]


class AbsentError(InputError):
    """A split is not on this computer, which matters only where it is needed."""


@dataclass(frozen=True)
class Split:
    images: Array
    """``[count, ...]``, as they were given. They need not be pictures."""
    labels: Array
    """int64 ``[count]`` of classes. Other targets are ``[count, ...]``, as they were given."""
    digests: dict[str, str]
    """SHA-256 of what was read, by name."""
    owners: Array | None = None
    """The name of each sample's device, ``[count]``, for the partition ``given``."""
    names_owners: bool = False
    """Whether the data name them, also where they were not read."""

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
    origin: str,
    images: Array,
    labels: Array,
    targets: Targets,
    classes: int,
    digests: dict[str, str],
) -> Split:
    if targets != "classes" and images.ndim == 1:
        images = images[:, None]
    if images.shape[:1] == (0,):
        raise InputError(f"{origin}: holds no samples; give each split some")
    if images.dtype.kind == "c":
        raise InputError(
            f"{origin}: the inputs are complex; give their parts, as "
            "numpy.stack([x.real, x.imag], axis=1) does"
        )
    if images.dtype.kind not in "buif" or images.ndim < 2 or not images.size:
        raise InputError(
            f"{origin}: the inputs are {images.dtype} {list(images.shape)}; "
            "give real numbers, with a row or a picture for each sample"
        )
    require_within_limits(origin, len(images), images.nbytes)
    _require_finite(origin, images, "inputs")
    if targets != "classes":
        return Split(images, _other_targets(origin, labels, targets, len(images)), digests)
    labels = _numbers(origin, labels, len(images))
    if (largest := int(labels.max())) >= classes:
        remedy = f"set data.classes = {largest + 1}"
        if labels.min() > 0:
            remedy = f"if they start at {labels.min():.0f}, {_NUMBER_THEM}, or else {remedy}"
        raise InputError(
            f"{origin}: has the label {largest}, and data.classes = {classes} ends at "
            f"{classes - 1}; {remedy}"
        )
    return Split(images, labels.astype(np.int64), digests)


def _require_finite(origin: str, values: Array, what: str) -> None:
    if not max(-float(values.min()), float(values.max())) <= float(np.finfo(np.float32).max):
        raise InputError(f"{origin}: some {what} are NaN or infinite; fill or drop them")


def _other_targets(origin: str, values: Array, targets: Targets, count: int) -> Array:
    if values.dtype.kind == "c":
        raise InputError(
            f"{origin}: the targets are complex; give their parts, as "
            "numpy.stack([y.real, y.imag], axis=1) does"
        )
    if values.shape == (1, count) and count > 1:
        values = values[0]
    if values.dtype.kind not in "buif" or values.shape[:1] != (count,) or not values.size:
        raise InputError(
            f"{origin}: the targets are {values.dtype} {list(values.shape)}; give real numbers, "
            f"with a value or an array for each of the {count:,} samples"
        )
    require_within_limits(origin, count, values.nbytes)
    _require_finite(origin, values, "targets")
    if targets == "tokens" and values.dtype.kind == "f" and (values % 1).any():
        raise InputError(
            f"{origin}: some targets are fractions, and the task's are 'tokens'; give whole numbers"
        )
    return values


def _numbers(origin: str, labels: Array, count: int) -> Array:
    """``[count]``, from a row, a column or one-hot rows."""
    if labels.dtype.kind not in "buif":
        raise InputError(
            f"{origin}: the labels are no numbers, but like {labels.ravel()[:1].tolist()!s:.60}; "
            + _NUMBER_THEM
        )
    if labels.size == count:
        labels = labels.ravel()
    elif labels.shape[:1] != (count,):
        found = len(np.atleast_1d(labels))
        raise InputError(f"{origin}: {found:,} labels for {count:,} samples; give one for each")
    elif labels.ndim == 2 and np.count_nonzero(labels) == count and (labels == 1).any(axis=1).all():
        labels = labels.argmax(axis=1)
    else:
        raise InputError(
            f"{origin}: the labels are {list(labels.shape)}, and not one-hot; a sample has one "
            "class, so give one whole number for each, as y.argmax(1) does of soft labels, "
            "or set learning.task = 'regression'"
        )
    if not np.isfinite(labels).all() or (labels % 1).any():
        raise InputError(
            f"{origin}: some labels are fractions, NaN or infinite; the task is classification, "
            "so give one whole number for each sample, or set learning.task = 'regression'"
        )
    if labels.min() < 0:
        raise InputError(
            f"{origin}: has the label {labels.min():.0f}; drop samples that have no class, or "
            + _NUMBER_THEM
        )
    return labels


def digest(values: Array) -> str:
    sha256, rows = hashlib.sha256(), np.atleast_1d(values)
    for part in np.array_split(rows, 1 + values.nbytes // _HASHED_AT_ONCE):
        sha256.update(part.tobytes())
    return sha256.hexdigest()


def require_within_limits(origin: object, samples: int, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{origin}: holds more than {MAX_BYTES:,} bytes; use fewer samples, or a smaller "
            "type, such as uint8 for pictures"
        )
    if samples > MAX_SAMPLES:
        raise InputError(f"{origin}: holds more than {MAX_SAMPLES:,} samples; use fewer")
