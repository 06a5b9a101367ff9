"""``testbed run``."""

import re
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.options import BenchName, CaptureShots, Force, Json, Settings
from testbed.cli.outcome import resumable, show_summary
from testbed.core.errors import InputError

MAX_TRIALS = 4096


def run(
    experiment: Annotated[str, typer.Argument(help="A built-in experiment or a TOML file.")],
    bench: BenchName = "sim",
    scheme: Annotated[str | None, typer.Option(help="In place of the experiment's.")] = None,
    rounds: Annotated[int | None, typer.Option(help="In place of the experiment's.")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the experiment's.")] = None,
    processes: Annotated[
        int | None,
        typer.Option(help="Processes that host the simulated devices; 0 keeps all in this one."),
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MAX_TRIALS,
            help="Average over this many draws of fading and noise, on the ideal bench.",
        ),
    ] = None,
    torch_device: Annotated[
        str | None, typer.Option(help="Where torch computes, such as cuda; cpu by default.")
    ] = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder; under runs/ by default.")
    ] = None,
    capture: CaptureShots = None,
    tensorboard: Annotated[
        bool,
        typer.Option(
            "--tensorboard",
            help="Also write the rounds for TensorBoard, in the run's folder. Needs that extra.",
        ),
    ] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train a model over a bench."""
    from testbed.settings.catalog import Layer, assignments, load_bench, load_experiment
    from testbed.settings.unread import require_read

    changes, bench_changes = assignments(settings or ())
    flags = {"scheme": scheme, "rounds": rounds, "seed": seed}
    changes += [
        Layer(f"--{key}", {key: value}) for key, value in flags.items() if value is not None
    ]
    if processes is not None:
        bench_changes.append(Layer("--processes", {"control": {"processes": processes}}))
    if torch_device is not None:
        changes.append(Layer("--torch-device", {"learning": {"torch_device": torch_device}}))
    chosen = load_experiment(experiment, changes)
    carrier = load_bench(bench, bench_changes)
    require_read([(chosen, carrier)], "trials" if trials else "capture" if capture else "run")
    out = out or _new_folder(chosen.name)

    from testbed.cli.progress import round_progress
    from testbed.experiment.run import run_experiment
    from testbed.experiment.trials import run_trials

    if trials and capture:
        raise InputError("--capture needs samples, and --trials has none; leave one of them out")
    label = f"{chosen.scheme} on {carrier.name}"
    with resumable(out), round_progress(label, chosen.rounds, out) as on_round:
        if trials is None:
            summary = run_experiment(chosen, carrier, out, on_round, force, capture, tensorboard)
        else:
            summary = run_trials(chosen, carrier, trials, out, on_round, tensorboard)
    show_summary(summary, carrier.label, out, as_json)


def _new_folder(name: str) -> Path:
    stem = f"{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:60] or 'run'}"
    stem += f"-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path("runs", stem + (f"-{number}" if number > 1 else "")) for number in count(1))
    return next(path for path in paths if not path.exists())
