"""Which training samples each device holds."""

import numpy as np

from testbed.core.config.experiment import MAX_DEVICES, Experiment
from testbed.core.config.learning import BY_LABEL, Data
from testbed.core.errors import InfeasibleSettings, InputError
from testbed.core.seeds import generator
from testbed.core.task import Targets
from testbed.core.units import Array
from testbed.learning.owners import numbered
from testbed.learning.splits import Split

_TOO_MANY = f"the limit is {MAX_DEVICES:,}, so merge some or leave them out"


def stated_counts(experiment: Experiment) -> Array | None:
    """Each device's size, ``[devices]``, or None if the data decide it, since all are used."""
    data, devices = experiment.data, experiment.devices
    if data.partition == "given":
        return None
    if data.sample_counts:
        if len(data.sample_counts) != devices:
            raise InfeasibleSettings(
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


def require_room_for_labels(experiment: Experiment) -> None:
    data, counts = experiment.data, stated_counts(experiment)
    if data.every_label and counts is not None and counts.sum() < data.classes:
        raise InfeasibleSettings(
            f"data.{_size_key(data)}: the devices have {counts.sum():,} samples in all, too few "
            f"for the {data.classes:,} labels of data.classes; raise it, or set "
            "data.every_label = false"
        )


def shares_of(experiment: Experiment, train: Split, targets: Targets) -> list[Array]:
    """Indices into the training set for each device."""
    data, labels = experiment.data, train.labels
    if targets != "classes":  # They are dealt as if all had one label.
        labels, plain = np.zeros(len(labels), np.int8), {"every_label": False}
        experiment = experiment.model_copy(update={"data": data.model_copy(update=plain)})
    if train.owners is None:
        return (local_shares if data.partition == "local" else partition)(experiment, labels)
    _require_labels(experiment, labels)
    names, devices = numbered(train.owners)
    if len(names) != experiment.devices:
        raise InfeasibleSettings(
            f"devices is {experiment.devices}, and {data.file or data.source} names "
            f"{len(names):,} ({', '.join(map(str, names[:5]))}{', ...' * (len(names) > 5)}); "
            + (f"set devices = {len(names)}" if len(names) <= MAX_DEVICES else _TOO_MANY)
        )
    return _grouped(np.arange(len(devices)), devices, len(names))


def has_default_partition(experiment: Experiment) -> bool:
    """A worker's or a node's copy was not loaded, and does not tell what the user gave."""
    given = experiment.given
    return bool(given.source) and "data.partition" not in given.origins


def require_a_choice(experiment: Experiment, train: Split) -> None:
    """Dealing such data anew would hide how much their devices differ."""
    if train.names_owners and has_default_partition(experiment):
        data = experiment.data
        raise InputError(
            f"data.partition is not set, and {data.file or data.source} names each sample's "
            "device; set it to 'given' to keep the samples with their devices, or to "
            f"'{data.partition}' to deal them anew"
        )


def require_labels_to_deal(data: Data, targets: Targets) -> None:
    if targets != "classes" and data.partition in BY_LABEL:
        raise InputError(
            f"data.partition: '{data.partition}' deals the samples by their class, and the task's "
            f"targets are {targets}; use 'iid', 'given' or 'local'"
        )


def partition(experiment: Experiment, labels: Array) -> list[Array]:
    """Drawn by the seed. No sample is used twice."""
    data, counts = experiment.data, stated_counts(experiment)
    _require_labels(experiment, labels)
    if counts is None:
        if data.partition == "one-label":
            return _whole_labels(experiment, labels)
        if len(labels) < experiment.devices:
            raise InfeasibleSettings(
                f"devices: {experiment.devices} cannot share {len(labels)} training samples; "
                "use fewer devices, or more data"
            )
        counts = _sizes(_weights(experiment), 1, len(labels) - experiment.devices)
    if counts.sum() > len(labels):
        raise too_few(data, f"{len(counts)} devices with {counts.sum():,} samples in all")
    rng = generator(experiment.seed, "partition")
    order = rng.permutation(len(labels))
    if data.partition == "iid":
        shares = np.split(order, counts.cumsum())[:-1]
    elif data.partition == "shards":
        shares = _shards(rng, order[: counts.sum()], labels, counts, data.shards_per_device)
    elif data.partition == "one-label" and data.every_label and len(counts) < data.classes:
        shares = _labels_in_turn(data, order, labels, counts)
    else:
        pools = _grouped(order, labels[order], data.classes)
        sizes = np.array([len(pool) for pool in pools])
        if data.partition == "dirichlet":
            table = _dirichlet(rng, counts, sizes, data.concentration)
        else:
            held = np.arange(len(counts))[:, None] % data.classes == np.arange(data.classes)
            table = counts[:, None] * held
        if (short := np.flatnonzero(table.sum(axis=0) > sizes)).size:
            raise too_few(data, f"the devices with label {short[0]}")
        ends = table.cumsum(axis=0)
        shares = [
            np.concatenate([pools[k][end[k] - row[k] : end[k]] for k in np.flatnonzero(row)])
            for row, end in zip(table, ends, strict=True)
        ]
    return [np.sort(share) for share in _with_every_label(experiment, shares, labels)]


def local_shares(experiment: Experiment, labels: Array) -> list[Array]:
    """Each device's own draw, were it on this node. It is short if the node has too little."""
    if (counts := stated_counts(experiment)) is None:
        return [np.arange(len(labels))] * experiment.devices
    shares = [
        generator(experiment.seed, "partition", device).choice(len(labels), count, replace=False)
        for device, count in enumerate(counts.clip(max=len(labels)).tolist())
    ]
    return [np.sort(share) for share in _with_every_label(experiment, shares, labels)]


def _require_labels(experiment: Experiment, labels: Array) -> None:
    data, sizes = experiment.data, np.bincount(labels, minlength=experiment.data.classes)
    lacking, found = np.flatnonzero(sizes == 0), np.flatnonzero(sizes)
    is_dealt = data.partition == "one-label" and (lacking < experiment.devices).any()
    if not lacking.size or not (data.every_label or is_dealt):
        return
    remedy = f"set data.classes = {len(found)}"
    if len(found) == 1:
        remedy = f"all have the label {found[0]}, so correct the labels"
    elif found[-1] >= len(found):
        remedy = f"shift the labels to run from 0 to {len(found) - 1} and {remedy}"
    raise InputError(
        f"data.classes is {data.classes}, but no training sample has label {lacking[0]}"
        + f" or {len(lacking) - 1} more" * (len(lacking) > 1)
        + f"; {remedy}. To train with unused classes, set data.every_label = false"
        + " and data.partition = 'iid'" * (data.partition == "one-label")
    )


def _with_every_label(experiment: Experiment, shares: list[Array], labels: Array) -> list[Array]:
    """A sample of each label that the draw missed takes the place of one of the commonest."""
    chosen = np.concatenate(shares)
    missed = np.setdiff1d(labels, labels[chosen])
    if not (experiment.data.every_label and missed.size):
        return shares
    turns = _turns(labels[chosen])
    places = np.argsort(-turns, kind="stable")[: min(len(missed), np.count_nonzero(turns))]
    order = generator(experiment.seed, "missed labels").permutation(len(labels))
    found, first = np.unique(labels[order], return_index=True)
    chosen[places] = order[first[np.isin(found, missed)]][: len(places)]
    return np.split(chosen, np.cumsum([len(share) for share in shares[:-1]], dtype=int))


def _labels_in_turn(data: Data, order: Array, labels: Array, counts: Array) -> list[Array]:
    """Device m takes the labels m, m + devices and so on, in equal parts while they last."""
    order = order[np.argsort(_turns(labels[order]), kind="stable")]
    pools = _grouped(order, labels[order] % len(counts), len(counts))
    for device, (pool, count) in enumerate(zip(pools, counts, strict=True)):
        if count > len(pool):
            raise too_few(data, f"device {device}'s {count:,} samples")
    return [pool[:count] for pool, count in zip(pools, counts, strict=True)]


def _turns(labels: Array) -> Array:
    """For each sample, how many with its label come before it."""
    turns = np.empty_like(labels)
    for places in _grouped(np.arange(len(labels)), labels, 0):
        turns[places] = np.arange(len(places))
    return turns


def _grouped(values: Array, keys: Array, groups: int) -> list[Array]:
    """The values with key 0, those with key 1 and so on, each in their order."""
    ends = np.bincount(keys, minlength=groups).cumsum()
    return np.split(values[np.argsort(keys, kind="stable")], ends[:-1])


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
    for label, pool in enumerate(_grouped(order, labels[order] % groups, groups)):
        holders = range(label, devices, groups)
        if len(pool) < len(holders):
            raise InfeasibleSettings(
                f"data.partition: 'one-label' gives the label {label} to {len(holders)} of the "
                f"devices, and it has {len(pool)} training samples; use fewer devices, or 'iid'"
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
    return _grouped(chosen, owners, len(counts))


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


def too_few(data: Data, who: str) -> InputError:
    larger = "full MNIST with data.source = 'download'" if data.source == "sample" else "more data"
    return InfeasibleSettings(
        f"data.{_size_key(data)}: {who} need more than data.source = '{data.source}' has; "
        f"ask for fewer, or use {larger}"
    )


def _size_key(data: Data) -> str:
    return "sample_counts" if data.sample_counts else "samples_per_device"
