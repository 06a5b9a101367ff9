"""How the server moves the model, given the round's estimate g of the devices' mean vector.

sgd       w -= eta g
momentum  v = beta v + g;  w -= eta v
adam      m = beta m + (1 - beta) g;  s = beta2 s + (1 - beta2) g^2
          w -= eta (m / (1 - beta^t)) / (sqrt(s / (1 - beta2^t)) + epsilon)

Running statistics are no parameters, and take a step of their own.
"""

from collections.abc import Mapping

import numpy as np

from testbed.core.config.learning import Learning
from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning.statistics import Statistics

_ADAM_BETA2 = 0.999
_ADAM_EPSILON = 1e-8
_MOMENTS = {"sgd": (), "momentum": ("velocity",), "adam": ("mean", "square")}


class ServerOptimizer:
    """Vectors are float32 ``[dimension]``. No array is changed in place."""

    def __init__(
        self, learning: Learning, parameters: int, statistics: Statistics | None = None
    ) -> None:
        self._learning = learning
        self._parameters = parameters
        self._statistics = statistics
        moments = _MOMENTS[learning.optimizer]
        self._state = {key: np.zeros(parameters, np.float32) for key in moments}
        if learning.optimizer == "adam":
            self._state["steps"] = np.zeros(1, np.int64)

    def step(self, model: Array, estimate: Array, signs_only: bool = False) -> Array:
        count = self._parameters
        moved = self._descend(model[:count], estimate[:count])
        if self._statistics is None or not self._statistics.size:
            return moved
        statistics = self._statistics.step(model[count:], estimate[count:], signs_only)
        return np.concatenate([moved, statistics])

    def _descend(self, model: Array, estimate: Array) -> Array:
        state, beta = self._state, self._learning.momentum
        direction = estimate = estimate.astype(np.float32, copy=False)
        if self._learning.optimizer == "momentum":
            direction = state["velocity"] = beta * state["velocity"] + estimate
        elif self._learning.optimizer == "adam":
            state["steps"] = state["steps"] + 1
            state["mean"] = beta * state["mean"] + (1 - beta) * estimate
            state["square"] = _ADAM_BETA2 * state["square"] + (1 - _ADAM_BETA2) * estimate**2
            steps = int(state["steps"][0])
            spread = np.sqrt(state["square"] / (1 - _ADAM_BETA2**steps)) + _ADAM_EPSILON
            direction = state["mean"] / (1 - beta**steps) / spread
        return model - self._learning.step_size * direction

    def state(self) -> dict[str, Array]:
        """All that a checkpoint needs. It is empty for ``sgd``."""
        return dict(self._state)

    def restore(self, state: Mapping[str, Array]) -> None:
        if _layout(state) != _layout(self._state):
            raise InputError(
                f"the stored state is not that of learning.optimizer = "
                f"'{self._learning.optimizer}' for this model; use the run's own settings"
            )
        self._state = dict(state)


def _layout(state: Mapping[str, Array]) -> dict[str, object]:
    return {key: (value.shape, value.dtype) for key, value in state.items()}
