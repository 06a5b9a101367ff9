"""The link learns from its soundings how badly the channel fades."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from testbed.link.fading import FadingEvidence


def learnt(rician_k, rounds, devices, error_power=1e-4, seed=0):
    """After each round, which is sounded three times."""
    draws = np.random.default_rng(seed).normal(size=(rounds, devices, 2)) @ [1, 1j] / math.sqrt(2)
    faded = 1 / (rician_k + 1)
    evidence, ones, found = FadingEvidence(), np.ones(devices), []
    for index, row in enumerate(math.sqrt(1 - faded) + math.sqrt(faded + error_power) * draws, 1):
        sounded = SimpleNamespace(heard=ones, gains=abs(row), error_powers=error_power * ones)
        for _repeat in range(3):
            evidence.note(index, sounded, ones)
        found.append(evidence.rician_k)
    return found


@pytest.mark.parametrize("rician_k", [0, 1, 4, 16, 100, math.inf])
def test_it_approaches_the_true_factor_from_below(rician_k):
    found = learnt(rician_k, 200, 10)
    assert found[-1] == max(found) == rician_k


def test_a_still_channel_soon_has_no_deep_fade_allowed_for():
    assert learnt(math.inf, 2, 3)[-1] >= 2 and learnt(math.inf, 2, 10)[-1] == math.inf


def test_rayleigh_fading_is_hardly_ever_taken_for_less_even_with_one_device():
    assert sum(max(learnt(0, 10, 1, seed=seed)) > 0 for seed in range(500)) <= 1


def test_estimates_that_are_mostly_noise_prove_nothing():
    assert learnt(math.inf, 20, 3, error_power=3.0)[-1] == 0
