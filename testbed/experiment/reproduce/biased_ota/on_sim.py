"""The same schemes over simulated radios: channels are estimated, and pilots take airtime."""

from dataclasses import dataclass, replace

import numpy as np

from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.experiment.fast_path import TrialSetup
from testbed.experiment.holdings import Holdings
from testbed.experiment.reproduce.biased_ota.comparison import Comparison, in_final_share
from testbed.experiment.rounds import Training
from testbed.link.uplink import open_uplink
from testbed.settings.catalog import Layer, load_bench

_QUICKLY = {"audit": False, "control": {"processes": 0}}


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


def compare_on_sim(setup: TrialSetup, ideal: Comparison, rounds: int) -> dict[str, SimRun]:
    """One trial, with the fades of ``ideal``'s first and the step sizes found there.

    The schemes take turns on one bench, so all are designed from the same measured path gains.
    """
    learner, bench = setup.learner, load_bench("sim", [Layer("reproduce", _QUICKLY)])
    config = RunConfig(setup.experiment, bench, len(learner.initial_model))
    losses: dict[str, list[float]] = {name: [] for name in ideal.outcomes}
    airtimes_s = {name: [0.0] for name in ideal.outcomes}
    with open_uplink(config) as uplink:
        trainings = {
            name: Training(
                _with(config, name, outcome.step_size), learner, uplink, Holdings(learner)
            )
            for name, outcome in ideal.outcomes.items()
        }
        for index in range(1, rounds + 2):
            for name, training in trainings.items():
                training.prepare()
                losses[name].append(training.loss["loss"])
                if index <= rounds:
                    airtimes_s[name].append(training.run_round()["airtime_s"])
    return {
        name: SimRun(
            np.array(airtimes_s[name]),
            np.array(losses[name]),
            (learner.test(training.model)["accuracy"] or 0.0) / ideal.optimal_accuracy,
        )
        for name, training in trainings.items()
    }


def _with(config: RunConfig, scheme: str, step_size: float) -> RunConfig:
    learning = config.experiment.learning.model_copy(update={"step_size": step_size})
    changes = {"scheme": scheme, "learning": learning}
    return replace(config, experiment=config.experiment.model_copy(update=changes))
