"""The IDX format of MNIST: two zero bytes, a type, a rank, big-endian sizes, then the values."""

import gzip
import math
import re
import zlib
from pathlib import Path

import numpy as np

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning.splits import MAX_BYTES, AbsentError, too_large

_UNSIGNED_BYTES = b"\0\0\x08"


def find(folder: Path, name: str) -> Path:
    """The file for a name such as ``t10k-images-idx3-ubyte``, as any of its usual spellings."""
    if not folder.is_dir():
        raise InputError(f"data.folder: {folder} is not a folder; point it at the IDX files")
    for path in sorted(folder.iterdir()):
        if re.sub(r"[._]", "-", path.name.lower()) in (name, f"{name}-gz") and path.is_file():
            return path
    raise AbsentError(f"data.folder: {folder} has no {name} or {name}.gz; put that file there")


def read_bytes(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise damaged(path, str(error)) from error
    if len(content) > MAX_BYTES:
        raise too_large(path)
    return content


def parse(path: Path, content: bytes, rank: int) -> Array:
    header = 4 + 4 * rank
    if content[:4] != _UNSIGNED_BYTES + bytes([rank]) or len(content) < header:
        raise damaged(path, f"it does not start like an IDX file of bytes in {rank} dimensions")
    shape = np.frombuffer(content, ">u4", rank, 4).tolist()
    if len(content) - header != math.prod(shape) or not all(shape):
        raise damaged(
            path, f"its header promises {math.prod(shape):,} values, not {len(content) - header:,}"
        )
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path}: damaged ({reason}); replace it with a fresh copy")
