"""``testbed sweep``."""

import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import BenchName, Force, Json, Settings
from testbed.core.errors import InputError
from testbed.records.metrics import as_text

_WARNINGS_SHOWN = 5


def sweep(
    experiment: Annotated[str, typer.Argument(help="A built-in experiment or a TOML file.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new folder, or this sweep's own to go on.")
    ],
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,...",
            help="Values of a setting, such as scheme=vanilla,zero-bias. Repeat it for a grid.",
        ),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="This many seeds, from the experiment's up.")
    ] = None,
    bench: BenchName = "sim",
    settings: Settings = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, help="Local processes; one a core, up to 8.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run an experiment for every combination of some settings and seeds.

    A combination that cannot be carried out is marked as infeasible in the table, and skipped.
    """
    from testbed.experiment.sweep.grid import NONE_FEASIBLE, Point, plan_points
    from testbed.experiment.sweep.running import run_sweep
    from testbed.records.sweep_folder import SweepFolder

    points = plan_points(experiment, bench, settings or (), vary or (), seeds)
    keys = [*points[0].varied, "seed"]

    def show(row: dict[str, Any], left: int) -> None:
        label = " ".join(f"{key}={row[key]}" for key in keys)
        loss = "no loss" if row["final_loss"] is None else f"loss {as_text(row['final_loss'])}"
        result = f"{row['status']}: {row['error']}" if row["error"] else loss
        missed = f"; missed {row['thresholds_failed']}" if row["thresholds_failed"] else ""
        print(f"{len(points) - left}/{len(points)}  {label}: {result}{missed}", file=sys.stderr)

    try:
        rows = run_sweep(points, out, show, workers, scheduler, force)
    except KeyboardInterrupt:
        print("Interrupted. Finished points are kept; the same command goes on.", file=sys.stderr)
        raise
    statuses, table = Counter(row["status"] for row in rows), SweepFolder(out).table_path
    if (infeasible := statuses["infeasible"]) == len(rows):
        raise InputError(f"{NONE_FEASIBLE}: {rows[0]['error']}")
    missed = sum(bool(row["thresholds_failed"]) for row in rows)
    warned = [row for row in rows if row["warnings"]]
    for text, count in Counter(row["warnings"] for row in warned).most_common(_WARNINGS_SHOWN):
        print(f"warning: at {count} of {len(rows)} points: {text}", file=sys.stderr)
    if warned:
        print(f"warning: {len(warned)} points have warnings; {table} has all", file=sys.stderr)
    benches = {one.bench.label: one.bench.named() for one in points if isinstance(one, Point)}
    if as_json:
        counts = {"points": len(rows), "finished": statuses["finished"], "infeasible": infeasible}
        counts |= {"failed": statuses["failed"], "missed_thresholds": missed, "warned": len(warned)}
        places = {"benches": list(benches.values()), "table": str(table), "folder": str(out)}
        print_json(counts | places)
    else:
        print(f"{statuses['finished']} of {len(rows)} points finished. Table: {table}")
        if infeasible:
            print(f"Skipped as infeasible: {infeasible} of {len(rows)}; the table says why.")
        print(f"Bench: {', '.join(benches)}")
        folder = shlex.quote(str(out))
        print(f"For a page: testbed report {folder}; for a paper: testbed figure {folder}")
    if statuses["failed"] or missed:
        print(
            f"error: {statuses['failed']} points failed and {missed} missed a threshold; "
            f"{table} says why",
            file=sys.stderr,
        )
        raise typer.Exit(1)
