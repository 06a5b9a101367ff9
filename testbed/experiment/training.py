"""A whole run: open the bench, train, and keep the folder so that the run can be taken up again."""

from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from testbed.antenna.scan_plot import plot_scan
from testbed.calibration.startup import start_up
from testbed.core import imports, plugins
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.uplink import Job, Uplink
from testbed.experiment.catalog import load_bench, load_experiment
from testbed.experiment.rounds import Record, Training
from testbed.experiment.thresholds import failed_thresholds, require_measurable
from testbed.learning.task import Task
from testbed.records.checkpoint import Checkpoint
from testbed.records.run_folder import (
    RunFolder,
    model_sha256,
    require_unused,
    versions,
    write_json,
)
from testbed.records.run_plot import plot_run
from testbed.schemes.guarded import guarded
from testbed.uplink.capture_choice import choose_captures
from testbed.uplink.captures import capturing

__all__ = ["Record", "StoredRun", "describe_run", "run_experiment"]

OnRound = Callable[[Record], None]

_SAMPLE_EVERY = 25


def describe_run(task: Task, bench: Bench, uplink: Uplink) -> Record:
    return {
        "experiment": task.experiment.name,
        "bench": bench.name,
        "scheme": task.experiment.scheme,
        "seed": task.experiment.seed,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
        "data": task.dataset.provenance,
        "link": uplink.describe(),
    }


def run_experiment(
    experiment: Experiment,
    bench: Bench,
    out: Path,
    on_round: OnRound,
    force: bool = False,
    capture: str | None = None,
) -> Record:
    """Train, fill the run folder, and return the summary.

    The folder is made once the data and the bench are known to be good.
    """
    require_unused(out)
    with closing(RunFolder(out)) as folder:
        return _train(experiment, bench, folder, on_round, {"force": force, "capture": capture})


class StoredRun:
    """A run's folder, opened to go on. It is held until closed."""

    def __init__(self, path: Path) -> None:
        self._folder = RunFolder(path)
        self._description = self._folder.reopen()
        if "trials" in self._description and not self._folder.summary_path.exists():
            raise InputError(f"{path}: a run with --trials keeps no checkpoints; run it again")
        self.experiment = load_experiment(str(path.absolute() / "experiment.toml"))
        self.bench = load_bench(str(path.absolute() / "bench.toml"))

    def finish(self, on_round: OnRound, force: bool = False) -> Record:
        """Nothing goes on the air if the run is finished already."""
        summary = self._folder.summary()
        if summary and (summary["rounds"] >= self.experiment.rounds or "trials" in summary):
            return summary
        checkpoint = self._folder.recover()
        stored = self._description
        options = {"force": force or stored.get("force", False), "capture": stored.get("capture")}
        return _train(
            self.experiment, self.bench, self._folder, on_round, options, stored, checkpoint
        )

    def close(self) -> None:
        self._folder.close()


def _train(
    experiment: Experiment,
    bench: Bench,
    folder: RunFolder,
    on_round: OnRound,
    options: Record,
    stored: Record | None = None,
    checkpoint: Checkpoint | None = None,
) -> Record:
    require_measurable(experiment, bench)
    choice = choose_captures(options["capture"], bench)
    make_scheme = plugins.load("schemes", experiment.scheme)
    if imports.is_reference(experiment.scheme):
        make_scheme = guarded(make_scheme, experiment.scheme)
    task = Task(experiment)
    job = Job(experiment, bench, len(task.initial_model))
    with (
        plugins.load("backends", bench.backend)(job) as uplink,
        capturing(uplink, choice, folder.path / "captures") as captures,
    ):
        checked = start_up(uplink, getattr(make_scheme, "transport", "coherent"), options["force"])
        warnings = checked.pop("warnings")
        training = Training(job, task, uplink, make_scheme)
        description = describe_run(task, bench, uplink) | checked | options
        if stored is None:
            folder.start(experiment, bench, description)
            if (steering := getattr(uplink, "steering", None)) and steering.scan:
                plot_scan(steering.scan, steering.fit, folder.path)
        else:
            if checkpoint:
                training.restore(checkpoint)
            again = {"after_round": training.totals.rounds} | description
            description = stored | {"resumed": [*stored.get("resumed", []), again]}
            folder.describe(description)
        captures.begin()
        for checkpoint in training.rounds():
            folder.commit(checkpoint)
            if checkpoint.round % _SAMPLE_EVERY == 1 or checkpoint.round == experiment.rounds:
                _keep_sample(folder, training)
            on_round(checkpoint.record)
    assert checkpoint is not None
    summary = {
        "rounds": checkpoint.round,
        "final_loss": checkpoint.record["loss"],
        "final_accuracy": task.accuracy(training.model),
        "model_sha256": model_sha256(training.model),
        "wall_s": checkpoint.record["wall_s"],
    } | training.totals.summary()
    summary["warnings"] += warnings + captures.warnings
    summary["thresholds_failed"] = failed_thresholds(experiment.thresholds, summary)
    title = f"{experiment.name}: {experiment.scheme} on {bench.name}, seed {experiment.seed}"
    plot_run(folder, title, summary["participation"])
    return folder.finish(task.named_parameters(training.model), summary | description)


def _keep_sample(folder: RunFolder, training: Training) -> None:
    if sample := training.totals.sample:
        write_json(folder.path / "sample.json", {"format_version": 1} | sample)
