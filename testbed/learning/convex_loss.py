"""The task as a convex problem: its minimisers, and the constants that convergence bounds need."""

from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from testbed.core.errors import BenchError, InfeasibleSettings, InputError
from testbed.core.units import Array
from testbed.learning.learner import Learner
from testbed.learning.plain_softmax import as_flat, as_matrix, design_matrices, require_plain

_MAX_ITERATIONS = 20_000
_GRADIENT_TOLERANCE = 1e-5


class ConvexLoss:
    """Softmax regression in double precision, without clipping. Nothing is computed until used."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._classes = learner.experiment.data.classes
        self.strong_convexity = learner.experiment.learning.regularization

    @property
    def sample_counts(self) -> Array:
        return self._learner.sample_counts

    @cached_property
    def _shares(self) -> Array:
        """Of the devices in the loss."""
        experiment = self._learner.experiment
        sizes = (
            self.sample_counts if experiment.weighting == "samples" else np.ones(experiment.devices)
        )
        return sizes / sizes.sum()

    def require_the_bounds_terms(self) -> None:
        self._require_plain()
        if np.ptp(self._shares):
            raise InputError(
                "learning.weighting: the convergence bound is for devices that count alike; "
                "set it to 'equal', or give the devices one size"
            )

    @cached_property
    def smoothness(self) -> Array:
        """L_m = mu + |X_m|_2^2 / (2 n), ``[devices]``: softmax's Hessian is at most I / 2."""
        features, _ = self._data
        spectral = np.linalg.norm(features, ord=2, axis=(1, 2))
        return self.strong_convexity + spectral**2 / (2 * self.sample_counts)

    @cached_property
    def optimum(self) -> Array:
        """w*, the flat minimiser of the mean of the devices' losses."""
        return self.minimizer(self._shares)

    @cached_property
    def kappa(self) -> float:
        """The root mean square of the devices' gradient norms at the optimum, each as it counts."""
        weights = as_matrix(self.optimum, self._classes)
        features, _ = self._data
        _, residuals = self._fit(weights)
        gradients = residuals.transpose(0, 2, 1) @ features + self.strong_convexity * weights
        gradients *= (self._shares / self._shares.mean())[:, None, None]
        return float(np.sqrt(np.mean(np.sum(gradients**2, axis=(1, 2)))))

    def loss(self, model: Array) -> float:
        return self._weighted(as_matrix(model, self._classes).ravel(), self._shares)[0]

    def minimizer(self, participation: Array) -> Array:
        """w~, the flat minimiser of the devices' losses weighted by ``participation``."""
        self._require_plain()
        if self.strong_convexity <= 0:
            raise InfeasibleSettings(
                "without regularization the loss has no unique minimiser; "
                "set learning.regularization above 0"
            )
        result = minimize(
            self._weighted,
            np.zeros(len(self._learner.initial_model)),
            args=(participation,),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": 0, "gtol": 1e-8, "maxiter": _MAX_ITERATIONS},
        )
        if np.abs(result.jac).max() > _GRADIENT_TOLERANCE:
            raise BenchError("the loss's minimiser was not found; raise learning.regularization")
        return as_flat(result.x.reshape(self._classes, -1))

    def _require_plain(self) -> None:
        require_plain(
            self._learner,
            "the convergence bound, which 'optimized' minimises, holds",
            "run 'zero-bias' or 'min-variance'",
        )

    @cached_property
    def _data(self) -> tuple[Array, Array]:
        self._require_plain()
        features, labels = design_matrices(self._learner)
        return features.astype(float), labels[..., None] == np.arange(self._classes)

    def _fit(self, weights: Array) -> tuple[Array, Array]:
        """Each device's cross-entropy, and its slope in the logits ``[devices, n, classes]``."""
        features, wanted = self._data
        logs = log_softmax(features @ weights.T, axis=-1)
        counts = self.sample_counts
        entropies = -(wanted * logs).sum(axis=(1, 2)) / counts
        return entropies, (np.exp(logs) - wanted) / counts[:, None, None]

    def _weighted(self, values: Array, participation: Array) -> tuple[float, Array]:
        features, _ = self._data
        entropies, residuals = self._fit(values.reshape(self._classes, -1))
        slope = np.tensordot(residuals * participation[:, None, None], features, ((0, 1), (0, 1)))
        loss = participation @ entropies + self.strong_convexity / 2 * values @ values
        return float(loss), slope.ravel() + self.strong_convexity * values
