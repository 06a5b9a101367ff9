"""``inspect`` against reading a whole recording with the sigmf package and SciPy's Welch."""

import time
import tracemalloc

import numpy as np
import sigmf
from scipy.signal import welch

from tests.recordings import findings, write_pair

SAMPLES = 2**23


def cost(work):
    """CPU seconds, and the peak of allocated megabytes in a second call."""
    started = time.process_time()
    work()
    seconds = time.process_time() - started
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def test_inspect_is_as_quick_as_a_whole_read_in_a_fraction_of_its_memory(tmp_path):
    values = np.random.default_rng(0).integers(-2048, 2048, 2 * SAMPLES, dtype="<i2")
    path = write_pair(tmp_path / "a", values.tobytes(), "ci16_le")
    ours = cost(lambda: findings(path))
    plain = cost(
        lambda: welch(
            sigmf.fromfile(path).read_samples(), nperseg=1024, detrend=False, return_onesided=False
        )
    )
    for name, (seconds, megabytes) in {"inspect": ours, "sigmf and scipy": plain}.items():
        print(f"\n{name}: {SAMPLES / seconds / 1e6:.1f} MS/s, {megabytes:.0f} MB")
    assert ours[0] < 2 * plain[0] and ours[1] < plain[1] / 5
