"""A split from an NPZ file. Nothing in it is unpickled."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

from numpy.lib import format as npy

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning.splits import (
    OWNER_WORDS,
    WORDS,
    AbsentError,
    SplitName,
    require_within_limits,
)
from testbed.records.npy import shape_and_dtype

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, TokenError)
_SAVE = "save them with numpy.savez(file, x_train=..., y_train=..., x_test=..., y_test=...)"
_OTHER_FORMAT = (
    f"load its arrays yourself and {_SAVE}, or set data.source to a 'path/file.py:name' that "
    "returns them"
)


def read(file: str, split: SplitName, with_owners: bool) -> tuple[list[Array], bool]:
    """Inputs, labels and perhaps each sample's device, as saved; and whether it names those."""
    try:
        with zipfile.ZipFile(Path(file).expanduser()) as archive:
            names = [name for name in archive.namelist() if name.lower().endswith(".npy")]
            if any(name.endswith("data.pkl") for name in archive.namelist()):
                raise InputError(f"{file}: is a pickle from torch.save; {_OTHER_FORMAT}")
            members = [_member(file, names, part, split) for part in WORDS]
            members += [_member(file, names, "device", split)] if with_owners else []
            for name in members:
                _check_header(file, archive, name)
            names_owners = bool(_candidates(names, "device", split))
            return [_array(archive, name) for name in members], names_owners
    except OSError as error:
        raise InputError(f"data.file: {file}: {error.strerror}; correct the path") from error
    except _DAMAGE as error:
        raise InputError(
            f"{file}: not a whole NPZ file ({error!s:.100}); {_OTHER_FORMAT}"
        ) from error


def _candidates(names: list[str], part: str, split: SplitName) -> list[str]:
    """``x_train``, or else those that are named like ``train_images`` or ``trainX``."""
    words = "|".join(WORDS.get(part, OWNER_WORDS))
    usual = re.compile(rf"({words})[-_ ]?{split}(ing)?|{split}(ing)?[-_ ]?({words})")
    return [name for name in names if name[:-4].lower() == f"{part}_{split}"] or [
        name for name in names if usual.fullmatch(name[:-4].lower())
    ]


def _member(file: str, names: list[str], part: str, split: SplitName) -> str:
    key, found = f"{part}_{split}", _candidates(names, part, split)
    listed = ", ".join(name[:-4] for name in found or names) or "none"
    if not found and part not in WORDS:
        raise InputError(
            f"{file}: has no array '{key}', only {listed:.200}; data.partition = 'given' needs "
            "it, with the name or number of each training sample's device"
        )
    if not found:
        raise AbsentError(f"{file}: has no array '{key}', only {listed:.200}; {_SAVE}")
    if len(found) > 1:
        raise InputError(f"{file}: each of {listed:.200} may be '{key}'; {_SAVE}")
    return found[0]


def _check_header(file: str, archive: zipfile.ZipFile, name: str) -> None:
    shape, dtype = shape_and_dtype(archive, name)
    if dtype.hasobject:
        raise InputError(
            f"{file}: {name[:-4]} holds pickled Python objects; save plain arrays, with samples "
            "of one shape, as .astype(float) makes them of numbers and .astype(str) of names"
        )
    count = shape[0] if shape else 1
    require_within_limits(f"{file}: {name[:-4]}", count, math.prod(shape) * dtype.itemsize)


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        return npy.read_array(member, allow_pickle=False)
