"""Experiments from stored runs."""

from testbed.core.config.experiment import Experiment


def as_first_released(experiment: Experiment) -> Experiment:
    """A run that began without ``data.inputs`` read whatever it was given as pictures."""
    data = experiment.data
    if data.inputs or not data.may_be_anything:
        return experiment
    return experiment.model_copy(update={"data": data.model_copy(update={"inputs": "pictures"})})
