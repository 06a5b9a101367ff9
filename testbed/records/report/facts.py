"""The report's tables, as rows of plain text. The first row is the header."""

import math
from collections.abc import Sequence

import numpy as np

from testbed.records.intervals import Estimate, by_seed, estimate
from testbed.records.metrics import as_text
from testbed.records.report.comparisons import Comparison
from testbed.records.report.groups import Group, metrics_of
from testbed.records.report.runs import MAX_FAULTS_LISTED, Run, Unborn

Table = list[list[str]]

_LEAST_PLAIN_DIFFERENCE = 1e-3
_RESULTS = {
    "Aggregation error (dB)": ("aggregation_nmse_db", 1),
    "Airtime (s)": ("airtime_s", 2),
    "Elapsed on the bench (s)": ("elapsed_s", 2),
    "Of it, travel (s)": ("travel_s", 1),
    "Wall time (s)": ("wall_s", 1),
}
_CHANNELS = {
    "ideal": "ideal: equations, with perfect channel knowledge",
    "simulated": "simulated: IQ samples through a modelled medium",
    "overlay": "overlay: the experiment's channel, applied digitally on the way to the radios",
    "physical": "physical: whatever lay between the radios",
}


def results(groups: Sequence[Group]) -> Table:
    finals = [f"final_{name}" for name in ("loss", *metrics_of(groups))]
    table = [["Group", "Finished", *map(_heading, finals), "SNR (dB)", *_RESULTS]]
    for group in groups:
        finished = f"{sum(run.finished for run in group.runs)} of {len(group.runs)}"
        figures = [_figure(*group.result(key)) for key in finals]
        figures.append(_snr(group))
        figures += [_figure(*group.result(key), digits) for key, digits in _RESULTS.values()]
        table.append([group.label, finished, *figures])
    return table


def differences(comparisons: Sequence[Comparison]) -> Table:
    headings = {key: (heading, digits) for heading, (key, digits) in _RESULTS.items()}
    columns = {key: headings.get(key, (_heading(key), None)) for key in comparisons[0].differences}
    table = [["Group", "Minus", "Pairs", *(heading for heading, _ in columns.values())]]
    for one in comparisons:
        pairs = max(difference.samples for difference in one.differences.values())
        counted = f"{pairs}\xa0{one.paired_by}{'s' * (pairs != 1)}"
        figures = [_difference(one.differences[k], pairs, d) for k, (_, d) in columns.items()]
        table.append([one.group.label, one.reference.label, counted, *figures])
    return table


def so_far(groups: Sequence[Group]) -> Table:
    """The latest numbers of each unfinished run. A metric is not tested in every round."""
    metrics = metrics_of(groups)
    header = ["Group", "Seed", "State", "Rounds", "Loss", *map(_heading, metrics)]
    table = [[*header, "Aggregation error (dB)", "Airtime (s)"]]

    def latest(run: Run, key: str, digits: int | None = None) -> str:
        if not (found := run.latest(key)):
            return ""
        earlier = found[0] != int(run.columns["round"][-1])
        return _figure(found[1], math.nan, digits) + f" (round\xa0{found[0]})" * earlier

    for group in groups:
        for run in (run for run in group.runs if not run.finished):
            figures = [latest(run, "loss"), *(latest(run, f"metrics.{name}") for name in metrics)]
            figures += [_figure(run.nmse_db, math.nan, 1), latest(run, "airtime_s", 2)]
            table.append([group.label, str(run.seed), run.state, run.progress, *figures])
    return table


def carriers(groups: Sequence[Group]) -> Table:
    """Groups that were carried alike share a row."""
    numbers: dict[tuple[str, ...], list[str]] = {}
    for number, group in enumerate(groups, 1):
        for row in dict.fromkeys(map(_carrier, group.runs)):
            numbers.setdefault(row, []).append(str(number))
    header = ["Groups", "Bench", "Radios", "Channel", "Radios that overlapped", "Stage"]
    return [header, *([", ".join(which), *row] for row, which in numbers.items())]


def faults(groups: Sequence[Group]) -> Table:
    """Whatever ended a run or was said of it, and then the first faults in rounds."""
    table, in_rounds, total = [["Group", "Seed", "Round", "What happened"]], [], 0
    for group in groups:
        for run in group.runs:
            said = [f"failed: {run.error}"] if run.error else []
            said += [f"threshold missed: {t}" for t in run.summary.get("thresholds_failed", ())]
            said += run.summary.get("warnings") or run.description.get("start_up_warnings", ())
            said += [
                f"resumed after round {again['after_round']}, having failed: {again['after_error']}"
                for again in run.description.get("resumed", ())
                if again.get("after_error")
            ]
            table += [[group.label, str(run.seed), "", text] for text in said]
            in_rounds += [[group.label, str(run.seed), str(at), text] for at, text in run.faults]
            total += run.counts["faults"]
    table += in_rounds[:MAX_FAULTS_LISTED]
    if total > MAX_FAULTS_LISTED:
        table.append(["", "", "", f"and {total - MAX_FAULTS_LISTED:,} more, in rounds.jsonl"])
    return table


def runs(groups: Sequence[Group], unborn: Sequence[Unborn]) -> Table:
    table = [
        ["Folder", "Group", "Seed", "State", "Rounds", "Shots repeated", "Rounds with absences"]
    ]
    for number, group in enumerate(groups, 1):
        for run in group.runs:
            counts = (str(run.counts[kind]) for kind in ("repeats", "incomplete"))
            table.append(
                [str(run.path), str(number), str(run.seed), run.state, run.progress, *counts]
            )
    for path, status, reason in unborn:
        state = f"{status}: {reason}" if reason else "not begun"
        table.append([str(path), "", "", state, "", "", ""])
    return table


def _heading(key: str) -> str:
    return key.replace("_", " ").capitalize()


def _snr(group: Group) -> str:
    """It differs between seeds that place the devices anew. An older run has none."""
    snrs_db = by_seed((run.seed, run.description.get("snr_db")) for run in group.counted)
    mean, half, seeds = estimate(snrs_db.values())
    return _figure(mean, half or math.nan, 1) if seeds == group.seeds else ""


def _difference(difference: Estimate, pairs: int, digits: int | None) -> str:
    mean, half, samples = difference
    if digits is None and np.fmax(abs(mean), half) >= _LEAST_PLAIN_DIFFERENCE and abs(mean) < 1:
        digits = 4
    text = "+" * (mean > 0) + _figure(mean, half, digits) + "\xa0*" * (abs(mean) > half)
    return text + f" ({samples}\xa0of\xa0{pairs})" * (0 < samples < pairs)


def _carrier(run: Run) -> tuple[str, ...]:
    link, backend = run.description.get("link", {}), str(run.settings.get("bench.backend"))
    if backend == "radios":
        listed = filter(None, [link.get("server"), *link.get("radios", ())])
        radios = ", ".join(f"{radio['driver']} at {radio['address']}" for radio in listed)
    elif backend.startswith("emulated-"):
        radios = f"emulated, under the {backend.removeprefix('emulated-')} driver"
    else:
        radios = {"ideal": "none", "sim": "simulated"}.get(backend, backend)
    channel = str(link.get("channel", "not recorded"))
    stage = str(link.get("stage") or ("sim" if run.moves and backend == "ideal" else "none"))
    return (
        str(run.settings.get("bench.name")),
        radios,
        _CHANNELS.get(channel, channel),
        str(link.get("overlapping_radios", "not recorded")),
        "simulated" if stage == "sim" else stage,
    )


def _figure(mean: float, half: float, digits: int | None = None) -> str:
    if math.isnan(mean):
        return ""
    is_small = digits is None and "e" in as_text(mean)
    form = ".3e" if is_small else f".{4 if digits is None else digits}f"
    return f"{mean:{form}}" + ("" if math.isnan(half) else f"\xa0±\xa0{half:{form}}")
