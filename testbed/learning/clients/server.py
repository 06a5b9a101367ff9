"""The clients' model, as the controller holds it. It calls neither ``fit`` nor ``evaluate``."""

from collections.abc import Sequence

import numpy as np

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Learning
from testbed.core.errors import InputError
from testbed.core.reports import Fit
from testbed.core.units import Array
from testbed.learning.clients.code import ClientCode, apart
from testbed.learning.clients.interface import SETTING
from testbed.learning.learner import MAX_VALUES_A_ROUND
from testbed.learning.optimizer import ServerOptimizer

_ROUNDING = 1e-6


class ClientModel:
    local = None

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        code = ClientCode(experiment)
        self.code = code.sha256
        with apart():
            self._layout = code.first_model(0)
        self.initial_model = self._layout.first_model
        if experiment.devices * len(self.initial_model) > MAX_VALUES_A_ROUND:
            raise InputError(
                f"{SETTING}: {experiment.devices} devices with {len(self.initial_model):,} "
                f"parameters each exceed {MAX_VALUES_A_ROUND:,} values a round; lower either"
            )

    def server_optimizer(self, learning: Learning | None = None) -> ServerOptimizer:
        return ServerOptimizer(learning or self.experiment.learning, len(self.initial_model))

    def adopted(self, model: Array) -> Array:
        if model.shape != self.initial_model.shape:
            raise InputError(f"the checkpoint is of another model; undo the changes to {SETTING}")
        return model

    def named_parameters(self, model: Array) -> dict[str, Array]:
        return self._layout.arrays(model)

    def settled(self, before: Array, after: Array, fits: Sequence[Fit], shares: Array) -> Array:
        """The model ``after`` a step, with what noise must not touch put right.

        Integers move by their exact mean, cut to a whole number as loading it into torch would.
        A positive array that no client returned negative, such as a variance, has no negative mean.
        """
        layout, model = self._layout, after.copy()
        counted = [fit for fit in fits if shares[fit.device]]
        for index, at in enumerate(layout.places):
            if all(index in fit.unsigned for fit in counted) and (before[at] > 0).all():
                model[at] = _kept_positive(before[at], after[at])
        moved = np.zeros(len(layout.whole))
        for fit in (fit for fit in counted if fit.counted):
            places, changes = list(fit.counted), np.array(list(fit.counted.values()))
            _, ours, told = np.intersect1d(layout.whole, places, return_indices=True)
            moved[ours] += shares[fit.device] * changes[told]
        model[layout.whole] = np.trunc(np.round(before[layout.whole] + moved, 6))
        return model


def _kept_positive(before: Array, after: Array) -> Array:
    """An entry that rounding has taken to zero is tiny; one that went further stays as it was."""
    tiny = np.maximum(_ROUNDING * before, np.finfo(np.float32).tiny)
    return np.where(after <= 0, np.where(after < -tiny, before, tiny), after)
