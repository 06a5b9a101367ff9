"""Many copies of the task's model, trained at once in a few matrix products a round."""

from collections.abc import Iterator

import numpy as np
import torch

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning.learner import Learner
from testbed.learning.plain_softmax import (
    as_flat,
    as_matrix,
    design_matrices,
    held_out_matrices,
    require_plain,
)
from testbed.learning.weighting import weighed_counts

MAX_VALUES = 2**27
"""Parameters and training logits, over all models."""
_MODELS_TESTED_AT_ONCE = 32


class BatchedData:
    """The task's data on its torch device, for any number of ``BatchedModels`` to share."""

    def __init__(self, learner: Learner) -> None:
        require_plain(learner, "trials can be batched", "use `testbed run --trials`")
        self.learner = learner
        self.classes = learner.experiment.data.classes
        test_features, test_labels = held_out_matrices(learner)
        features, labels = design_matrices(learner)
        self.devices, self.samples = labels.shape
        by_device = torch.from_numpy(features)
        # The samples are X = C Q^T, with orthonormal columns in Q.
        basis, coordinates = torch.linalg.qr(by_device.flatten(0, 1).T.double())
        self.host_basis = np.ascontiguousarray(basis.numpy().T, np.float32)
        self.basis = self.tensor(self.host_basis)
        self.coordinates = self.tensor(coordinates.numpy().T)
        # F^T F = X X^T for each device, with no more rows than X has.
        self.factors = torch.linalg.qr(by_device.mT, mode="r").R.to(learner.torch_device)
        self.wanted = self.tensor(labels[..., None] == np.arange(self.classes))[..., None]
        self.sample_weights = self.tensor(1 / learner.sample_counts)[:, None, None, None]
        sizes = weighed_counts(learner.experiment, learner.sample_counts)
        parts = self.tensor(-sizes.sum() / sizes)[:, None, None, None]
        self.loss_weights = (self.wanted * self.sample_weights / parts).flatten()
        self.test_features = self.tensor(test_features)
        self.test_labels = torch.from_numpy(test_labels).to(learner.torch_device)

    def require_room(self, models: int) -> None:
        most = MAX_VALUES // (self.classes * (self.basis.shape[1] + len(self.coordinates)))
        if models > most:
            raise InputError(
                f"{models:,} trials at once do not fit, as this task allows {most:,}; "
                "lower --trials, or set a smaller data.samples_per_device"
            )

    def tensor(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(
            self.learner.torch_device
        )


class BatchedModels:
    """Models ``[variants, trials]`` of softmax regression, with ``Learner``'s loss and clipping.

    No device's gradient g_m = R_m X_m + mu W is ever formed. With residuals R and logits Z,
    |g_m|^2 = |R_m F_m^T|^2 + 2 mu <R_m, Z_m> + mu^2 |W|^2 gives the clipping factors, and a
    weighted sum of the gradients is one product of the weighted residuals with all the samples.

    That product lies in the samples' span, which for the paper's task has an eighth of the pixels'
    dimensions. So a model is kept as W = N + (U - N Q) Q^T: U = W Q is trained, and N gathers the
    start and the noise. Only the noise, which all variants share, is multiplied at full size.

    N is ``[variants, trials, classes, pixels + 1]``. U and N Q are ``[span, classes, variants,
    trials]``, so that the short sums over classes and samples vectorise across the models.
    """

    def __init__(self, data: BatchedData, variants: int, trials: int) -> None:
        data.require_room(variants * trials)
        self._data = data
        self._learning = data.learner.experiment.learning
        start = data.tensor(as_matrix(data.learner.initial_model, data.classes))
        self._drift = start.repeat(variants, trials, 1, 1)
        self._drift_in_span = (data.basis @ start.T)[..., None, None].repeat(1, 1, variants, trials)
        self._in_span = self._drift_in_span.clone()
        self._evaluate()

    def step(self, shares: Array, noise_scales: Array, noise: Array) -> None:
        """w -= sum over m of shares_m clip(g_m) + noise_scale noise.

        ``shares`` is ``[variants, trials, devices]`` and ``noise_scales`` ``[variants, trials]``.
        All variants share ``noise``, ``[trials, dimension]``.
        """
        data, scales = self._data, self._data.tensor(noise_scales)
        clipped = data.tensor(shares.reshape(-1, data.devices).T) * self._clipping
        decay = (1 - self._learning.regularization * clipped.sum(dim=0)).view(scales.shape)
        added = as_matrix(noise, data.classes)
        self._drift.mul_(decay[..., None, None])
        self._drift.addcmul_(scales[..., None, None], data.tensor(added), value=-1)
        # The noise is drawn by NumPy, whose product is also twice as fast as torch's on AMD cores.
        product = data.host_basis @ added.reshape(-1, added.shape[-1]).T
        projected = data.tensor(product.reshape(-1, 1, *added.shape[:2]).transpose(0, 3, 1, 2))
        for part in (self._drift_in_span, self._in_span):
            part.mul_(decay).addcmul_(scales, projected, value=-1)
        weighted = self._residuals.mul_(clipped[:, None, None]).flatten(2).flatten(0, 1)
        self._in_span.flatten(1).addmm_(data.coordinates.T, weighted, alpha=-1)
        self._evaluate()

    def norms(self) -> Array:
        """Of the clipped gradients, ``[variants, trials, devices]``."""
        norms = self._squared_norms.clamp(min=0).sqrt() * self._clipping
        return norms.T.cpu().numpy().astype(float).reshape(*self.losses.shape, -1)

    def accuracies(self) -> Array:
        """On the test set, ``[variants, trials]``."""
        counts = [self._right(logits) for logits in self._test_logits()]
        return self._means(counts)

    def metrics(self) -> dict[str, Array]:
        """Those of classification, each ``[variants, trials]``."""
        counts, entropies, labels = [], [], self._data.test_labels
        for logits in self._test_logits():
            counts.append(self._right(logits))
            logs = logits.log_softmax(dim=1)
            entropies.append(-logs.gather(1, labels.expand(len(logs), 1, -1)).sum(dim=(1, 2)))
        return {"accuracy": self._means(counts), "test_loss": self._means(entropies)}

    def flat(self) -> Array:
        """float32 ``[variants, trials, dimension]``, in the order of ``Learner``'s vectors."""
        return as_flat(self._weights().cpu().numpy())

    def _test_logits(self) -> Iterator[torch.Tensor]:
        """``[models, classes, samples]``, for some of the models at a time."""
        data = self._data
        for models in self._weights().flatten(0, 1).split(_MODELS_TESTED_AT_ONCE):
            yield (models.flatten(0, 1) @ data.test_features.T).unflatten(0, (-1, data.classes))

    def _right(self, logits: torch.Tensor) -> torch.Tensor:
        return (logits.max(dim=1).indices == self._data.test_labels).sum(dim=1)

    def _means(self, sums: list[torch.Tensor]) -> Array:
        totals = torch.cat(sums).cpu().numpy().astype(float)
        return totals.reshape(self.losses.shape) / len(self._data.test_labels)

    def _weights(self) -> torch.Tensor:
        learnt = (self._in_span - self._drift_in_span).permute(2, 3, 1, 0).contiguous()
        return self._drift + learnt @ self._data.basis

    def _evaluate(self) -> None:
        data, mu = self._data, self._learning.regularization
        by_sample = (data.devices, data.samples, data.classes, -1)
        logits = (data.coordinates @ self._in_span.flatten(1)).view(by_sample)
        logs = logits.log_softmax(dim=2)
        squares = torch.linalg.vector_norm(self._drift.flatten(2), dim=-1).square().flatten()
        in_span = self._in_span.square().addcmul_(
            self._drift_in_span, self._drift_in_span, value=-1
        )
        squares += in_span.sum(dim=(0, 1)).flatten()
        losses = data.loss_weights @ logs.flatten(0, 2) + mu / 2 * squares
        self.losses: Array = losses.view(self._drift.shape[:2]).cpu().numpy().astype(float)

        self._residuals = logs.exp_().sub_(data.wanted).mul_(data.sample_weights)
        fit = (data.factors @ self._residuals.flatten(2)).view(data.devices, -1, len(squares))
        cross = logits.mul_(self._residuals).sum(dim=(1, 2))
        self._squared_norms = fit.square_().sum(dim=1) + 2 * mu * cross + mu**2 * squares
        self._clipping = torch.ones_like(self._squared_norms)
        if bound := self._learning.gradient_bound:
            self._clipping = bound / self._squared_norms.clamp(min=bound**2).sqrt()
