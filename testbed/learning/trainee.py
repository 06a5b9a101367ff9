"""What a run trains, as its controller sees it: a ``Learner``, or the model of a user's clients."""

from collections.abc import Sequence
from typing import Protocol

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Learning
from testbed.core.reports import Fit
from testbed.core.units import Array
from testbed.learning.clients.server import ClientModel
from testbed.learning.learner import Learner
from testbed.learning.optimizer import ServerOptimizer


class Trainee(Protocol):
    experiment: Experiment
    code: dict[str, str]
    """SHA-256 of the user's own code that was loaded, by setting."""

    @property
    def local(self) -> Learner | None:
        """With which the controller can read data and compute. Clients keep both to themselves."""

    @property
    def initial_model(self) -> Array: ...

    def server_optimizer(self, learning: Learning | None = None) -> ServerOptimizer: ...

    def settled(self, before: Array, after: Array, fits: Sequence[Fit], shares: Array) -> Array:
        """The model after a step, given what the devices have told beside the air."""

    def adopted(self, model: Array) -> Array:
        """A checkpoint's model."""

    def named_parameters(self, model: Array) -> dict[str, Array]: ...


def open_trainee(experiment: Experiment) -> Trainee:
    return ClientModel(experiment) if experiment.learning.client else Learner(experiment)
