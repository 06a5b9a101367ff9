"""Samples in NumPy's and MATLAB's files."""

import math
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.records.containers import NPY, NPZ, Container
from testbed.records.npy import shape_and_dtype
from testbed.records.samples import Recording
from testbed.records.sigmf_files import listed
from testbed.records.sigmf_metadata import MAX_CHANNELS, Datatype, made_document

MAX_LOADED_VALUES = 2**25
"""Of an array that cannot be mapped. MATLAB's complex doubles take 32 bytes each to load."""
_SAVE = "with numpy.save('iq.npy', samples), and name that file"
_MATLAB_NUMBERS = ("double", "single", "int", "uint")


class ArrayRecording(Recording):
    """Time is the longest axis. Real numbers with an axis of two are I and Q."""

    def __init__(
        self, array: Array, path: Path, what: str, rate: float | None, as_complex: bool | None
    ) -> None:
        about = f"{what} of {array.dtype.name}, shaped {array.shape}"
        if array.dtype.kind not in "iufc" or not array.size:
            raise InputError(f"{path}: {about}, holds no samples; save an array of numbers {_SAVE}")
        array = np.atleast_1d(array.squeeze())
        array = np.moveaxis(array, int(np.argmax(array.shape)), 0)
        is_complex = array.dtype.kind == "c"
        paired = not is_complex and (2 in array.shape[1:] if as_complex is None else as_complex)
        if paired and array.ndim == 1:
            array = array[: len(array) // 2 * 2].reshape(-1, 2)
        if paired and array.shape[-1] != 2:
            array = array.swapaxes(1, -1)
        channels = math.prod(array.shape[1:]) // (1 + paired)
        if array.ndim > 2 + paired or channels > MAX_CHANNELS or (paired and array.shape[-1] != 2):
            raise InputError(
                f"{path}: {about}, is not one recording of up to {MAX_CHANNELS} channels; "
                f"save one row of it {_SAVE}"
            )
        if is_complex:
            self._parts = [array.real, array.imag]
        else:
            self._parts = [array[..., 0], array[..., 1]] if paired else [array]
        # No converter has 64 bits: such integers are Python's, and have no full scale.
        component = array.real.dtype if array.real.itemsize < 8 else np.dtype(float)
        datatype = Datatype(component, is_complex or paired)
        about += ", read as I and Q" if paired else ""
        document = made_document(
            datatype, sample_rate=rate, num_channels=channels, description=about
        )
        super().__init__(str(path), path.name, document, datatype)
        self.count = len(array)

    def contents(self, spans: Iterable[range]) -> Iterator[bytes]:
        for span in spans:
            stored = np.stack([part[span.start : span.stop] for part in self._parts], axis=-1)
            yield stored.astype(self.datatype.component).tobytes()


def load_array(path: Path, kind: Container, chosen: str | None) -> tuple[Array, str, list[str]]:
    """The ``chosen`` array or else the largest, what to call it, and the names of the others."""
    try:
        if kind is NPY:
            return np.load(path, mmap_mode="r"), kind.name, []
        return _from_npz(path, chosen) if kind is NPZ else _from_mat(path, chosen)
    except InputError:
        raise
    except Exception as error:  # The two libraries have no one error for a broken file.
        raise InputError(
            f"{path}: {kind.name} that cannot be read ({error!s:.200}); copy it again, or save a "
            f"plain array of numbers {_SAVE}"
        ) from error


def _from_npz(path: Path, chosen: str | None) -> tuple[Array, str, list[str]]:
    sizes = {}
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            shape, dtype = shape_and_dtype(archive, member)
            if dtype.kind in "iufc":
                sizes[member.removesuffix(".npy")] = math.prod(shape)
    name, others = _choose(path, sizes, chosen)
    with np.load(path) as arrays:
        return arrays[name], f"{name!r}, a NumPy array", others


def _from_mat(path: Path, chosen: str | None) -> tuple[Array, str, list[str]]:
    from scipy.io import loadmat, whosmat

    numeric = [one for one in whosmat(path) if one[2].startswith(_MATLAB_NUMBERS)]
    name, others = _choose(path, {name: math.prod(shape) for name, shape, _ in numeric}, chosen)
    array = loadmat(path, variable_names=[name])[name]
    if np.isrealobj(array):  # MATLAB stores whole doubles as the narrowest integers that hold them.
        array = array.astype({name: kind for name, _, kind in numeric}[name], copy=False)
    return array, f"{name!r}, a MATLAB array", others


def _choose(path: Path, sizes: dict[str, int], chosen: str | None) -> tuple[str, list[str]]:
    names = sorted((name for name in sizes if sizes[name] > 1), key=lambda name: -sizes[name])
    if not names:
        raise InputError(
            f"{path}: holds no array of numbers, unless in a struct, cell or object; "
            "save the samples as a variable of their own"
        )
    name = names[0] if chosen is None else chosen
    if name not in names:
        raise InputError(f"--recording: {path} has no {chosen!r}; choose from {listed(names)}")
    if sizes[name] > MAX_LOADED_VALUES:
        raise InputError(
            f"{path}: {name!r} has {sizes[name]:,} values, and at most {MAX_LOADED_VALUES:,} are "
            f"loaded from such a file; save a part of it, or all of it {_SAVE}"
        )
    return name, [other for other in names if other != name]
