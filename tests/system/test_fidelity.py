"""``sim`` beside ``ideal``, on links so quiet that noise hides no fault of the sum."""

import numpy as np
import pytest

import testbed
from testbed.core.units import db, energy
from tests.support import in_process

QUIET = {"devices": 4, "rounds": 3, "data.partition": "one-label", "data.samples_per_device": 10}
QUIET |= {"learning.gradient_bound": 10, "channel.path_loss_db": [80, 84, 88, 92]}
QUIET |= {"link.tx_power_dbm": 20, "link.noise_psd_dbm_per_hz": -164}
UNEQUAL = {"scheme": "min-variance", "channel.fading": "rician"}
ARRAY = {"array.antennas": 3, "array.region_wavelengths": 3, "array.effort": 0.1}
CASES = {
    "one value a symbol": ("biased-ota", UNEQUAL),
    "two values a symbol": ("biased-ota", UNEQUAL | {"link.values_per_symbol": 2}),
    "an array": ("movable-antenna", ARRAY),
}


def beside_ideal(name, changes):
    chosen = testbed.load_experiment(name, changes)
    true_gains = in_process("sim", {"simulation.gain_error_db": 0})
    return testbed.run(chosen, true_gains), testbed.run(chosen, "ideal")


@pytest.mark.parametrize("case", CASES)
def test_each_sum_arrives_as_planned_and_moves_the_model_as_on_ideal(case):
    name, changes = CASES[case]
    ours, ideal = beside_ideal(name, QUIET | changes)
    # With two values a symbol, phase wander alone puts one round in five above -27 dB.
    assert np.median(ours.rounds["channel_nmse_db"]) < -27
    np.testing.assert_allclose(ours.rounds["weights"], ideal.rounds["weights"], rtol=0.01)
    # The models start at zero, so this needs no audit.
    moved, exact = (result.model["1.weight"] for result in (ours, ideal))
    assert db(energy(moved - exact) / energy(exact)) < -27
    assert np.vdot(moved, exact) / energy(exact) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("case", CASES)
def test_where_noise_decides_the_error_it_is_as_large_as_on_ideal(case):
    name, changes = CASES[case]
    runs = beside_ideal(name, QUIET | changes | {"link.noise_psd_dbm_per_hz": -136})
    ours, ideal = (run.rounds["channel_nmse_db"] for run in runs)
    assert ideal.min() > -18
    assert np.mean(ours - ideal) == pytest.approx(0, abs=0.4)
