"""All randomness comes from (seed, purpose, indices), so no draw depends on an earlier one."""

import zlib

import numpy as np

from testbed.core.units import Array


def generator(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    key = (zlib.crc32(purpose.encode()), *(index % 2**64 for index in indices))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def complex_normal(rng: np.random.Generator, count: int) -> Array:
    """Independent CN(0, 1) values, complex64 ``[count]``."""
    parts = rng.standard_normal(2 * count, dtype=np.float32)
    return parts.view(np.complex64) * np.float32(0.5**0.5)
