"""Batched trials against a plain loop, on an idle machine.

Both draw the same fades and noise, and compute every device's loss and clipped gradient. Neither
tests accuracy.
"""

import time

import numpy as np

from testbed.core.scheme import Trials
from testbed.experiment.fast_path import BatchedTraining, open_trial_setup
from tests.plain_loop import plain_loop
from tests.support import bench, experiment

TRIALS = Trials(64)
ROUNDS = 40
REPEATS = 7


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def batched(setup, variant, trials, rounds):
    training = BatchedTraining(setup, [variant], trials)
    for _ in range(rounds):
        training.step()
    return (training.models.flat()[0],)


def test_64_batched_trials_run_15_times_as_fast_as_a_plain_loop():
    seconds, models = {plain_loop: [], batched: []}, {}
    with open_trial_setup(experiment(), bench(base="ideal")) as setup:
        variant = setup.variant("zero-bias", 0.05)
        for _ in range(REPEATS):
            for method, taken in seconds.items():
                started = clocks()
                models[method] = method(setup, variant, TRIALS, ROUNDS)[0]
                taken.append(clocks() - started)
    plain, fast = (TRIALS.count * ROUNDS / np.median(taken, axis=0) for taken in seconds.values())
    ratio, cpu_ratio = fast / plain
    print(f"\nTrial-rounds a second: plain {plain[0]:.0f}, batched {fast[0]:.0f}")
    print(f"{ratio:.1f} times; in CPU time {cpu_ratio:.1f} times")
    np.testing.assert_allclose(models[batched], models[plain_loop], atol=1e-5)
    assert ratio >= 15
