"""The search that gave the baselines their defaults: nine candidates and eight tasks for each."""

from itertools import product

import numpy as np
import pytest

from testbed.experiment.curves import Curve, train_all
from tests.support import bench, experiment

CUTOFFS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.8)
FEW_CUTOFFS = (0.03, 0.1, 0.3)
MAGNITUDES = (0.045, 0.135, 0.4)
CUTOFF, MAGNITUDE = "scheme_options.cutoff", "coding_options.magnitude"
GRIDS = {
    "truncated-inversion": {CUTOFF: CUTOFFS},
    "cotaf": {CUTOFF: CUTOFFS},
    "one-bit": {CUTOFF: FEW_CUTOFFS, MAGNITUDE: MAGNITUDES},
    "sparse": {
        "coding_options.measurements": (0.2, 0.35, 0.5),
        "coding_options.kept": (0.03, 0.1, 0.3),
    },
    "majority-vote": {"scheme_options.compensation": (0.0, 0.5, 1.0), MAGNITUDE: MAGNITUDES},
    "orthogonal": {CUTOFF: CUTOFFS},
    "digital": {CUTOFF: FEW_CUTOFFS, "coding_options.bits": (1, 2, 4)},
}
DATA = ((), ("data.partition=iid", "data.samples_per_device=100"))
TASKS = [
    (*data, f"link.noise_psd_dbm_per_hz={noise}", f"seed={seed}", "learning.accuracy_every=5")
    for seed, (data, noise, _) in enumerate(product(DATA, (-174, -159), range(2)), 100)
]
AS_GOOD = 0.001


def recoverable(candidate):
    """Error feedback counts what a device keeps as delivered, so it must be within AMP's reach."""
    kept, measured = (candidate.get(f"coding_options.{key}") for key in ("kept", "measurements"))
    return kept is None or kept <= 0.3 * measured


@pytest.mark.parametrize("scheme", GRIDS)
def test_the_defaults_are_the_most_accurate(scheme):
    grid = GRIDS[scheme]
    candidates = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    settings = [[f"{key}={value}" for key, value in one.items()] for one in candidates]
    runs = train_all(
        {
            (k, task): (experiment(f"scheme={scheme}", *own, *task), bench(base="ideal"))
            for (k, own), task in product(enumerate(settings), TASKS)
        }
    )
    scores = [
        (run.final_accuracy, run.airtimes_s[-1]) if isinstance(run, Curve) else (0, 0)
        for run in runs.values()
    ]
    accuracies, airtimes_s = np.reshape(scores, (len(candidates), len(TASKS), 2)).mean(axis=1).T
    accuracies[[not recoverable(one) for one in candidates]] *= -1
    best = accuracies.argmax()
    if scheme == "digital":  # It can buy any accuracy with airtime.
        best = np.where(accuracies >= accuracies[best] - AS_GOOD, airtimes_s, np.inf).argmin()
    print(f"\n{scheme}")
    for k, own in enumerate(settings):
        print(f"{'*' * int(k == best):1} {abs(accuracies[k]):.4f} {airtimes_s[k]:7.2f} s ", *own)
    assert experiment(f"scheme={scheme}", *settings[best]) == experiment(f"scheme={scheme}")
