"""The medium beside GNU Radio's ``channel_model``, in CPU time on one core.

Both delay, resample, echo and turn ten links, add them, and add noise once. ``channel_model`` has
no converters, images, DC or phase wander, so the medium is timed without them, and with.
"""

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
def test_ten_links_render_three_times_as_fast(clock, ppm, tmp_path):
    samples = complex_normal(np.random.default_rng(0), SHOT * SHOTS) * 0.05
    echoes = [{"delay_s": 3e-6, "power_db": -6.0}]

    def ours(bare):
        flaws = {"oscillator_ppm": ppm, "echoes": echoes} | (
            {"phase_wander_deg": 0} if bare else {}
        )
        air = tuned_medium(1e-15, clock, radios=11, base={}, **flaws)
        for station in air.stations * bare:
            station.tx.radiate = station.rx.digitize = lambda samples, _tick: (samples, False)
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

    # Each three run back to back, under the same load from whatever else shares the processor.
    times = np.array([(ours(bare=True), ours(bare=False), theirs()) for _ in range(15)])
    same_s, whole_s, theirs_s = np.median(times, axis=0)
    same, whole = np.median(times[:, 2:] / times[:, :2], axis=0)
    print(
        f"\n{clock}: GNU Radio {theirs_s:.2f} s; medium {same_s:.2f} s, {same:.1f} times; "
        f"with all of the radios' flaws {whole_s:.2f} s, {whole:.1f} times"
    )
    assert same >= 3
