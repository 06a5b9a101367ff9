"""Which training samples each device holds."""

import numpy as np

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Data
from testbed.core.errors import InputError
from testbed.core.seeds import generator
from testbed.core.units import Array


def stated_counts(experiment: Experiment) -> Array | None:
    """Each device's size, ``[devices]``, or None if the data decide it, since all are used."""
    data, devices = experiment.data, experiment.devices
    if data.sample_counts:
        if len(data.sample_counts) != devices:
            raise InputError(
                f"data.sample_counts has {len(data.sample_counts)} values but devices = {devices}; "
                "give one for each device"
            )
        return np.array(data.sample_counts)
    if data.samples_per_device:
        return _sizes(_weights(experiment), devices, data.samples_per_device - 1)
    whole_labels = data.partition == "one-label" and devices <= data.classes
    if data.size_spread and (whole_labels or data.partition == "local"):
        raise InputError(
            f"data.size_spread would be ignored, as with '{data.partition}' each device takes all "
            "that there is for it; set data.samples_per_device too, or leave it out"
        )
    return None


def partition(experiment: Experiment, labels: Array) -> list[Array]:
    """Indices into the training set for each device, drawn by the seed. None is used twice."""
    data, counts = experiment.data, stated_counts(experiment)
    if counts is None:
        if data.partition == "one-label":
            return _whole_labels(experiment, labels)
        if len(labels) < experiment.devices:
            raise InputError(
                f"devices: {experiment.devices} cannot share {len(labels)} training samples; "
                "use fewer devices, or more data"
            )
        counts = _sizes(_weights(experiment), 1, len(labels) - experiment.devices)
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
    if (counts := stated_counts(experiment)) is None:
        return np.arange(available)
    count = int(counts[device])
    if count > available:
        raise _too_few(experiment.data, f"device {device}'s {count:,} samples")
    rng = generator(experiment.seed, "partition", device)
    return np.sort(rng.choice(available, count, replace=False))


def _weights(experiment: Experiment) -> Array:
    rng = generator(experiment.seed, "sizes")
    return rng.lognormal(0, experiment.data.size_spread, experiment.devices)


def _sizes(weights: Array, groups: int, each: int) -> Array:
    """One sample for every weight, and ``groups * each`` more in proportion."""
    ends = weights.cumsum()
    return 1 + np.diff(np.rint(ends / ends[-1] * groups * each).astype(np.int64), prepend=0)


def _whole_labels(experiment: Experiment, labels: Array) -> list[Array]:
    """Devices with the same label divide it. Too few devices take the labels in turn."""
    devices, weights = experiment.devices, _weights(experiment)
    groups = min(devices, experiment.data.classes)
    order = generator(experiment.seed, "partition").permutation(len(labels))
    shares: dict[int, Array] = {}
    for label in range(groups):
        pool, holders = order[labels[order] % groups == label], range(label, devices, groups)
        if len(pool) < len(holders):
            raise InputError(
                f"data.partition: 'one-label' gives the label {label} to {len(holders)} of the "
                f"devices, and it has {len(pool)} training samples; correct data.classes, "
                "or use 'iid'"
            )
        sizes = _sizes(weights[holders], 1, len(pool) - len(holders))
        shares |= zip(holders, np.split(pool, sizes.cumsum()[:-1]), strict=True)
    return [np.sort(shares[device]) for device in range(devices)]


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
