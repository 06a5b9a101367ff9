"""The field's baselines and the two papers' schemes, as equations and on a waveform."""

from collections.abc import Callable
from pathlib import Path

from testbed.core.config.experiment import Experiment
from testbed.experiment.reproduce import require_bound, start_folder
from testbed.experiment.reproduce.baselines.figures import draw_figures
from testbed.experiment.reproduce.baselines.study import FULL, QUICK, Study
from testbed.experiment.reproduce.baselines.tables import write_tables
from testbed.experiment.reproduce.baselines.verdicts import judge
from testbed.experiment.reproduce.claims import Claim


def reproduce(
    experiment: Experiment, out: Path, quick: bool, announce: Callable[[str], None]
) -> list[Claim]:
    require_bound(experiment)
    study = Study(experiment, QUICK if quick else FULL)
    study.rehearse()
    start_folder(out, study.experiment)
    results = study.run(announce)
    write_tables(results, out)
    draw_figures(results, out)
    return judge(results)
