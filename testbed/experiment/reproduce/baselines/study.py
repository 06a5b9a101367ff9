"""Every scheme on both benches, at several noise levels, each with the step size that suits it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from testbed.baselines import BASELINES
from testbed.channels.opening import with_channel_law
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.experiment.curves import Curve, train_all
from testbed.settings.catalog import Layer, load_bench, load_experiment

K = TypeVar("K")

OF_THE_PAPERS = "min-variance", "zero-bias", "vanilla", "bb-interior", "bb-alternating", "joint"
REFERENCE = "error-free"
BENCHES = "ideal", "sim"

_TARGET_SHARE = 0.95


@dataclass(frozen=True)
class Effort:
    extra_noises_db: tuple[float, ...]
    step_factors: tuple[float, ...]
    """Of the experiment's step size."""
    seeds: int
    most_rounds: int | None = None


FULL = Effort((0, 10, 20, 30), (1 / 16, 1 / 4, 1, 4, 8, 16), 5)
QUICK = Effort((0, 20), (1, 4), 2, 10)


class Case(NamedTuple):
    scheme: str
    bench: str
    extra_noise_db: float


@dataclass(frozen=True)
class Results:
    experiment: Experiment
    schemes: tuple[str, ...]
    """Without the reference."""
    seeds: range
    snrs_db: Mapping[float, float]
    """By extra noise: the weakest device's mean SNR at full power, averaged over the seeds."""
    step_sizes: Mapping[tuple[str, float], float]
    """By scheme and extra noise."""
    runs: Mapping[Case, list[Curve | str]]
    """For each seed, its curve or why it has none."""

    def curves(self, case: Case) -> list[Curve]:
        """None unless every seed has one: the survivors' mean would flatter the scheme."""
        curves = [run for run in self.runs[case] if isinstance(run, Curve)]
        return curves if len(curves) == len(self.seeds) else []

    def failure(self, case: Case) -> str | None:
        return next((run for run in self.runs[case] if isinstance(run, str)), None)

    def finals(self, case: Case) -> Array:
        """The accuracies, ``[seeds]``; NaN if a run failed."""
        finals = [curve.final_accuracy for curve in self.curves(case)]
        return np.array(finals or [np.nan] * len(self.seeds))

    @property
    def reference(self) -> Case:
        return Case(REFERENCE, "ideal", 0)

    @property
    def target(self) -> float:
        """An accuracy just below that of exact sums."""
        return _TARGET_SHARE * float(self.finals(self.reference).mean())

    def airtimes_to_target_s(self, case: Case) -> Array:
        """``[seeds]``; NaN for a run that failed or never got there."""
        times = [
            next(iter(curve.airtimes_s[curve.accuracies >= self.target]), np.nan)
            for curve in self.curves(case)
        ]
        return np.array(times or [np.nan] * len(self.seeds))


class Study:
    """A seed gives every scheme the same data, deployment and fades, so comparisons are paired.

    The experiment's own scheme takes part with its options, whether or not it is built in.
    """

    def __init__(self, experiment: Experiment, effort: Effort) -> None:
        rounds = min(experiment.rounds, effort.most_rounds or experiment.rounds)
        self.experiment = experiment.model_copy(update={"rounds": rounds})
        self._effort = effort
        named = dict.fromkeys([*BASELINES, *OF_THE_PAPERS, experiment.scheme])
        self._schemes = tuple(name for name in named if name != REFERENCE)
        self._seeds = range(experiment.seed, experiment.seed + effort.seeds)
        in_process = [Layer("reproduce", {"control": {"processes": 0}})]
        self._benches = {"ideal": load_bench("ideal"), "sim": load_bench("sim", in_process)}

    def rehearse(self) -> None:
        """Bad data and a scheme's mistakes show in one round, before there is a folder."""
        for extra_db in self._effort.extra_noises_db:
            self._run_of(self.experiment.scheme, "ideal", extra_db, self._seeds.stop, 1.0)
        brief = self.experiment.model_copy(update={"rounds": 1})
        train_all({0: (brief, self._benches["ideal"])})

    def run(self, announce: Callable[[str], None]) -> Results:
        noises = self._effort.extra_noises_db
        pairs = [*product(self._schemes, noises), (REFERENCE, 0)]
        steps = self._best_steps(pairs, announce)
        cases = [Case(*case) for case in product(self._schemes, BENCHES, noises)]
        cases.append(Case(REFERENCE, "ideal", 0))
        runs = {
            (case, seed): self._run_of(*case, seed, steps[case.scheme, case.extra_noise_db])
            for case, seed in product(cases, self._seeds)
        }
        found = _trained(runs, "comparing", announce)
        by_case = {case: [found[case, seed] for seed in self._seeds] for case in cases}
        snrs_db = {extra_db: self._snr_db() - extra_db for extra_db in noises}
        return Results(self.experiment, self._schemes, self._seeds, snrs_db, steps, by_case)

    def _best_steps(
        self, pairs: list[tuple[str, float]], announce: Callable[[str], None]
    ) -> dict[tuple[str, float], float]:
        """On ``ideal``, with the first seed that is not reported. All rounds count: by the last
        alone, a step that overshoots at first would win as often, and spoil the airtimes."""
        steps = [self.experiment.learning.step_size * one for one in self._effort.step_factors]
        runs = {
            (pair, step): self._run_of(pair[0], "ideal", pair[1], self._seeds.stop, step)
            for pair, step in product(pairs, steps)
        }
        scores = {
            key: run.accuracies.mean() if isinstance(run, Curve) else -1.0
            for key, run in _trained(runs, "searching step sizes", announce).items()
        }
        return {pair: steps[np.argmax([scores[pair, step] for step in steps])] for pair in pairs}

    def _run_of(
        self, scheme: str, bench: str, extra_db: float, seed: int, step_size: float
    ) -> tuple[Experiment, Bench]:
        link = self.experiment.link
        noisier = {"noise_psd_dbm_per_hz": link.noise_psd_dbm_per_hz + extra_db}
        changes: dict[str, Any] = {
            "scheme": scheme,
            "seed": seed,
            "learning": {"step_size": step_size},
            "link": noisier if link.snr_db is None else {"snr_db": link.snr_db - extra_db},
        }
        origin = f"{self.experiment.name}, as the comparison varies it"
        return load_experiment(self.experiment, [Layer(origin, changes)]), self._benches[bench]

    def _snr_db(self) -> float:
        seeded = self.experiment.model_copy
        configs = (RunConfig(seeded(update={"seed": k}), Bench(), 1) for k in self._seeds)
        return float(np.array([with_channel_law(config).snr_db for config in configs]).mean())


def _trained(
    runs: Mapping[K, tuple[Experiment, Bench]], stage: str, announce: Callable[[str], None]
) -> dict[K, Curve | str]:
    def on_done(count: int) -> None:
        if count * 10 // len(runs) > (count - 1) * 10 // len(runs):
            announce(f"{stage}: {count} of {len(runs)} runs")

    return train_all(runs, on_done)
