"""Running the points that a sweep's folder still lacks."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from testbed.core.errors import BenchError, InputError, UserFacingError
from testbed.experiment.sweep.cluster import connect, run_on_cluster
from testbed.experiment.sweep.grid import Impossible, Point
from testbed.experiment.sweep.local import Order, run_locally
from testbed.experiment.sweep.sameness import Sameness, under_stored_names
from testbed.learning.datasets import Dataset
from testbed.learning.partition import has_default_partition, require_a_choice
from testbed.net.session import STOPPED
from testbed.processes.pool import usual_workers
from testbed.records.run_folder import clear_error
from testbed.records.sweep_folder import Row, SweepFolder

_TABLE_EVERY_S = 2.0


def run_sweep(
    planned: Sequence[Point | Impossible],
    out: Path,
    on_point: Callable[[Row, int], None],
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> list[Row]:
    """Return the table's rows. ``on_point`` gets each new one, and how many are still to come."""
    if workers and scheduler is not None:
        raise InputError("--workers counts local processes; with --scheduler, leave it out")
    points = [point for point in planned if isinstance(point, Point)]
    alone = next((point for point in points if point.needs_the_bench_to_itself), None)
    if alone and (scheduler is not None or (workers or 1) > 1):
        raise InputError(
            f"the bench '{alone.bench.name}' carries one run at a time; "
            "leave out --workers and --scheduler, and the points take turns"
        )
    workers = 1 if alone else workers or usual_workers()
    _require_chosen_partitions(points)
    folder = SweepFolder(out)
    points, sameness = under_stored_names(points, folder), Sameness(folder)
    sameness.require_unchanged(points)
    named, renamed = {point.name: point for point in points}, iter(points)
    planned = [next(renamed) if isinstance(point, Point) else point for point in planned]
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(connect(scheduler))
        columns = {point.name: point.columns for point in planned}
        stack.enter_context(folder.opened(columns, {one.name: one.snr_db for one in planned}))
        left = [point for point in points if folder.rows[point.name]["status"] != "finished"]
        skipped = [point for point in planned if isinstance(point, Impossible)]
        for ended, point in enumerate(skipped, 1):
            row = folder.record(point.name, point.reason, infeasible=True)
            on_point(row, len(left) + len(skipped) - ended)
        if client is None:
            orders = (
                Order(p.name, p.settings, folder.make_room(p.name, resuming=True), force)
                for p in left
            )
            endings = run_locally(orders, workers)
        else:
            endings = run_on_cluster(client, left, folder, force)
        stack.enter_context(closing(endings))
        written_at = 0.0
        for ended, (name, (error, infeasible)) in enumerate(endings, 1):
            if error and STOPPED in error:
                clear_error(folder.point(name))
                raise BenchError("the sweep was stopped; the same command goes on with it")
            sameness.require_alike(named[name])
            row = folder.record(name, error, infeasible)
            if time.monotonic() - written_at > _TABLE_EVERY_S:
                folder.write_table()
                written_at = time.monotonic()
            on_point(row, len(left) - ended)
    return list(folder.rows.values())


def _require_chosen_partitions(points: Sequence[Point]) -> None:
    """Its workers cannot tell a default from a choice. Any other fault is theirs to report."""
    in_doubt = {
        (one.data.source, one.data.file): one
        for one in (point.experiment for point in points)
        if one.data.may_be_anything and has_default_partition(one)
    }
    for experiment in in_doubt.values():
        train = None
        with suppress(UserFacingError):
            train = Dataset(experiment.data, "values").train
        if train:
            require_a_choice(experiment, train)
