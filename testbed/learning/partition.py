"""Which training samples each device holds."""

import numpy as np

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Data
from testbed.core.errors import InputError
from testbed.core.seeds import generator
from testbed.core.units import Array


def sample_counts(experiment: Experiment) -> Array:
    """Each device's size, ``[devices]``. It follows from the settings, so it needs no data.

    Sizes are log-normal, at least 1, and add up to ``devices * samples_per_device``.
    """
    data, devices = experiment.data, experiment.devices
    if data.sample_counts:
        if len(data.sample_counts) != devices:
            raise InputError(
                f"data.sample_counts has {len(data.sample_counts)} values but devices = {devices}; "
                "give one for each device"
            )
        return np.array(data.sample_counts)
    ends = generator(experiment.seed, "sizes").lognormal(0, data.size_spread, devices).cumsum()
    ends = np.rint(ends / ends[-1] * devices * (data.samples_per_device - 1)).astype(np.int64)
    return 1 + np.diff(ends, prepend=0)


def partition(experiment: Experiment, labels: Array) -> list[Array]:
    """Indices into the training set for each device, drawn by the seed. None is used twice."""
    data, counts = experiment.data, sample_counts(experiment)
    if counts.sum() > len(labels):
        raise _too_few(data, f"{len(counts)} devices with {counts.sum():,} samples in all")
    rng = generator(experiment.seed, "partition")
    order = rng.permutation(len(labels))
    if data.partition == "iid":
        shares = np.split(order, counts.cumsum())[:-1]
    elif data.partition == "shards":
        shares = _shards(rng, order[: counts.sum()], labels, counts, data.shards_per_device)
    else:
        pools = [order[labels[order] == label] for label in range(data.classes)]
        sizes = np.array([len(pool) for pool in pools])
        if data.partition == "dirichlet":
            table = _dirichlet(rng, counts, sizes, data.concentration)
        else:
            held = np.arange(len(counts))[:, None] % data.classes == np.arange(data.classes)
            table = counts[:, None] * held
        if (short := np.flatnonzero(table.sum(axis=0) > sizes)).size:
            raise _too_few(data, f"the devices with label {short[0]}")
        ends = table.cumsum(axis=0)
        shares = [
            np.concatenate([pools[k][end[k] - row[k] : end[k]] for k in np.flatnonzero(row)])
            for row, end in zip(table, ends, strict=True)
        ]
    return [np.sort(share) for share in shares]


def local_share(experiment: Experiment, device: int, available: int) -> Array:
    """A device's draw from its own node's data, whatever the other devices hold."""
    count = int(sample_counts(experiment)[device])
    if count > available:
        raise _too_few(experiment.data, f"device {device}'s {count:,} samples")
    rng = generator(experiment.seed, "partition", device)
    return np.sort(rng.choice(available, count, replace=False))


def _shards(
    rng: np.random.Generator, chosen: Array, labels: Array, counts: Array, each: int
) -> list[Array]:
    """Sort by label, cut into ``each`` shards for every device, and deal them at random."""
    chosen = chosen[np.argsort(labels[chosen], kind="stable")]
    sizes = ((counts[:, None] + np.arange(each)) // each).ravel()
    dealt = rng.permutation(len(sizes))
    owners = np.repeat(dealt // each, sizes[dealt])
    return [chosen[owners == device] for device in range(len(counts))]


def _dirichlet(
    rng: np.random.Generator, counts: Array, sizes: Array, concentration: float
) -> Array:
    """Samples of each label, ``[devices, classes]``. A device draws its mix of labels, and then
    its samples; when a label runs out it draws the rest from the others."""
    table, left = np.zeros((len(counts), len(sizes)), np.int64), sizes.copy()
    for row, count in zip(table, counts, strict=True):
        mix = rng.dirichlet(np.full(len(sizes), concentration)) + 1e-300
        while missing := count - row.sum():
            chances = mix * (left > 0)
            drawn = np.minimum(rng.multinomial(missing, chances / chances.sum()), left)
            row += drawn
            left -= drawn
    return table


def _too_few(data: Data, who: str) -> InputError:
    key = "sample_counts" if data.sample_counts else "samples_per_device"
    larger = "full MNIST with data.source = 'download'" if data.source == "sample" else "more data"
    return InputError(
        f"data.{key}: {who} need more than data.source = '{data.source}' has; "
        f"ask for fewer, or use {larger}"
    )
