"""The two papers' figures, and their claims beside what is measured."""

from pathlib import Path

from testbed.core.config.experiment import Experiment
from testbed.core.config.writing import commented_toml
from testbed.core.errors import InputError
from testbed.records.run_folder import claim, write_whole


def require_bound(experiment: Experiment) -> None:
    if experiment.learning.gradient_bound is None:
        raise InputError(
            "learning.gradient_bound is not set, and a reproduction holds every scheme to one "
            "bound; give --set learning.gradient_bound=G, with G the largest gradient norm that "
            "a plain run of this experiment records"
        )


def start_folder(out: Path, experiment: Experiment) -> None:
    """Claim the folder, once the input is known to be good, and say what it reproduces."""
    claim(out, "experiment.toml")
    text = commented_toml(experiment, "The experiment reproduced, with every setting resolved.")
    write_whole(out / "experiment.toml", text.encode())
