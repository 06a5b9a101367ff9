"""Unitary transforms along the last axis, and the lengths at which they are quick.

They are NumPy's, because importing SciPy's is a third of a node's start-up. Without a norm, NumPy
would work on single-precision samples in double precision, at several times the cost.
"""

from functools import lru_cache, partial

import numpy as np

fft = partial(np.fft.fft, norm="ortho")
ifft = partial(np.fft.ifft, norm="ortho")


@lru_cache(maxsize=1024)
def fast_length(least: int, odd_primes: tuple[int, ...] = (3, 5, 7, 11)) -> int:
    """The first length from ``least`` on that has no prime factors but 2 and these."""
    odd_parts = [1]
    for prime in odd_primes:
        for part in odd_parts:
            if part < least:
                odd_parts.append(part * prime)
    return min(part << ((least - 1) // part).bit_length() for part in odd_parts)
