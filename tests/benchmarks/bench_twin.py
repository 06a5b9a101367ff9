"""The link test on twins, against that on the benches that they were measured on."""

import numpy as np
import pytest

from tests.support import IN_PROCESS
from tests.twins import drawn_bench, link_test_db, twin_of, write_bench

SHOTS = "--shots", 100


@pytest.mark.parametrize("draw", [0, 1])
def test_twenty_hidden_benches(draw, tmp_path):
    """The twin with another seed has other noise, wander and phases than the bench had."""
    rows = []
    for index in range(20):
        (folder := tmp_path / str(index)).mkdir()
        hidden = write_bench(folder, table := drawn_bench(draw, index))
        seed, other = ("--seed", 20 * draw + index), ("--seed", 1000 + index)
        twin = twin_of(folder, hidden, *seed, *IN_PROCESS)
        runs = (hidden, seed), (twin, seed), (twin, other)
        rows.append([link_test_db(folder, bench, *SHOTS, *own) for bench, own in runs])
        print(f"{index:2} {table['clock']:6}", *(f"{one:7.2f}" for one in rows[-1]), flush=True)
    truth, *twins = np.array(rows).T
    misses = np.abs(twins - truth)
    print(f"from {truth.min():.1f} to {truth.max():.1f} dB")
    for name, own in zip(("the same seed", "another seed"), misses, strict=True):
        print(f"{name}: {np.sum(own <= 1)} within 1 dB", end=", ")
        print(f"median {np.median(own):.2f}, worst {own.max():.2f}")
    assert np.ptp(truth) >= 20 and np.sum(misses[0] <= 1) >= 18


@pytest.mark.radio_stack
@pytest.mark.parametrize("name", ["emulated-pluto", "emulated-usrp"])
def test_an_emulated_bench(name, tmp_path):
    twin = link_test_db(tmp_path, twin_of(tmp_path, name))
    truth = link_test_db(tmp_path, name, in_process=False)
    print(f"\n{name}: {truth:.2f} dB, and its twin {twin:.2f} dB")
    assert twin == pytest.approx(truth, abs=2)
