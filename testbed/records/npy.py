"""What an array in a NumPy archive says of itself, before any of its values are read."""

from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy


def shape_and_dtype(archive: ZipFile, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    with archive.open(name) as member:
        is_first = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
    return shape, dtype
