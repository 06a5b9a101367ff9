"""``testbed run``."""

import json
import re
import sys
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from testbed.cli.options import BenchName, Json, Settings

MAX_TRIALS = 4096


def run(
    experiment: Annotated[str, typer.Argument(help="A built-in experiment or a TOML file.")],
    bench: BenchName = "sim",
    scheme: Annotated[str | None, typer.Option(help="In place of the experiment's.")] = None,
    rounds: Annotated[int | None, typer.Option(help="In place of the experiment's.")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the experiment's.")] = None,
    processes: Annotated[
        int | None, typer.Option(help="Processes that host the simulated devices.")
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
    as_json: Json = False,
) -> None:
    """Train a model over a bench."""
    from testbed.experiment.catalog import Layer, assignments, load_bench, load_experiment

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
    out = out or _new_folder(chosen.name)

    from testbed.cli.progress import round_progress
    from testbed.experiment.training import run_experiment
    from testbed.experiment.trials import run_trials

    with round_progress(f"{chosen.scheme} on {carrier.name}", chosen.rounds) as on_round:
        if trials is None:
            summary = run_experiment(chosen, carrier, out, on_round)
        else:
            summary = run_trials(chosen, carrier, trials, out, on_round)
    for warning in summary["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    if as_json:
        print(json.dumps(summary | {"folder": str(out)}))
        return
    ending = f"mean of {trials} trials" if trials else f"{summary['repeated_shots']} shots repeated"
    print(
        f"{summary['rounds']} rounds: loss {_figure(summary, 'final_loss')}, "
        f"accuracy {_figure(summary, 'final_accuracy')}, "
        f"airtime {summary['airtime_s']:.2f} s, {ending}"
    )
    print(f"Plot: {out / 'plot.png'}")


def _figure(summary: dict[str, Any], key: str) -> str:
    interval = summary.get(f"{key}_ci95")
    spread = f" (95%: {interval[0]:.4f} to {interval[1]:.4f})" if interval else ""
    return f"{summary[key]:.4f}{spread}"


def _new_folder(name: str) -> Path:
    stem = f"{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:60] or 'run'}"
    stem += f"-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path("runs", stem + (f"-{number}" if number > 1 else "")) for number in count(1))
    return next(path for path in paths if not path.exists())
