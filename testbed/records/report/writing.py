"""The report, from top to bottom."""

import hashlib
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from matplotlib.figure import Figure

from testbed.core.errors import InputError
from testbed.records.figures import save_figure
from testbed.records.report import facts, plots
from testbed.records.report.beams import LEAST_SHARE
from testbed.records.report.comparisons import Comparison, compared
from testbed.records.report.groups import Group, grouped
from testbed.records.report.page import Page
from testbed.records.report.runs import Run, Unborn, find_runs
from testbed.records.run_folder import require_unused, write_whole

_AGAINST = {
    "round": "round",
    "airtime_s": "airtime (s)",
    "elapsed_s": "time elapsed on the bench (s)",
    "wall_s": "wall time (s)",
}
_TITLE_NAMES = 3
_NO_PATTERN = (
    "if its channel has no angles, or if no scan has measured the phases of its receive chains."
)


class Report(NamedTuple):
    page: Path
    figures: list[Path]
    comparisons: list[Comparison]
    unfinished: list[Run]


def write_report(sources: Sequence[Path], out: Path, against: str | None = None) -> Report:
    """Only a report of the same sources is ever replaced."""
    alone = out.suffix.lower() == ".html"
    path = out if alone else out / "report.html"
    named = b"\0".join(sorted({os.fsencode(source.resolve()) for source in sources}))
    mark = f"ota-testbed report {hashlib.sha256(named).hexdigest()[:16]}"
    if path.is_file():
        with path.open("rb") as file:
            if mark.encode() not in file.read(1000):
                raise InputError(f"{path} is not a report of these runs; choose another --out")
    else:
        require_unused(out)
    with TemporaryDirectory() as scratch:
        try:
            runs, unborn = find_runs(sources)
            groups = grouped(runs)
            comparisons = compared(groups, against)
            page = _compose(groups, comparisons, unborn, mark, Path(scratch))
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise InputError(
                f"{', '.join(map(str, sources))}: a record is not as testbed wrote it "
                f"({error!r:.200}); restore it, or leave that run out"
            ) from error
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, page.html())
        pdfs = [] if alone else sorted(Path(scratch).glob("*.pdf"))
        for pdf in pdfs:
            write_whole(out / pdf.name, pdf.read_bytes())
    unfinished = [run for run in runs if not run.finished]
    return Report(path, [out / pdf.name for pdf in pdfs], comparisons, unfinished)


def _compose(
    groups: list[Group],
    comparisons: list[Comparison],
    unborn: list[Unborn],
    mark: str,
    scratch: Path,
) -> Page:
    runs = [run for group in groups for run in group.runs]
    drawn = groups[: plots.MAX_DRAWN]
    names = list(dict.fromkeys(str(run.settings.get("name")) for run in runs)) or ["No runs yet"]
    page = Page(", ".join(names[:_TITLE_NAMES]) + ", ..." * (len(names) > _TITLE_NAMES), mark)

    def show(name: str, figure: Figure | None, caption: str = "", otherwise: str = "") -> None:
        if text := caption if figure else otherwise:
            page.say(text)
        if figure:
            save_figure(figure, scratch, name)
            page.figure(
                name, *((scratch / f"{name}.{kind}").read_bytes() for kind in ("png", "pdf"))
            )

    now = datetime.now(UTC)
    page.say(f"Written by ota-testbed {version('ota-testbed')} at {now:%Y-%m-%d %H:%M} UTC.")
    infeasible = sum(point.status == "infeasible" for point in unborn)
    feasible = len(runs) + len(unborn) - infeasible
    if unfinished := feasible - sum(run.finished for run in runs):
        page.say(
            f"Unfinished runs: {unfinished} of {feasible}. No mean or difference includes them. "
            "Each is shown on its own, as far as it got.",
            notice=True,
        )
    if infeasible:
        page.say(
            f"Infeasible points: {infeasible} of {feasible + infeasible}. They were skipped, and "
            "the table of runs says why.",
            notice=True,
        )
    if len(drawn) < len(groups):
        page.say(f"Figures show the first {len(drawn)} of {len(groups)} groups.", notice=True)

    _add_results(page, groups, comparisons)
    page.section("What carried the sums")
    page.table(facts.carriers(groups))
    page.section("Learning")
    for key, label in _AGAINST.items():
        show(f"learning-{key.removesuffix('_s')}", plots.learning(drawn, key, label))
    if not any(run.rounds for run in runs):
        page.say("No round has finished.")
    page.section("Participation")
    show(
        "participation",
        plots.participation(drawn),
        "Each device's weight in the sum, averaged over the rounds. A flat line weighs all alike. "
        "Where devices count by their samples, black dashes mark their shares of those.",
        "No weights were recorded.",
    )
    page.section("Aggregation error")
    show(
        "aggregation-error",
        plots.errors(drawn),
        "The received sum against the devices' mean gradient. Bias is what the plan's weights "
        "cost. Of the error against the planned sum, noise is what the receiver's noise explains, "
        "and misalignment is the rest. A part that is zero or was not recorded has no line.",
        "None was recorded: the runs had no audit, or no error.",
    )
    page.section("Sent against received")
    show(
        "sent-received",
        plots.samples(drawn),
        "Entries of a late sum, as planned and as received, in each group's first run. A perfect "
        "link keeps them on the line.",
        "No sum was audited.",
    )
    if antennas := plots.positions(drawn):
        page.section("Antenna positions")
        show("antenna-positions", antennas, "Along the rail, in each group's first run.")
        page.section("Beam pattern")
        show(
            "beam-pattern",
            plots.beams(drawn),
            "The gain of the last round's beam for a wave from each angle; 90 degrees is "
            "broadside. Where the run knew its devices' paths, a dot marks each path that has "
            f"over {LEAST_SHARE:.0%} of its device's power, with the device's number if the dots "
            "are few. A device's paths add with their phases, so one may lie in a dip. "
            f"A group has no pattern {_NO_PATTERN}",
            f"There is none {_NO_PATTERN}",
        )
    page.section("Faults")
    if len(faults := facts.faults(groups)) > 1:
        page.table(faults)
    else:
        page.say("None was recorded." + " A run that is killed records none." * bool(unfinished))
    page.section("Runs")
    page.table(facts.runs(groups, unborn))
    return page


def _add_results(page: Page, groups: list[Group], comparisons: list[Comparison]) -> None:
    if any(group.finished for group in groups):
        page.section("Results")
        page.say(
            "Runs that differ only in their seed form a group. Bands and ± are 95% Student "
            "intervals of the mean, over a group's seeds or over a single run's trials. The SNR "
            "is the weakest device's, at full power."
        )
        page.table(facts.results(groups))
    if comparisons:
        page.section("Paired differences")
        page.say(
            "Each group minus its reference, seed by seed, over the seeds that both have finished. "
            "What a seed does to both alike cancels, so compare groups here, and not by the "
            "intervals above. A * marks a 95% interval that excludes zero. --against chooses "
            "another reference."
        )
        page.table(facts.differences(comparisons))
    if len(latest := facts.so_far(groups)) > 1:
        page.section("Results so far")
        page.say(
            "These runs are unfinished. To go on with one that has stopped, use testbed resume."
        )
        page.table(latest)
