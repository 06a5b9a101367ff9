"""What the page shows of a run at one moment, as data that JSON can hold."""

from pathlib import Path
from typing import Any

import msgspec

from testbed.core.config.bench import bench_label
from testbed.core.config.reading import flattened, read_toml
from testbed.core.errors import InputError
from testbed.records.metrics import as_text, in_words, loss_in_words
from testbed.records.run_folder import RunFolder, read_error
from testbed.records.sweep_folder import SweepFolder, read_record
from testbed.watch.curves import MOST_METRICS, PER_DEVICE, Line
from testbed.watch.history import History

DEVICES_AT_ONCE = 10
_READ_FOR_S = 2.0


class _Attempt(msgspec.Struct):
    start_up_warnings: list[str] = []


class _Described(_Attempt):
    """Of ``summary.json``, or of ``run.json`` until there is one."""

    experiment: str = ""
    scheme: str = ""
    bench: str = ""
    backend: str = ""
    task: str = ""
    seed: int = 0
    trials: int | None = None
    resumed: list[_Attempt] = []
    warnings: list[str] = []
    thresholds_failed: list[str] = []


class RunView:
    def __init__(self, path: Path) -> None:
        self._folder = RunFolder(path)
        self._history = History(self._folder.rounds_path)
        if SweepFolder(path).plan_path.is_file():
            raise InputError(f"{path} is a sweep; watch one of its runs, in {path / 'points'}")
        self._described()

    def now(self, latest: bool = False, first_device: int = 0) -> dict[str, Any]:
        """Of all rounds or the ``latest``, with the radios' curves from ``first_device`` on."""
        # In this order, a run that is said to have ended is shown with all of its rounds.
        running, path, history = self._folder.running, self._folder.path, self._history
        described, finished = self._described()
        error = read_error(path)
        written = read_toml(path / "experiment.toml") | {"bench": read_toml(path / "bench.toml")}
        settings = dict(flattened(written))
        share_read = history.read_on(_READ_FOR_S)
        last = history.latest[-1] if history.latest else None
        curves = history.latest_curves() if latest else history.curves
        ended = "finished" if finished else "failed" if error else "stopped"
        attempts = (described, *described.resumed)
        warnings = [*described.warnings, *(x for one in attempts for x in one.start_up_warnings)]
        warnings += [] if finished else self._warnings_so_far()
        if not (running or finished or described.trials):
            warnings.append("This run has not finished; `testbed resume` goes on with it.")
        loss = loss_in_words([{"task": described.task}])
        return {
            "title": described.experiment,
            "subtitle": _subtitle(described, settings.get("bench.server.identity")),
            "status": "running" if running and not finished else ended,
            "share_read": share_read,
            "round": last.round if last else 0,
            "rounds": settings.get("rounds"),
            "tiles": self._tiles(last, loss) if last else [],
            "errors": [*filter(None, [error]), *described.thresholds_failed],
            "warnings": list(dict.fromkeys(warnings)),
            "notes": list(reversed(history.notes)),
            "all_notes": history.counts["notes"],
            "names": {"loss": loss}
            | {f"metrics.{x}": in_words(x) for x in list(history.metrics)[:MOST_METRICS]},
            "curves": curves.drawn(slice(first_device, first_device + DEVICES_AT_ONCE)),
            "devices": _devices(last) if last else [],
            "devices_at_once": DEVICES_AT_ONCE,
            "first_device": first_device,
            "positions_m": last and last.positions_m,
            "sample": read_record(path / "sample.json") or None,
            "spectrum": read_record(path / "spectrum.json") or None,
        }

    def _described(self) -> tuple[_Described, bool]:
        path = self._folder.path
        summary = read_record(self._folder.summary_path) if path.is_dir() else {}
        if not (record := summary or self._folder.description()):
            raise InputError(
                f"{path} holds no run; give the folder that `testbed run` names once its bench "
                "has started"
            )
        try:
            return msgspec.convert(record, _Described), bool(summary)
        except msgspec.ValidationError as error:
            file = path / ("summary.json" if summary else "run.json")
            raise InputError(f"{file}: damaged ({error}); restore it from a copy") from error

    def _tiles(self, last: Line, loss: str) -> list[tuple[str, str]]:
        learnt = {loss: last.loss} | {in_words(k): v for k, v in self._history.metrics.items()}
        tiles = [(k, as_text(v)) for k, v in list(learnt.items())[:4] if v is not None]
        audited = last.channel_nmse_db, last.floor_db
        checked = last.checked_error_db, last.checked_floor_db
        error_db, floor_db = checked if audited[0] is None else audited
        for name, value, form in (
            ("error of the sum", error_db, "{:.1f} dB"),
            ("its floor", floor_db, "{:.1f} dB"),
            ("airtime", last.airtime_s, "{:,.2f} s"),
            ("shots repeated", last.shots and self._history.counts["repeats"], "{:,}"),
        ):
            if value is not None:
                tiles.append((name, form.format(value)))
        return tiles

    def _warnings_so_far(self) -> list[str]:
        texts = {
            "incomplete": "Devices were left out of {:,} of the rounds.",
            "compressed": "An amplifier's compression limited {:,} of the sums.",
        }
        counts = self._history.counts
        return [text.format(counts[key]) for key, text in texts.items() if counts[key]]


def _subtitle(described: _Described, server_identity: object) -> str:
    trials = f", mean of {described.trials} trials" if described.trials else ""
    bench = bench_label(described.bench, described.backend, str(server_identity))
    return f"{described.scheme} on {bench}, seed {described.seed}{trials}"


def _devices(line: Line) -> list[dict[str, Any]]:
    columns = {name: getattr(line, name) or [] for name in ("weights", *PER_DEVICE)}
    absent = set(line.absent or ())
    return [
        {name: values[device] if device < len(values) else None for name, values in columns.items()}
        | {"absent": device in absent}
        for device in range(max(map(len, columns.values())))
    ]
