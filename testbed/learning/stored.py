"""Experiments from stored runs."""

from testbed.core.config.experiment import Experiment


def as_first_released(experiment: Experiment) -> Experiment:
    """It read whatever it was given as pictures, and its devices could lack labels."""
    data = experiment.data
    inputs = data.inputs or ("pictures" if data.may_be_anything else None)
    data = data.model_copy(update={"inputs": inputs, "every_label": False})
    return experiment.model_copy(update={"data": data})
