"""Which training images each device holds."""

import numpy as np

from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.seeds import generator
from testbed.core.units import Array
from testbed.learning.mnist import CLASSES


def partition(experiment: Experiment, labels: Array) -> list[Array]:
    """Indices into the training set for each device, drawn by the seed. No image is used twice."""
    size = experiment.data.samples_per_device
    order = generator(experiment.seed, "partition").permutation(len(labels))
    if experiment.data.partition == "iid":
        pools = [order]
    else:
        pools = [order[labels[order] == label] for label in range(CLASSES)]
    shares = []
    for device in range(experiment.devices):
        turn, pool = divmod(device, len(pools))
        shares.append(pools[pool][turn * size : (turn + 1) * size])
        if len(shares[-1]) < size:
            raise InputError(
                f"data.samples_per_device: {experiment.devices} devices with {size} images each "
                f"need more than data.source = '{experiment.data.source}' has; "
                "lower either, or use the full set with data.source = 'download'"
            )
    return [np.sort(share) for share in shares]
