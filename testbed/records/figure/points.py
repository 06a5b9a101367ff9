"""A sweep's points with their results. Only summaries are read, however long the runs were."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed.core.errors import InputError, suggest
from testbed.records.metrics import metric_names
from testbed.records.sweep_folder import Row, SweepFolder, read_record, status_of

SNR = "snr_db"
_NOT_RESULTS = ("format_version", "seed", "rounds")


@dataclass(frozen=True)
class Point:
    settings: Row
    """Those that the sweep lists for it, with the seed."""
    status: str
    record: Row
    """Its summary, or its description while it has none."""

    def result(self, key: str) -> float | None:
        """The energy is that of all devices together."""
        value = self.record.get(key) if self.status == "finished" else None
        if key == "energy_j" and isinstance(value, list) and all(map(is_number, value)):
            return float(sum(value))
        return float(value) if value is not None and is_number(value) else None


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def read_points(path: Path) -> list[Point]:
    folder = SweepFolder(path)
    if not folder.plan_path.is_file():
        raise InputError(
            f"{path}: no sweep.json there; give the folder that `testbed sweep --out` wrote"
        )
    names, plan = folder.planned(), read_record(folder.plan_path).get("points", {})
    points = []
    for name in names:
        settings, run = plan[name], folder.point(name)
        plain = isinstance(settings, dict) and not any(
            isinstance(value, list | dict) for value in settings.values()
        )
        if not plain or "seed" not in settings or settings.keys() != plan[names[0]].keys():
            raise InputError(f"{folder.plan_path}: its point {name} is damaged; restore the file")
        # The status is read first: if it is finished, the summary is there.
        status, summary = status_of(run), read_record(run / "summary.json")
        # The column `bench` only repeats a name that is varied.
        own = {k: v for k, v in settings.items() if k != "bench" or "bench.name" not in settings}
        points.append(Point(own, status, summary or read_record(run / "run.json")))
    if not any(point.status == "finished" for point in points):
        raise InputError(f"{path}: no point has finished; {folder.table_path} tells their status")
    return points


def result_named(name: str | None, points: list[Point]) -> str:
    """Its key in the summaries. The default is the task's first metric, or else the loss."""
    known = list(
        dict.fromkeys(
            key
            for point in points
            for key in point.record
            if key not in _NOT_RESULTS and point.result(key) is not None
        )
    )
    if name is None:
        leading = [one for point in points for one in metric_names(point.record)[:1]]
        name = next((one for one in leading if f"final_{one}" in known), "final_loss")
    for key in (name, f"final_{name}", f"{name}_s", f"{name}_j", f"{name}_db"):
        if found := next((one for one in known if one.casefold() == key.casefold()), None):
            return found
    raise InputError(f"--y {name}: no finished point has that result; {suggest(name, known)}")
