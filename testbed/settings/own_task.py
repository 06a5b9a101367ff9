"""What a task of the user's own does not inherit from a built-in experiment."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import BY_LABEL, LINEAR
from testbed.core.errors import InputError
from testbed.learning import idx, mnist


def for_its_own_task(experiment: Experiment, built_in_model: str) -> Experiment:
    """A built-in's sizes suit MNIST, and its gradient bound its own task and model on that."""
    given, data, learning = experiment.given.origins, experiment.data, experiment.learning
    own_data = "data.source" in given and not _is_mnist(data.source, data.folder)
    same_model = learning.model == built_in_model or {learning.model, built_in_model} <= set(LINEAR)
    own_model = not same_model or learning.task != "classification"
    if (
        learning.task == "regression"
        and data.partition in BY_LABEL
        and "data.partition" not in given
    ):
        data = data.model_copy(update={"partition": "iid"})
    if own_data and "data.samples_per_device" not in given:
        data = data.model_copy(update={"samples_per_device": None})
    if (own_data or own_model) and "learning.gradient_bound" not in given:
        learning = learning.model_copy(update={"gradient_bound": None})
    return experiment.model_copy(update={"data": data, "learning": learning})


@cache
def _is_mnist(source: str, folder: str | None) -> bool:
    if source == "folder" and folder:
        name = "train-labels-idx1-ubyte"
        with suppress(InputError, OSError):
            return idx.read(idx.find(Path(folder), name), 1)[1] == mnist.CHECKSUMS[name]
    return source in ("sample", "download")
