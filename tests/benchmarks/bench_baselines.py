"""Each baseline with its defaults, for 200 rounds of ``biased-ota``, on both partitions."""

from itertools import product

import numpy as np

from testbed.baselines import BASELINES
from testbed.experiment.curves import train_all
from tests.support import bench, experiment

DATA = {"iid": ("data.partition=iid", "data.samples_per_device=100"), "one-label": ()}
BENCHES = "ideal", "sim"
SEEDS = range(3)


def test_on_iid_data_each_reaches_70_per_cent_and_sim_is_within_3_of_ideal():
    schemes = *BASELINES, "error-free"
    runs = train_all(
        {
            (scheme, data, on, seed): (
                experiment(f"scheme={scheme}", f"seed={seed}", "learning.accuracy_every=200", *own),
                bench(base=on),
            )
            for scheme, (data, own), on, seed in product(schemes, DATA.items(), BENCHES, SEEDS)
        }
    )
    ends = [(run.accuracies[-1], run.airtimes_s[-1], run.energies_j[-1]) for run in runs.values()]
    table = np.reshape(ends, (len(schemes), len(DATA), len(BENCHES), len(SEEDS), 3))
    print("\nscheme: iid on ideal, sim; one-label on ideal, sim; iid's ms a round; its mJ a round")
    for scheme, means in zip(schemes, table.mean(axis=3), strict=True):
        spent = (f"{value:7.2f}" for value in means[0, :, 1:].T.ravel() * 1e3 / 200)
        print(f"{scheme:20}", *(f"{value:.3f}" for value in means[..., 0].ravel()), *spent)
    iid = table[:, 0, ..., 0]
    print(f"iid: least {iid.min():.4f}, furthest apart {np.ptp(iid, axis=1).max():.4f}")
    assert iid.min() >= 0.70 and np.ptp(iid, axis=1).max() <= 0.03
