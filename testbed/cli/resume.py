"""``testbed resume``."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.options import Json
from testbed.cli.outcome import resumable, show_summary


def resume(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The run's folder.")],
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Run on a bench that fails the check for coherence, or is too noisy. Also skip "
            "the checks that the model, the scheme and any clients behave as before.",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Finish a run that was stopped or killed, from its last finished round."""
    from testbed.cli.progress import round_progress
    from testbed.experiment.run import StoredRun

    with closing(StoredRun(folder)) as run, resumable(folder):
        label = f"{run.experiment.scheme} on {run.bench.name}"
        with round_progress(label, run.experiment.rounds, folder) as on_round:
            summary = run.finish(on_round, force)
    show_summary(summary, run.bench.label, folder, as_json)
