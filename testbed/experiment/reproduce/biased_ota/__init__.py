"""Biased over-the-air learning under wireless heterogeneity, claim by claim."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from testbed.core.config.experiment import Experiment
from testbed.core.errors import BenchError, InputError
from testbed.experiment.fast_path import TrialSetup, open_trial_setup
from testbed.experiment.reproduce import require_bound, start_folder
from testbed.experiment.reproduce.biased_ota import output, verdicts
from testbed.experiment.reproduce.biased_ota.comparison import SCHEMES, Effort, compare
from testbed.experiment.reproduce.biased_ota.on_sim import compare_on_sim
from testbed.experiment.reproduce.biased_ota.theorem import check_bound
from testbed.experiment.reproduce.claims import Claim
from testbed.settings.catalog import load_bench

PRINTED_LOSS_DB = 40.0
NOISY_LOSS_DB = 80.0

FULL = Effort(
    deployments=5,
    step_sizes=19,
    search_trials=4,
    trials=32,
    accuracy_tests=40,
    bound_rounds=6000,
    sim_rounds=509,
)
QUICK = Effort(
    deployments=2,
    step_sizes=10,
    search_trials=1,
    trials=6,
    accuracy_tests=20,
    bound_rounds=600,
    sim_rounds=30,
)
_BOUND_TRIALS = 8


def reproduce(
    experiment: Experiment, out: Path, quick: bool, announce: Callable[[str], None]
) -> list[Claim]:
    """At the experiment's link budget and the printed one. Later seeds give more deployments."""
    effort = QUICK if quick else FULL
    experiment = experiment.model_copy(update={"rounds": effort.rounds})
    own_db = experiment.channel.reference_loss_db
    _require_reproducible(experiment, effort)
    start_folder(out, experiment)
    announce(f"Every scheme trains for the paper's {effort.rounds} rounds, at its best step size")

    claims: list[Claim] = []
    budgets, bounds = [], {}
    for loss_db in (own_db, NOISY_LOSS_DB if own_db == PRINTED_LOSS_DB else PRINTED_LOSS_DB):
        results = []
        for offset in range(effort.deployments):
            announce(f"{loss_db:g} dB: deployment {offset + 1} of {effort.deployments}")
            with _opened(experiment, loss_db, offset) as setup:
                results.append(compare(setup, effort))
                if not offset:
                    bounds[loss_db] = check_bound(setup, effort.bound_rounds, _BOUND_TRIALS)
        output.write_figure_2(out, results[0])
        budgets.append(results)
        claims += verdicts.figure_claims(results)
        claims += verdicts.bound_claims(loss_db, bounds[loss_db])
    output.write_deployments(out, budgets)
    output.write_bounds(out, bounds)

    announce(f"{own_db:g} dB: {effort.sim_rounds} rounds of every scheme on sim")
    try:
        with _opened(experiment, own_db) as setup:
            runs = compare_on_sim(setup, budgets[0][0], effort.sim_rounds)
    except (BenchError, InputError) as error:
        return [*claims, *verdicts.unmeasured_sim_claims(own_db, str(error))]
    output.write_sim(out, runs, budgets[0][0])
    return [*claims, *verdicts.sim_claims(own_db, runs)]


def _opened(
    experiment: Experiment, loss_db: float, offset: int = 0
) -> AbstractContextManager[TrialSetup]:
    channel = experiment.channel.model_copy(update={"reference_loss_db": loss_db})
    changes = {"channel": channel, "seed": (experiment.seed + offset) % 2**63}
    return open_trial_setup(experiment.model_copy(update=changes), load_bench("ideal"))


def _require_reproducible(experiment: Experiment, effort: Effort) -> None:
    require_bound(experiment)
    if experiment.channel.path_loss_db:
        raise InputError(
            "channel.path_loss_db fixes the link budget, and a reproduction compares two; "
            "place the devices with channel.distances_m"
        )
    with _opened(experiment, experiment.channel.reference_loss_db) as setup:
        setup.data.require_room(len(SCHEMES) * effort.step_sizes * effort.search_trials)
        setup.data.require_room(len(SCHEMES) * effort.trials)
        setup.variant("optimized", experiment.learning.step_size)
