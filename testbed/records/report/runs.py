"""Reading what a report needs from run folders. A round may lack any field."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.reading import flattened, merged, read_toml
from testbed.core.errors import InputError
from testbed.core.units import Array, db, from_db
from testbed.records.first_release import left_labels_out
from testbed.records.metrics import metric_names, metrics_in
from testbed.records.round_line import RoundLine
from testbed.records.run_folder import RunFolder, read_error
from testbed.records.sample_shares import SampleShares
from testbed.records.sweep_folder import SweepFolder, read_record, status_of

MAX_FAULTS_LISTED = 200
ERRORS = ("aggregation_error", "bias_error", "noise_error", "misalignment_error")
_SCALARS = ("round", "loss", "airtime_s", "elapsed_s", "wall_s", *ERRORS)
_DEFAULTS = Experiment().model_dump(mode="json") | {"bench": Bench().model_dump(mode="json")}


class _Line(RoundLine):
    beam: msgspec.Raw = msgspec.Raw(b"null")
    """Only the last is ever decoded."""


class Run:
    """``columns`` holds an array ``[rounds]`` for each number, with NaN where it is missing.

    A metric's is ``metrics.NAME``.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        unended = "running" if RunFolder(path).running else "stopped"
        # The summary is read first: if it is there, so are all the rounds.
        self.summary = read_record(path / "summary.json")
        self.description = read_record(path / "run.json")
        self.sample = read_record(path / "sample.json")
        self.error = read_error(path)
        self.state = "finished" if self.summary else "failed" if self.error else unended
        # Over the defaults, so that a run of a release with fewer settings groups with its like.
        written = read_toml(path / "experiment.toml") | {"bench": read_toml(path / "bench.toml")}
        self.settings = dict(flattened(merged(_DEFAULTS, written)))
        if left_labels_out(self.settings, self.description):
            self.settings["data.every_label"] = False
        self.settings.pop("data.mirror", None)
        self.settings["trials"] = self.description.get("trials")
        self.seed = self.settings.pop("seed", 0)
        self.faults: list[tuple[int, str]] = []
        self.counts: Counter[str] = Counter()
        self.moves: list[tuple[int, list[float]]] = []
        self.rounds = 0
        self._aimed: _Line | None = None
        self._error_energy = self._signal_energy = 0.0
        self._weights: Array = np.zeros(0)
        self.sample_shares = SampleShares(self.description)
        self._absent: list[int] = []
        columns = {key: array("d") for key in _SCALARS}
        for line in self._lines():
            numbers = _numbers(line)
            for key in (key for key in numbers if key not in columns):
                columns[key] = array("d", [math.nan]) * self.rounds
            self._add(line)
            for key, column in columns.items():
                column.append(math.nan if (value := numbers.get(key)) is None else value)
        self.columns = {key: np.array(column) for key, column in columns.items()}
        tested = [key.partition(".")[2] for key in columns if key.startswith("metrics.")]
        self.metrics = list(dict.fromkeys([*tested, *metric_names(self.summary)]))

    def column(self, key: str) -> Array:
        return self.columns[key] if key in self.columns else np.full(self.rounds, np.nan)

    @property
    def finished(self) -> bool:
        return bool(self.summary)

    @property
    def progress(self) -> str:
        return f"{self.rounds} of {self.settings.get('rounds')}"

    def latest(self, key: str) -> tuple[int, float] | None:
        """The last round that has this number, and the number."""
        known = np.flatnonzero(np.isfinite(column := self.column(key)))
        return (int(self.columns["round"][known[-1]]), column[known[-1]]) if known.size else None

    @property
    def nmse_db(self) -> float:
        """Of all audited sums so far, as a summary has it."""
        return db(self._error_energy / self._signal_energy) if self._signal_energy else math.nan

    @property
    def last_beam(self) -> tuple[int, list[float], list[list[float]]] | None:
        """Its round, the antennas' positions, and their weights as real and imaginary parts."""
        if (line := self._aimed) and line.positions_m and (beam := msgspec.json.decode(line.beam)):
            return line.round, line.positions_m, beam
        return None

    @property
    def inputs(self) -> dict[str, str]:
        """Checksums of the user's code and of the data, by name."""
        data = self.description.get("data", {})
        held = {
            f"{name} on device {holding['devices'][0]}": digest
            for holding in data.get("held", ())
            for name, digest in holding["sha256"].items()
        }
        return self.description.get("inputs_sha256", {}) | data.get("sha256", {}) | held

    @property
    def participation(self) -> Array:
        """Each device's mean weight so far."""
        return self._weights / max(self.rounds, 1)

    def _lines(self) -> Iterator[_Line]:
        decoder = msgspec.json.Decoder(_Line)
        with suppress(FileNotFoundError), (self.path / "rounds.jsonl").open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    yield decoder.decode(text.removeprefix(b"\xef\xbb\xbf"))
                except (msgspec.DecodeError, UnicodeDecodeError):
                    if text.strip() and text.endswith(b"\n"):
                        self._note(self.rounds + 1, f"line {number} of rounds.jsonl is unreadable")

    def _add(self, line: _Line) -> None:
        self.rounds += 1
        self.sample_shares.add(line.sample_counts)
        if line.weights:
            if not self._weights.size:
                self._weights = np.zeros(len(line.weights))
            if len(line.weights) == self._weights.size:
                self._weights += line.weights
        if line.aggregation_error and line.aggregation_nmse_db is not None:
            self._error_energy += line.aggregation_error
            self._signal_energy += line.aggregation_error / from_db(line.aggregation_nmse_db)
        if line.positions_m:
            self._aimed = line
        if line.positions_m and (not self.moves or line.positions_m != self.moves[-1][1]):
            self.moves.append((line.round, line.positions_m))
        for event in line.events or ():
            self._note(line.round, event)
        for repeat in line.repeats or ():
            self._note(line.round, f"shot repeated: {repeat}")
        absent = line.absent or []
        if absent != self._absent:
            self._note(line.round, f"devices left out: {', '.join(map(str, absent)) or 'none'}")
        self._absent = absent
        self.counts["repeats"] += len(line.repeats or ())
        self.counts["incomplete"] += bool(absent)

    def _note(self, index: int, text: str) -> None:
        self.counts["faults"] += 1
        if len(self.faults) < MAX_FAULTS_LISTED:
            self.faults.append((index, text))


def _numbers(line: RoundLine) -> dict[str, float | None]:
    """With the half-width of each interval."""
    numbers = {key: getattr(line, key) for key in _SCALARS}
    intervals = {half_of("loss"): line.loss_ci95}
    if line.metrics or line.accuracy is not None:
        fields = msgspec.structs.asdict(line)
        numbers |= {f"metrics.{name}": one for name, one in metrics_in(fields).items()}
        intervals |= {
            half_of(f"metrics.{k}"): one for k, one in metrics_in(fields, "_ci95").items()
        }
    return numbers | {key: (ends[1] - ends[0]) / 2 for key, ends in intervals.items() if ends}


def half_of(column: str) -> str:
    """The column with the half-widths of its intervals."""
    return f"half of {column}"


class Unborn(NamedTuple):
    """A sweep's point that is infeasible, or has not begun to train."""

    path: Path
    status: str
    reason: str


def find_runs(sources: Sequence[Path]) -> tuple[list[Run], list[Unborn]]:
    """Each is found once, however often it is named."""
    runs, unborn, seen = [], [], set()
    for source in sources:
        sweep = SweepFolder(source)
        if sweep.plan_path.is_file():
            paths = [sweep.point(name) for name in sweep.planned()]
        elif (source / "run.json").is_file():
            paths = [source]
        else:
            raise InputError(
                f"{source}: no run.json or sweep.json there; give the folder of a run or a sweep"
            )
        for path in paths:
            if path.resolve() in seen:
                continue
            seen.add(path.resolve())
            if (status := status_of(path)) != "infeasible" and (path / "run.json").is_file():
                runs.append(Run(path))
            else:
                unborn.append(Unborn(path, status, read_error(path)))
    return runs, unborn
