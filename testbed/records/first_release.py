"""What the settings of a run meant, if the first release began it."""

from collections.abc import Mapping
from typing import Any

from testbed.core.config.experiment import Experiment


def as_it_began(experiment: Experiment, description: Mapping[str, Any]) -> Experiment:
    """That release read whatever it was given as pictures, and its devices could lack labels."""
    if not _began_there(description):
        return experiment
    data = experiment.data
    inputs = data.inputs or ("pictures" if data.may_be_anything else None)
    data = data.model_copy(update={"inputs": inputs, "every_label": False})
    return experiment.model_copy(update={"data": data})


def left_labels_out(settings: Mapping[str, Any], description: Mapping[str, Any]) -> bool:
    """Whether the run's devices had one label each, where these flat settings now deal all."""
    too_few = settings["devices"] < settings["data.classes"]
    return _began_there(description) and settings["data.partition"] == "one-label" and too_few


def _began_there(description: Mapping[str, Any]) -> bool:
    return bool(description) and "input_kind" not in description
