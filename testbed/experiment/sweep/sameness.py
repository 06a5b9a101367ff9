"""All of a sweep's points have the same code and data, also those that ran on another day."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from testbed.core.config.experiment import Experiment
from testbed.core.config.reading import flattened
from testbed.core.errors import InputError, UserFacingError
from testbed.experiment.inputs import (
    CHANNEL_FILE,
    Digests,
    changed_inputs,
    channel_digests,
    code_of,
    data_digests,
    recorded_digests,
)
from testbed.experiment.sweep.grid import Point
from testbed.learning.datasets import Dataset
from testbed.plugins import imports
from testbed.records.first_release import left_labels_out
from testbed.records.sweep_folder import SweepFolder, read_record
from testbed.settings.catalog import load_bench, load_experiment


def under_stored_names(points: Sequence[Point], folder: SweepFolder) -> list[Point]:
    """A release with more settings gives the same point another name. It keeps its folder's."""
    names, stored = {point.name for point in points}, {}
    wanted = {point.identity for point in points}
    for name in set(folder.planned()) - names:
        files = [str(folder.point(name).absolute() / f"{k}.toml") for k in ("experiment", "bench")]
        try:
            experiment, bench = load_experiment(files[0]), load_bench(files[1])
        except InputError:
            continue
        bench = bench.model_copy(update={"calibration": bench.calibration.anchored(Path())})
        point = Point(experiment, bench, {})
        settings = dict(flattened(point.experiment.model_dump()))
        lacked = left_labels_out(settings, read_record(folder.point(name) / "run.json"))
        if lacked and point.identity in wanted:
            raise InputError(
                f"{folder.path}: its point {name} trained on one label a device, and these "
                "settings now train on every label; give --out a new folder, or add "
                "--set data.every_label=false to go on as it began"
            )
        stored[(_lacking_labels(point) if lacked else point).identity] = name
    return [replace(point, stored_name=stored.get(point.identity)) for point in points]


def _lacking_labels(point: Point) -> Point:
    data = point.experiment.data.model_copy(update={"every_label": False})
    return replace(point, experiment=point.experiment.model_copy(update={"data": data}))


class Sameness:
    """The first checksum of each piece of code and of each data set holds for the whole sweep."""

    def __init__(self, folder: SweepFolder) -> None:
        self._folder = folder
        self._known: dict[tuple[str, ...], str] = {}

    def require_unchanged(self, points: Sequence[Point]) -> None:
        """Compare what earlier points recorded with what is on this computer now."""
        looked_at = set()
        for point in points:
            if not (recorded := self._recorded(point)):
                continue
            experiment = point.experiment
            if (
                places := frozenset(_place(experiment, name) for name in recorded)
            ) not in looked_at:
                looked_at.add(places)
                self._changes(experiment, _present(experiment))
            if changed := self._changes(experiment, recorded):
                raise InputError(
                    f"{self._folder.path}: since its point {point.name} ran, there are changes in "
                    f"{changed}; undo them, or give --out a new folder"
                )

    def require_alike(self, point: Point) -> None:
        """Set aside a point that has just run with other code or data than those before it."""
        if changed := self._changes(point.experiment, self._recorded(point)):
            self._folder.make_room(point.name)
            raise InputError(
                f"{self._folder.path}: during the sweep there were changes in {changed}; "
                "undo them and give the same command, or give --out a new folder"
            )

    def _recorded(self, point: Point) -> Digests:
        recorded = recorded_digests(read_record(self._folder.point(point.name) / "run.json"))
        return imports.with_neighbours(code_of(point.experiment), recorded)

    def _changes(self, experiment: Experiment, digests: Digests) -> str:
        known = {
            name: self._known.setdefault(_place(experiment, name), digest)
            for name, digest in digests.items()
        }
        return " and ".join(changed_inputs(experiment, known, digests))


def _place(experiment: Experiment, name: str) -> tuple[str, ...]:
    code = code_of(experiment) | {CHANNEL_FILE: experiment.channel.file or ""}
    data = experiment.data
    return (code[name],) if name in code else (name, data.source, data.file or data.folder or "")


def _present(experiment: Experiment) -> Digests:
    """No model or scheme is run for this. What only a cluster's workers have is left out."""
    found = channel_digests(experiment) | imports.fingerprints_on_disk(code_of(experiment))
    if experiment.data.source != "download" and not experiment.learning.client:
        with suppress(UserFacingError):
            found |= data_digests(Dataset(experiment.data, "values"))
    return found
