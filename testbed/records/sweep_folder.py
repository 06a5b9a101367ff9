"""A sweep's folder: its plan, a run folder for each point, and one table."""

import fcntl
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Literal

from testbed.core.errors import InputError
from testbed.records.metrics import metric_names
from testbed.records.run_folder import (
    FORMAT_VERSION,
    claim,
    clear_error,
    read_error,
    write_error,
    write_json,
    write_whole,
)
from testbed.records.tables import write_csv

_RESULTS = (
    "final_loss",
    "final_accuracy",
    "aggregation_nmse_db",
    "airtime_s",
    "repeated_shots",
    "model_sha256",
)

_INFEASIBLE_FILE = "infeasible.txt"

Row = dict[str, Any]
Status = Literal["finished", "infeasible", "failed", "pending"]


def read_record(path: Path) -> Row:
    """One of our JSON files, or nothing if it has not been written yet."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON; restore it, or remove it") from error
    if not isinstance(record, dict) or record.get("format_version", 1) != FORMAT_VERSION:
        raise InputError(f"{path}: not of format version {FORMAT_VERSION}; upgrade ota-testbed")
    return record


def why_infeasible(point: Path) -> str:
    """Why a sweep skipped the point in this folder, unless it has run since."""
    path = point / _INFEASIBLE_FILE
    reason = path.read_text(encoding="utf-8", errors="replace").strip() if path.exists() else ""
    return reason if reason == read_error(point) else ""


def status_of(point: Path) -> Status:
    if read_error(point):
        return "infeasible" if why_infeasible(point) else "failed"
    return "finished" if (point / "summary.json").exists() else "pending"


class SweepFolder:
    """A point is finished when its folder has a summary."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan_path = path / "sweep.json"
        self.table_path = path / "results.csv"
        self.rows: dict[str, Row] = {}
        self._snrs_db: Mapping[str, float | None] = {}

    def point(self, name: str) -> Path:
        return self.path / "points" / name

    def planned(self) -> list[str]:
        names = read_record(self.plan_path).get("points", {})
        if not isinstance(names, dict) or any(Path(name).name != name for name in names):
            raise InputError(f"{self.plan_path}: its points are damaged; restore it, or remove it")
        return list(names)

    @contextmanager
    def opened(
        self, points: Mapping[str, Row], snrs_db: Mapping[str, float | None] | None = None
    ) -> Iterator[None]:
        """Start a sweep of these points, each with its settings, or go on with one.

        ``snrs_db`` stand in the table for the points that have recorded none.
        """
        self._snrs_db = snrs_db or {}
        lock = self.path / ".sweep-lock"
        if not lock.exists():
            claim(self.path, lock.name)
        with lock.open("a") as held:
            try:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise InputError(f"a sweep is running in {self.path}; let it end") from error
            for name in self.planned():
                if name not in points and (self.point(name) / "summary.json").exists():
                    raise InputError(
                        f"{self.path} holds a sweep with other settings ({name} is not in this "
                        "one); repeat its command, or give --out a new folder"
                    )
            write_json(self.plan_path, {"format_version": FORMAT_VERSION, "points": points})
            self.rows = {name: row | self._results(name) for name, row in points.items()}
            try:
                self.write_table()
                yield
            finally:
                self.write_table()

    def make_room(self, name: str, resuming: bool = False) -> Path:
        """Set aside what an earlier attempt left, unless it was only interrupted and can go on."""
        folder = self.point(name)
        if why_infeasible(folder) and len(list(folder.iterdir())) == 2:  # It holds only that.
            (folder / _INFEASIBLE_FILE).unlink()
            clear_error(folder)
            folder.rmdir()
        interrupted = (folder / "checkpoint.safetensors").exists() and not read_error(folder)
        if folder.exists() and not (resuming and interrupted):
            places = (self.path / "attempts" / f"{name}-{number}" for number in count(1))
            aside = next(place for place in places if not place.exists())
            aside.parent.mkdir(exist_ok=True)
            folder.rename(aside)
        return folder

    def record(self, name: str, error: str | None, infeasible: bool = False) -> Row:
        """Note that a point has ended, or is skipped for the reason in ``error``."""
        if error:
            self.point(name).mkdir(parents=True, exist_ok=True)
            if infeasible:
                reason = f"{error}\n".encode(errors="replace")
                write_whole(self.point(name) / _INFEASIBLE_FILE, reason)
            write_error(self.point(name), error)
        self.rows[name] |= self._results(name)
        return self.rows[name]

    def write_table(self) -> None:
        rows = list(self.rows.values())
        keys = list(dict.fromkeys(key for row in rows for key in row))
        write_csv(self.table_path, keys, ([row.get(key) for key in keys] for row in rows))

    def _results(self, name: str) -> Row:
        """Nothing here depends on the clock or on where the point ran."""
        folder = self.point(name)
        summary, error = read_record(folder / "summary.json"), read_error(folder)
        return {
            "status": status_of(folder),
            **{key: summary.get(key) for key in _RESULTS},
            "thresholds_failed": "; ".join(summary.get("thresholds_failed", ())),
            "error": error,
            "folder": folder.relative_to(self.path).as_posix(),
            **{key: summary.get(key) for key in ("elapsed_s", "travel_s", "clipped_share")},
            "warnings": " ".join(f"{text.rstrip('.')}." for text in summary.get("warnings", ())),
            "snr_db": summary.get("snr_db", self._snrs_db.get(name)),
            **{f"final_{name}": summary.get(f"final_{name}") for name in metric_names(summary)},
        }
