"""A whole run: open the bench, train, and keep the folder so that the run can be taken up again."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from testbed.antenna.scan_plot import plot_scan
from testbed.codings.guarded import declared_access
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.experiment import continuity
from testbed.experiment.client_rounds import training_for
from testbed.experiment.holdings import Holdings
from testbed.experiment.inputs import Digests, input_digests
from testbed.experiment.rounds import Record, Training
from testbed.experiment.thresholds import (
    failed_thresholds,
    require_known_metrics,
    require_measurable,
)
from testbed.learning.trainee import Trainee, open_trainee
from testbed.learning.weighting import weighting_of
from testbed.link.capture_choice import choose_captures
from testbed.link.captures import capturing
from testbed.link.uplink import Uplink, open_uplink
from testbed.plugins import imports
from testbed.records.board import board_of, require_tensorboard
from testbed.records.checkpoint import Checkpoint
from testbed.records.first_release import as_it_began
from testbed.records.run_folder import (
    RunFolder,
    model_sha256,
    read_error,
    require_unused,
    versions,
    write_json,
)
from testbed.records.run_plot import plot_run
from testbed.records.snapshots import Snapshots
from testbed.records.soundings import SoundingLog
from testbed.settings.catalog import load_bench, load_experiment
from testbed.tools.calibration.startup import start_up

__all__ = ["Record", "StoredRun", "describe_run", "run_experiment"]

OnRound = Callable[[Record], None]

_OF_THE_WHOLE_RUN = (
    "experiment",
    "bench",
    "backend",
    "snr_db",
    "settings",
    "inputs_sha256",
    "data",
)
"""What a resume brings up to date in the description. The rest is listed for each attempt."""


def describe_run(
    trainee: Trainee, bench: Bench, uplink: Uplink, holdings: Holdings, inputs: Digests
) -> Record:
    experiment = trainee.experiment
    return {
        "experiment": experiment.name,
        **bench.named(),
        "bench_source": bench.given.sources[-1],
        "scheme": experiment.scheme,
        "task": "client" if experiment.learning.client else experiment.learning.task,
        "weighting": weighting_of(experiment),
        "seed": experiment.seed,
        "snr_db": uplink.config.snr_db,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
        "data": holdings.provenance(),
        "input_kind": trainee.local and trainee.local.input_kind,
        "inputs_sha256": inputs,
        "link": uplink.describe(),
        "assumptions": uplink.config.assumptions(),
        "settings": continuity.settings_of(experiment, bench),
    }


def run_experiment(
    experiment: Experiment,
    bench: Bench,
    out: Path,
    on_round: OnRound,
    force: bool = False,
    capture: str | None = None,
    tensorboard: bool = False,
) -> Record:
    """Train, fill the run folder, and return the summary.

    The folder is made once the data and the bench are known to be good.
    """
    require_unused(out)
    options = {"force": force, "capture": capture, "tensorboard": tensorboard}
    with closing(RunFolder(out)) as folder, folder.noting_failure():
        return _train(experiment, bench, folder, on_round, options)


@dataclass(frozen=True)
class _Earlier:
    description: Record
    checkpoint: Checkpoint | None
    changes: Record


class StoredRun:
    """A run's folder, opened to go on. It is held until closed."""

    def __init__(self, path: Path) -> None:
        self._folder = RunFolder(path)
        self._description = self._folder.reopen()
        if "trials" in self._description and not self._folder.summary_path.exists():
            raise InputError(f"{path}: a run with --trials keeps no checkpoints; run it again")
        written = load_experiment(str(path.absolute() / "experiment.toml"))
        self.experiment = as_it_began(written, self._description)
        self.bench = load_bench(str(path.absolute() / "bench.toml"))
        first_source = str(self._description.get("bench_source", ""))
        self.bench.note(replace(self.bench.given, first_source=first_source))

    def finish(self, on_round: OnRound, force: bool = False) -> Record:
        """Nothing goes on the air if the run is finished already."""
        folder, stored, experiment = self._folder, self._description, self.experiment
        changes = continuity.allowed_changes(folder.path, stored, experiment, self.bench)
        if (summary := folder.summary()) and summary["rounds"] >= experiment.rounds:
            return self._judged_again(summary)
        if "trials" in stored:
            raise InputError(
                f"{folder.path}: a run with --trials keeps no checkpoints; for more rounds, "
                "run it again"
            )
        earlier = _Earlier(stored, folder.recover(), changes)
        options = {"force": force or stored.get("force", False), "capture": stored.get("capture")}
        options["tensorboard"] = stored.get("tensorboard", False)
        with folder.noting_failure():
            return _train(experiment, self.bench, folder, on_round, options, earlier)

    def close(self) -> None:
        self._folder.close()

    def _judged_again(self, summary: Record) -> Record:
        """Its thresholds may have been edited."""
        failed = failed_thresholds(self.experiment.thresholds, summary)
        if failed != summary.get("thresholds_failed"):
            summary = summary | {"thresholds_failed": failed}
            write_json(self._folder.summary_path, summary)
        return summary


@imports.pinned()
def _train(
    experiment: Experiment,
    bench: Bench,
    folder: RunFolder,
    on_round: OnRound,
    options: Record,
    earlier: _Earlier | None = None,
) -> Record:
    require_measurable(experiment, bench)
    require_tensorboard(options["tensorboard"])
    choice = choose_captures(options["capture"], bench)
    access = declared_access(experiment)
    trainee = open_trainee(experiment)
    require_known_metrics(trainee)
    if trainee.local and not earlier:
        trainee.local.dataset.require_apart()
    inputs = input_digests(trainee)
    stored, checkpoint = (earlier.description, earlier.checkpoint) if earlier else ({}, None)
    continuity.require_same_inputs(folder.path, stored, experiment, inputs)
    holdings = Holdings(trainee, stored.get("data", {}).get("held", ()))
    config = RunConfig(
        experiment,
        bench,
        len(trainee.initial_model),
        force=options["force"],
        folder=folder.path.absolute(),
    )
    with (
        folder.keeping(config.vendor_logs),
        open_uplink(config) as uplink,
        capturing(uplink, choice, folder.path / "captures") as captures,
    ):
        checked = start_up(uplink, access)
        checked["start_up_warnings"] = checked.pop("warnings")
        training = training_for(config, trainee, uplink, holdings)
        if checkpoint:
            training.restore(checkpoint)
        training.begin()
        description = describe_run(trainee, bench, uplink, holdings, inputs) | checked | options
        if earlier:
            # How a model of the user's own was treated depends on the release that began the run.
            comparable = "settings" in stored or not experiment.learning.references()
            if checkpoint and trainee.local and comparable and not options["force"]:
                continuity.require_same_loss(folder.path, checkpoint, training.loss)
            description = _resumed(folder, earlier, description, training.totals.rounds)
            folder.describe(description)
        else:
            folder.start(experiment, bench, description)
            if (steering := uplink.steering) and steering.scan and steering.fit:
                plot_scan(steering.scan, steering.fit, folder.path)
        captures.begin()
        soundings, link = SoundingLog(folder.path), uplink.statistics
        frequencies_hz = config.channel_context.frequencies_hz
        soundings.go_on(training.totals.rounds, frequencies_hz, (link.path_gains, link.rician_k))
        snapshots = Snapshots(folder.path)
        with board_of(folder, options["tensorboard"]) as to_board:
            for checkpoint in training.checkpoints():
                if training.responses is not None:
                    soundings.add(checkpoint.round, training.responses)
                folder.commit(checkpoint)
                latest = {"sample": training.totals.sample, "spectrum": training.spectrum}
                snapshots.offer(latest, last=checkpoint.round == experiment.rounds)
                to_board(checkpoint.record)
                on_round(checkpoint.record)
        assert checkpoint is not None
        summary = _summary(trainee, training, checkpoint.record)
    attempts = (description, *description.get("resumed", ()))
    said = [warning for attempt in attempts for warning in attempt.get("start_up_warnings", ())]
    summary["warnings"] += [*dict.fromkeys(said), *captures.warnings]
    summary["thresholds_failed"] = failed_thresholds(experiment.thresholds, summary)
    title = f"{experiment.name}: {experiment.scheme} on {bench.label}, seed {experiment.seed}"
    plot_run(folder, title, summary | description)
    return folder.finish(trainee.named_parameters(training.model), summary | description)


def _resumed(folder: RunFolder, earlier: _Earlier, description: Record, after_round: int) -> Record:
    whole = {key: description[key] for key in _OF_THE_WHOLE_RUN}
    attempt = {
        "after_round": after_round,
        "after_error": read_error(folder.path) or None,
        "changed": earlier.changes,
    } | {key: value for key, value in description.items() if key not in whole}
    stored = earlier.description
    return stored | whole | {"resumed": [*stored.get("resumed", []), attempt]}


def _summary(trainee: Trainee, training: Training, last: Record) -> Record:
    lacking = training.loss["loss_lacks"]
    metrics = last.get("metrics") or training.test()
    summary = {
        "rounds": last["round"],
        "final_loss": None if lacking else training.loss["loss"],
        "final_accuracy": None,
        **{f"final_{name}": value for name, value in metrics.items()},
        "metrics": list(metrics),
        "model_sha256": model_sha256(trainee.named_parameters(training.model)),
        "wall_s": last["wall_s"],
        "elapsed_s": last.get("elapsed_s"),
        "travel_s": training.travel_s,
        "gradient_bound": last.get("gradient_bound"),
    } | training.totals.summary()
    if not any(last.get("norms", [1])):
        summary["warnings"].append(
            "In the last round every device's vector was zero; check that training moves the model."
        )
    if lacking:
        summary["warnings"].append(f"There is no final loss, as devices {lacking} gave none.")
    return summary
