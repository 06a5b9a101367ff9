"""The same schemes over simulated radios: channels are estimated, and pilots take airtime."""

from dataclasses import dataclass

import numpy as np

from testbed.core import plugins
from testbed.core.units import Array
from testbed.core.uplink import Job
from testbed.experiment.batched import Setting
from testbed.experiment.catalog import load_bench
from testbed.experiment.designing import informed
from testbed.experiment.reproduce.biased_ota.comparison import Comparison, in_final_share


@dataclass(frozen=True)
class SimRun:
    """Each array starts at round 0."""

    airtime_s: Array
    losses: Array
    final_accuracy: float

    def final_loss(self, airtime_s: float = np.inf) -> float:
        """Over the last tenth of the rounds that fit in this airtime."""
        return final_mean(self.losses[self.airtime_s <= airtime_s])


def final_mean(losses: Array) -> float:
    return float(losses[in_final_share(np.arange(len(losses)))].mean())


def compare_on_sim(setting: Setting, ideal: Comparison, rounds: int) -> dict[str, SimRun]:
    """One trial, with the fades of ``ideal``'s first and the step sizes found there.

    The schemes take turns on one bench, so all are designed from the same measured path gains.
    """
    bench, start = load_bench("sim"), setting.task.initial_model
    steps = {name: outcome.step_size for name, outcome in ideal.outcomes.items()}
    models = dict.fromkeys(steps, start)
    losses: dict[str, list[float]] = {name: [] for name in steps}
    airtimes_s = {name: [0.0] for name in steps}
    job = Job(setting.experiment, bench, len(start))
    with plugins.load("backends", bench.backend)(job) as uplink:
        schemes = {
            name: plugins.load("schemes", name)(
                informed(uplink.statistics, setting.objective, step)
            )
            for name, step in steps.items()
        }
        for index in range(1, rounds + 2):
            for name, scheme in schemes.items():
                losses[name].append(uplink.prepare(index, models[name], False).losses.mean())
                if index <= rounds:
                    result = uplink.carry(index, scheme)
                    models[name] = models[name] - steps[name] * result.estimate
                    airtimes_s[name].append(result.airtime_s)
    return {
        name: SimRun(
            np.cumsum(airtimes_s[name]),
            np.array(losses[name]),
            setting.task.accuracy(models[name]) / ideal.optimal_accuracy,
        )
        for name in steps
    }
