"""The Allan deviation of each oscillator, from phases that were all read against the server's.

What two radios' phases have in common is the server's, as in a three-cornered hat. With one radio
there is no third corner, and each end gets half of the variance.
"""

import numpy as np

from testbed.core.units import Array

_SHORTEST_BLOCKS = 4
_SPANS_IN_A_CAPTURE = 3
_FAINTEST = 1e-30


def spans_for(blocks: int) -> list[int]:
    """Octaves, in blocks."""
    octaves = (_SHORTEST_BLOCKS << k for k in range(blocks.bit_length()))
    return [span for span in octaves if _SPANS_IN_A_CAPTURE * span <= blocks]


def second_differences(values: Array, span: int) -> Array:
    return values[..., 2 * span :] - 2 * values[..., span:-span] + values[..., : -2 * span]


def allan_variances(leads: Array, span: int, noise: Array) -> tuple[Array, Array]:
    """E[(x(t + 2 tau) - 2 x(t + tau) + x(t))^2] / (2 tau^2) without a steady drift, and its
    standard error; ``[radios + 1]``, with the server's last.

    ``leads`` is x, ``[captures, radios, blocks]``, and both it and tau are in blocks. ``noise`` is
    the variance of each radio's readings, which is taken out.
    """
    bends = second_differences(leads, span)
    bends = bends - bends.mean(axis=(0, 2), keepdims=True)
    radios = bends.shape[1]
    products = bends @ bends.mT / bends.shape[-1] - 6 * np.diag(noise)
    both = np.diagonal(products, axis1=1, axis2=2)
    common, server = both / 2, both[:, 0] / 2
    if radios > 1:  # A steady radio is the better witness.
        trust = 1 / np.maximum(np.mean(bends**2, axis=(0, 2)), _FAINTEST) ** 2
        pairs = np.outer(trust, trust) * (1 - np.eye(radios))
        common = np.sum(products * pairs, axis=2) / pairs.sum(axis=1)
        server = np.sum(products * pairs, axis=(1, 2)) / pairs.sum()
    each = np.column_stack([both - common, server]) / (2 * span**2)
    return each.mean(axis=0), each.std(axis=0, ddof=1) / np.sqrt(len(each))
