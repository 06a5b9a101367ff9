"""The link test on twins, against that on the benches that they were measured on."""

import numpy as np
import pytest

from tests.support import IN_PROCESS
from tests.twins import drawn_bench, link_test_db, twin_of, write_bench

BENCHES = 20


def test_twenty_hidden_benches(tmp_path):
    """With another seed, a twin has other noise, wander and phases than its bench had."""
    pairs = {"100 sums": [], "100 sums, and another seed on the twin": [], "20 sums": []}
    for index in range(BENCHES):
        (folder := tmp_path / str(index)).mkdir()
        hidden = write_bench(folder, table := drawn_bench(0, index))
        twin = twin_of(folder, hidden, "--seed", index, *IN_PROCESS)
        runs = [(bench, shots, index) for shots in (100, 20) for bench in (hidden, twin)]
        errors_db = [
            link_test_db(folder, bench, "--shots", shots, "--seed", seed)
            for bench, shots, seed in (*runs, (twin, 100, BENCHES + index))
        ]
        print(f"{index:2} {table['clock']:6}", *(f"{one:7.2f}" for one in errors_db), flush=True)
        for rows, columns in zip(pairs.values(), ([0, 1], [0, 4], [2, 3]), strict=True):
            rows.append(np.take(errors_db, columns))
    for name, rows in pairs.items():
        misses = np.abs(np.diff(rows))
        print(f"{name}: {np.sum(misses <= 1)} within 1 dB", end=", ")
        print(f"median {np.median(misses):.2f}, worst {misses.max():.2f}")
    truths, twins = np.transpose(pairs["100 sums"])
    print(f"from {truths.min():.1f} to {truths.max():.1f} dB")
    assert np.ptp(truths) >= 20 and np.sum(np.abs(twins - truths) <= 1) >= 18


@pytest.mark.radio_stack
@pytest.mark.parametrize("name", ["emulated-pluto", "emulated-usrp"])
def test_an_emulated_bench(name, tmp_path):
    twin = link_test_db(tmp_path, twin_of(tmp_path, name))
    truth = link_test_db(tmp_path, name, in_process=False)
    print(f"\n{name}: {truth:.2f} dB, and its twin {twin:.2f} dB")
    assert twin == pytest.approx(truth, abs=2)
