"""The medium beside ten of GNU Radio's ``channel_model`` blocks, in CPU time on one core."""

import os
import time

import numpy as np
import pytest

from testbed.core.seeds import complex_normal
from tests.support import gnu_radio_channel, tuned_medium

SHOT, SHOTS = 13_000, 100


@pytest.fixture(autouse=True)
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    yield
    os.sched_setaffinity(0, cores)


@pytest.mark.radio_stack
@pytest.mark.parametrize(("clock", "ppm"), [("shared", 2.0), ("free", 25.0)])
def test_ten_links_render_twice_as_fast(clock, ppm, tmp_path):
    samples = complex_normal(np.random.default_rng(0), SHOT * SHOTS) * 0.05
    echoes = [{"delay_s": 3e-6, "power_db": -6.0}]

    def ours():
        air = tuned_medium(1e-15, clock, radios=11, base={}, oscillator_ppm=ppm, echoes=echoes)
        started = time.process_time()
        for tick in range(0, len(samples), SHOT):
            for sender in range(1, 11):
                air.emit(sender, tick, samples[tick : tick + SHOT])
            air.render(0, tick, SHOT)
            air.forget(1e9)
        return time.process_time() - started

    def theirs():
        drift = ppm * 1e-6 * (clock == "free")
        taps = [0.9, 0, 0, 0.45j]
        return gnu_radio_channel(tmp_path, samples, taps, 2400 * drift, 1 + drift, 10, 1e-3)[1]

    # Each pair runs back to back, under the same load from whatever else shares the processor.
    pairs = np.array([(ours(), theirs()) for _ in range(15)])
    ours_s, theirs_s = np.median(pairs, axis=0)
    ratio = np.median(pairs[:, 1] / pairs[:, 0])
    print(f"\n{clock}: medium {ours_s:.2f} s, GNU Radio {theirs_s:.2f} s, {ratio:.1f} times")
    assert ratio >= 2
