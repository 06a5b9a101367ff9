"""``testbed run``."""

import json
import re
import sys
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.options import BenchName, Json, Settings


def run(
    experiment: Annotated[str, typer.Argument(help="A built-in experiment or a TOML file.")],
    bench: BenchName = "sim",
    scheme: Annotated[str | None, typer.Option(help="In place of the experiment's.")] = None,
    rounds: Annotated[int | None, typer.Option(help="In place of the experiment's.")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the experiment's.")] = None,
    processes: Annotated[
        int | None, typer.Option(help="Processes that host the simulated devices.")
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
    chosen = load_experiment(experiment, changes)
    carrier = load_bench(bench, bench_changes)
    out = out or _new_folder(chosen.name)

    from testbed.cli.progress import round_progress
    from testbed.experiment.training import run_experiment

    with round_progress(f"{chosen.scheme} on {carrier.name}", chosen.rounds) as on_round:
        summary = run_experiment(chosen, carrier, out, on_round)
    for warning in summary["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    if as_json:
        print(json.dumps(summary | {"folder": str(out)}))
        return
    print(
        f"{summary['rounds']} rounds: loss {summary['final_loss']:.4f}, "
        f"accuracy {summary['final_accuracy']:.4f}, airtime {summary['airtime_s']:.2f} s, "
        f"{summary['repeated_shots']} shots repeated"
    )
    print(f"Plot: {out / 'plot.png'}")


def _new_folder(name: str) -> Path:
    stem = f"{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:60] or 'run'}"
    stem += f"-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path("runs", stem + (f"-{number}" if number > 1 else "")) for number in count(1))
    return next(path for path in paths if not path.exists())
