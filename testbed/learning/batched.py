"""Many copies of the task's model, trained at once in two matrix products a round."""

import numpy as np
import torch

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning.task import Task, with_constant

MAX_VALUES = 2**27
"""Parameters and training logits, over all models."""
_MODELS_TESTED_AT_ONCE = 32


class BatchedData:
    """The task's data on its torch device, for any number of ``BatchedModels`` to share."""

    def __init__(self, task: Task) -> None:
        task.require_plain("trials can be batched", "repeat the run with other values of --seed")
        self.task = task
        self.classes = task.experiment.data.classes
        features, labels = task.design_matrices()
        by_device = torch.from_numpy(features)
        self.devices, self.samples = labels.shape
        self.features = by_device.flatten(0, 1).to(task.torch_device)
        self.features_by_pixel = self.features.T.contiguous()
        self.wanted = self.tensor(np.arange(self.classes)[:, None] == labels.ravel())
        self.sample_weights = self.tensor(np.repeat(1 / task.sample_counts, self.samples))
        # F F^T = X X^T for each device, with no more columns than X has rows.
        self.factors = torch.linalg.qr(by_device.mT, mode="r").R.mT.to(task.torch_device)
        test_images, self.test_labels = task.batch(None)
        self.test_features = self.tensor(with_constant(test_images.cpu().numpy()))

    def require_room(self, models: int) -> None:
        most = MAX_VALUES // (self.classes * sum(self.features.shape))
        if models > most:
            raise InputError(
                f"{models:,} trials at once do not fit, as this task allows {most:,}; "
                "lower --trials or data.samples_per_device"
            )

    def tensor(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self.task.torch_device)


class BatchedModels:
    """Models ``[variants, trials]`` of softmax regression, with ``Task``'s loss and clipping.

    No device's gradient g_m = R_m X_m + mu W is ever formed. With residuals R and logits Z,
    |g_m|^2 = |R_m F_m|^2 + 2 mu <R_m, Z_m> + mu^2 |W|^2 gives the clipping factors, and a weighted
    sum of the gradients is one product of the weighted residuals with all the images.
    """

    def __init__(self, data: BatchedData, variants: int, trials: int) -> None:
        data.require_room(variants * trials)
        self._data = data
        self._learning = data.task.experiment.learning
        start = data.tensor(data.task.as_matrix(data.task.initial_model))
        self._weights = start.repeat(variants, trials, 1, 1)
        self._evaluate()

    def step(self, shares: Array, noise_scales: Array, noise: Array) -> None:
        """w -= sum over m of shares_m clip(g_m) + noise_scale noise.

        ``shares`` is ``[variants, trials, devices]`` and ``noise_scales`` ``[variants, trials]``.
        All variants share ``noise``, ``[trials, dimension]``.
        """
        data, weights = self._data, self._weights
        clipped = data.tensor(shares) * self._clipping
        decay = 1 - self._learning.regularization * clipped.sum(dim=-1)
        weights.mul_(decay[..., None, None])
        weighted = (self._residuals * clipped[:, :, None, :, None]).flatten(0, 2).flatten(1)
        weights.flatten(0, 2).addmm_(weighted, data.features, alpha=-1)
        scales = data.tensor(noise_scales)[..., None, None]
        weights.addcmul_(scales, data.tensor(data.task.as_matrix(noise)), value=-1)
        self._evaluate()

    def accuracies(self) -> Array:
        """On the test set, ``[variants, trials]``."""
        data, counts = self._data, []
        for models in self._weights.flatten(0, 1).split(_MODELS_TESTED_AT_ONCE):
            logits = data.test_features @ models.flatten(0, 1).T
            logits = logits.unflatten(1, (-1, data.classes))
            counts.append((logits.argmax(dim=-1) == data.test_labels[:, None]).sum(dim=0))
        return torch.cat(counts).cpu().numpy().reshape(self.losses.shape) / len(data.test_labels)

    def flat(self) -> Array:
        """float32 ``[variants, trials, dimension]``, in the order of ``Task``'s vectors."""
        return self._data.task.as_flat(self._weights.cpu().numpy())

    def _evaluate(self) -> None:
        data, mu = self._data, self._learning.regularization
        by_device = (data.devices, data.samples)
        logits = self._weights @ data.features_by_pixel
        logs = logits.log_softmax(dim=2)
        squares = torch.linalg.vector_norm(self._weights.flatten(2), dim=-1).square()
        entropies = -(logs * data.wanted).sum(dim=2) @ data.sample_weights / data.devices
        self.losses: Array = (entropies + mu / 2 * squares).cpu().numpy().astype(float)

        residuals = logs.exp_().sub_(data.wanted).mul_(data.sample_weights).unflatten(-1, by_device)
        projected = residuals.flatten(0, 2).transpose(0, 1) @ data.factors
        fit = projected.view(data.devices, squares.numel(), -1).square().sum(dim=-1)
        cross = (residuals * logits.unflatten(-1, by_device)).sum(dim=2).sum(dim=-1)
        norms = fit.T.reshape(cross.shape) + 2 * mu * cross + mu**2 * squares[..., None]
        bound = self._learning.gradient_bound
        self._clipping = bound / norms.clamp(min=bound**2).sqrt()
        self._residuals = residuals
