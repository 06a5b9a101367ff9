"""What a server's fixed antennas gain under Rayleigh fading: the table of ``docs/antennas.md``."""

import numpy as np

import testbed
from tests.support import bench, experiment

SCHEMES = "min-variance", "zero-bias", "vanilla", "bb-interior", "cotaf", "joint"
SEEDS, ROUNDS = 3, 20
CASES = {
    **{str(count): ("ideal", count) for count in (1, 2, 4, 8)},
    "4, on sim": ("sim", 4),
    "4, weakest": ("ideal", 4, "array.favours=weakest"),
    "4, once": ("ideal", 4, "array.aim=once"),
}


def error_db(folder, scheme, on, count, *settings):
    errors = []
    for seed in range(SEEDS):
        chosen = f"scheme={scheme}", f"link.server_antennas={count}", f"seed={seed}", *settings
        chosen = experiment(*chosen, f"rounds={ROUNDS}", base="baselines")
        run = testbed.run(chosen, bench(base=on), out=folder / str(seed))
        errors.append(np.nanmedian(run.rounds["channel_nmse_db"]))
    return np.mean(errors)


def test_four_antennas_beat_one_and_two_and_eight_beat_four(tmp_path):
    print("\n| Scheme |", " | ".join(CASES), "|")
    for scheme in SCHEMES:
        cases = [case for case in CASES.values() if scheme != "joint" or len(case) == 2]
        row = [error_db(tmp_path / scheme / str(k), scheme, *case) for k, case in enumerate(cases)]
        print(f"| `{scheme}` |", " | ".join(f"{error:.1f}" for error in row), "|", flush=True)
        assert row[3] < row[2] < min(row[:2])
