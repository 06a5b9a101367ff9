"""Training with every solver's designs, on the ideal bench, over several channel draws."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from testbed.core.config.experiment import Experiment
from testbed.core.errors import BenchError
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport, Trials
from testbed.core.seeds import generator
from testbed.core.units import Array, db
from testbed.experiment.fast_path import BatchedTraining, TrialSetup
from testbed.learning.batched import BatchedData, BatchedModels
from testbed.learning.convex_loss import ConvexLoss
from testbed.learning.learner import Learner
from testbed.learning.plain_softmax import as_matrix, design_matrices
from testbed.link.uplink import open_batched
from testbed.schemes.joint import loss_bound
from testbed.settings.catalog import load_bench

METHODS = ("default", "pdd", "select-all", "dc", "fpa", "rma", "aps", "mrt")
MEASURES = ("accuracy", "test_loss", "selected", "r", "loss_bound")
_BUDGETS_AT_ONCE = 2
"""So that more levels of noise need no more memory."""


class _BySamples:
    """Exact sums, weighted as ``joint`` weighs them."""

    transport: Transport = "control-plane"

    def __init__(self, link: LinkStatistics) -> None:
        self._counts = link.sample_counts

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        counts = np.ones_like(knowledge.gains) * self._counts
        return Plan(counts, counts.sum(axis=-1))


@dataclass(frozen=True)
class Results:
    experiment: Experiment
    budgets: Mapping[str, float]
    """N0 in dBm/Hz, by name."""
    methods: Sequence[str]
    curves: dict[tuple[str, str], dict[str, Array]]
    """For a budget and a method, each measure as ``[rounds, draws]``."""
    error_free: dict[str, Array]
    """Accuracy and test loss, ``[rounds]``."""
    sample_counts: Array

    @property
    def sizes(self) -> str:
        least, most = int(self.sample_counts.min()), int(self.sample_counts.max())
        return f"{least}{f' to {most}' if most > least else ''} images each"

    @property
    def draws(self) -> int:
        return int(next(iter(self.curves.values()))["accuracy"].shape[-1])

    @property
    def setting(self) -> str:
        users, rounds = self.experiment.devices, self.experiment.rounds
        return f"{users} users, {self.sizes}, round {rounds}, {self.draws} draws"

    def noise_dbm(self, budget: str) -> float:
        """Over the whole band."""
        return round(self.budgets[budget] + db(self.experiment.link.bandwidth_hz), 2)

    def at(self, budgets: Iterable[str]) -> "Results":
        """Only these, in this order."""
        kept = {name: self.budgets[name] for name in budgets}
        curves = {(name, one): self.curves[name, one] for name in kept for one in self.methods}
        return replace(self, budgets=kept, curves=curves)

    def final(self, budget: str, method: str, measure: str) -> Array:
        return self.curves[budget, method][measure][-1]


class Study:
    """All methods meet the same data, and in each draw the same channel and noise."""

    def __init__(
        self, experiment: Experiment, budgets: Mapping[str, float], methods: Sequence[str]
    ) -> None:
        self._experiment, self._budgets, self._methods = experiment, budgets, methods
        self._cases = [(budget, method) for budget in budgets for method in methods]
        self._learner = Learner(experiment)
        self._data = BatchedData(self._learner)
        self._batch = _BUDGETS_AT_ONCE * len(methods)
        self._data.require_room(min(self._batch, len(self._cases)) + 1)
        self._bench = load_bench("ideal")

    def run(self, draws: int, announce: Callable[[str], None]) -> Results:
        tables = []
        seeds = generator(self._experiment.seed, "channel draws").integers(2**62, size=draws)
        for draw, seed in enumerate(seeds.tolist(), 1):
            announce(f"channel draw {draw} of {draws}")
            tables.append(self._train(seed))
        table = np.stack(tables, axis=-1)
        bound = self._bound()
        curves = {}
        for index, case in enumerate(self._cases):
            measured = table[:, :, index].swapaxes(0, 1)
            curves[case] = dict(zip(MEASURES, (*measured, bound(measured[-1])), strict=True))
        error_free = {"accuracy": table[:, 0, -1, 0], "test_loss": table[:, 1, -1, 0]}
        counts = self._learner.sample_counts
        return Results(self._experiment, self._budgets, self._methods, curves, error_free, counts)

    def _train(self, seed: int) -> Array:
        """``[rounds, measures, cases + 1]``; the last model learns without a channel."""
        starts = range(0, len(self._cases), self._batch)
        tables = [self._train_together(seed, self._cases[k : k + self._batch]) for k in starts]
        return np.concatenate([*(table[..., :-1] for table in tables), tables[0][..., -1:]], -1)

    def _train_together(self, seed: int, cases: Sequence[tuple[str, str]]) -> Array:
        step_size, table = self._experiment.learning.step_size, []
        with ExitStack() as stack:
            uplinks = [
                stack.enter_context(open_batched(self._config(seed, *case))) for case in cases
            ]
            drawer = stack.enter_context(ThreadPoolExecutor(1))
            setup = TrialSetup(self._learner, uplinks[-1], drawer, self._data)
            variants = [setup.variant("joint", step_size, uplink) for uplink in uplinks]
            variants.append(setup.variant("error-free", step_size, make=_BySamples))
            training = BatchedTraining(setup, variants, Trials())
            for _ in range(self._experiment.rounds):
                training.step()
                aims = [(aim["selected"], aim["r"]) for aim in training.aims.values()]
                aims.append((self._experiment.devices, 0))
                table.append([*self._tested(training.models), *np.array(aims).T])
        if not np.isfinite(table).all():
            raise BenchError("a model diverged: its loss is not finite; lower learning.step_size")
        return np.array(table)

    def _config(self, seed: int, budget: str, method: str) -> RunConfig:
        experiment = self._experiment
        assert experiment.array is not None
        noise = {"noise_psd_dbm_per_hz": self._budgets[budget]}
        changes: dict[str, Any] = {
            "seed": seed,
            "link": experiment.link.model_copy(update=noise),
            "array": experiment.array.model_copy(update={"solver": method}),
        }
        dimension = len(self._learner.initial_model)
        return RunConfig(experiment.model_copy(update=changes), self._bench, dimension)

    def _tested(self, models: BatchedModels) -> tuple[Array, Array]:
        """Each model's accuracy and cross-entropy on the test set."""
        data = self._data
        weights = data.tensor(as_matrix(models.flat()[:, 0], data.classes))
        logits = (weights.flatten(0, 1) @ data.test_features.T).unflatten(0, (len(weights), -1))
        labels = data.test_labels.expand(len(weights), -1)
        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        right = logits.max(dim=1).indices == labels
        return right.double().mean(dim=1).cpu().numpy(), losses.mean(dim=1).cpu().numpy()

    def _bound(self) -> Callable[[Array], Array]:
        """The paper's bound on F(w) - F*, with this task's constants.

        Without the penalty a sample's gradient is at most G = sqrt(2) |x|. With it, it is at most
        2 G + |grad F|, so alpha_1 = 8 G^2 and alpha_2 = 2. F* >= 0 bounds the first gap.
        """
        objective, counts = ConvexLoss(self._learner), self._learner.sample_counts
        smoothness = float(objective.smoothness @ counts / counts.sum())
        longest = float(np.sum(design_matrices(self._learner)[0] ** 2, axis=-1).max())
        gap = objective.loss(self._learner.initial_model)
        return lambda r: loss_bound(r, gap, objective.strong_convexity, smoothness, 16 * longest, 2)
