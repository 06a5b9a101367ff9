"""What a task of the user's own does not inherit from a built-in experiment."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from testbed.core.config.experiment import Experiment
from testbed.core.config.given import RECORDED
from testbed.core.config.learning import BUILT_IN_TASKS, BY_LABEL, LINEAR, Learning
from testbed.core.errors import InputError
from testbed.learning import idx, mnist

_FEDAVG = {"step_size": 1.0, "optimizer": "sgd", "gradient_bound": None}
"""With these the server's model becomes the mean of its clients' models."""


def for_its_own_task(experiment: Experiment, built_in_model: str) -> Experiment:
    """A built-in's sizes suit MNIST, and its gradient bound its own task and model on that."""
    given, data, learning = experiment.given.origins, experiment.data, experiment.learning
    if learning.client:
        _require_a_meant_step(experiment)
        defaults = {key: one for key, one in _FEDAVG.items() if f"learning.{key}" not in given}
        return experiment.model_copy(update={"learning": learning.model_copy(update=defaults)})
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
    if "learning.step_size" not in given and _averages_own_training(learning):
        step_size = learning.local_steps * learning.local_step_size
        learning = learning.model_copy(update={"step_size": step_size})
    return experiment.model_copy(update={"data": data, "learning": learning})


def _averages_own_training(learning: Learning) -> bool:
    if learning.task in BUILT_IN_TASKS or learning.optimizer == "adam":
        return False
    from testbed.learning.guarded_task import task_of

    return task_of(learning).trains


def _require_a_meant_step(experiment: Experiment) -> None:
    """A file that spells out every setting has a gradient's step, which is far too short."""
    given, learning = experiment.given.origins, experiment.learning
    step, client = given.get("learning.step_size"), given.get("learning.client")
    spelt_out = step and step == given.get("learning.local_step_size")
    if step and spelt_out and learning.step_size != 1 and client and client.rank != RECORDED:
        raise InputError(
            f"{step.where}: learning.step_size is {learning.step_size:g}, as for gradients, and "
            "FedAvg over learning.client takes 1 with the optimizer 'sgd'; set that, or to keep "
            "this step remove learning.local_step_size, which a client does not read"
        )


@cache
def _is_mnist(source: str, folder: str | None) -> bool:
    if source == "folder" and folder:
        name = "train-labels-idx1-ubyte"
        with suppress(InputError, OSError):
            return idx.read(idx.find(Path(folder), name), 1)[1] == mnist.CHECKSUMS[name]
    return source in ("sample", "download")
