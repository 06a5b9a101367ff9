"""How much each device counts in the loss, and in the mean that the sums aim at."""

import numpy as np

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Weighting
from testbed.core.units import Array
from testbed.plugins.declarations import declared_by


def weighting_of(experiment: Experiment) -> Weighting:
    """Where nothing says which, a scheme that steers weighs by samples."""
    return experiment.weighting or ("samples" if declared_by(experiment.scheme).steers else "equal")


def weighed_counts(experiment: Experiment, sample_counts: Array) -> Array:
    """These, or ones."""
    return sample_counts if weighting_of(experiment) == "samples" else np.ones_like(sample_counts)
