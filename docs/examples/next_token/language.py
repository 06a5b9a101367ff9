"""A made-up language, in which a token mostly is the sum of the two before it."""

import numpy as np

TOKENS = 7
LENGTH = 12
SLIPS = 0.05
"""The share of the tokens that are drawn at random."""


def read(split: str) -> tuple[np.ndarray, np.ndarray]:
    """Each sequence, and as its targets the same sequence one token later."""
    rng = np.random.default_rng(["train", "test"].index(split))
    text = rng.integers(TOKENS, size=(1000, LENGTH + 1))
    for place in range(2, LENGTH + 1):
        follows = rng.random(len(text)) > SLIPS
        text[follows, place] = text[follows, place - 2 : place].sum(axis=1) % TOKENS
    return text[:, :-1], text[:, 1:]
