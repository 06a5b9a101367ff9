"""The link learns from its soundings whether the channel fades."""

from types import SimpleNamespace

import numpy as np
import pytest

from testbed.link.fading import FadingEvidence
from testbed.schemes.fading_law import outage


def rounds_until_still(gains, error_power=1e-4):
    """``gains`` is ``[rounds, devices]``, with an rms of 1."""
    evidence, ones = FadingEvidence(), np.ones(gains.shape[1])
    for index, row in enumerate(gains, 1):
        for _repeat in range(3):
            sounded = SimpleNamespace(heard=ones, gains=row, error_powers=error_power * ones)
            evidence.note(index, sounded, ones)
        if evidence.still:
            return index
    return None


@pytest.mark.parametrize(("devices", "rounds"), [(10, 1), (3, 2), (1, 6)])
def test_a_still_channel_is_known_for_one_within_a_few_rounds(devices, rounds):
    noisy = 1 + 0.007 * np.random.default_rng(0).normal(size=(20, devices))
    assert rounds_until_still(noisy) == rounds


def test_a_fading_one_is_hardly_ever_taken_for_still_even_with_one_device():
    fades = np.sqrt(np.random.default_rng(0).exponential(size=(3000, 8, 1)))
    assert sum(rounds_until_still(run) is not None for run in fades) <= 2


def test_estimates_that_are_mostly_noise_prove_nothing():
    assert rounds_until_still(np.ones((20, 3)), error_power=1.0) is None


@pytest.mark.parametrize("rician_k", [0, 1, 10])
def test_until_then_a_deep_fade_is_no_likelier_than_it_is_taken_to_be(rician_k):
    shares = np.linspace(0.01, 0.7, 20)
    assert (outage(shares, rician_k) <= FadingEvidence().odds_below(shares) + 1e-12).all()
