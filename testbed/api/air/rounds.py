"""An experiment's rounds, with the caller's rows in place of the devices' gradients."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import numpy as np

from testbed.api.air.carrier import Carried, Carrier
from testbed.codings.guarded import declared_access
from testbed.core.coding import OVER_CONTROL_PLANE
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.reports import Assignment, Outcome, Reports
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.experiment.exchange import exchange
from testbed.experiment.planning import Planning
from testbed.experiment.totals import Totals
from testbed.learning.weighting import weighed_counts
from testbed.link.uplink import Uplink, open_uplink
from testbed.plugins import imports
from testbed.settings.unread import require_read
from testbed.tools.calibration.startup import start_up

_ROUNDING = 1e-5
"""A row that its owner has clipped in single precision is not clipped again."""
_LARGEST_NORM = 1e18
"""Its square is finite in single precision."""


class GivenRounds:
    """The rows keep their units, as a scheme's state and a coding's memory are in those."""

    def __init__(self, uplink: Uplink, counts: Array, pins: imports.Pins) -> None:
        self._uplink = uplink
        self._config = config = uplink.config
        self._counts = counts
        self._pins = pins
        experiment, devices = config.experiment, len(counts)
        self._planning = Planning(experiment, replace(uplink.statistics, kappa=self._no_kappa))
        self._coding = coding = self._planning.coding
        self._source = coding.signed_source(config.context(1), devices)
        self._outcome = Outcome.at_first(devices)
        self._totals = Totals(devices)
        self._warnings: list[str] = []
        self._expects_clipping = "learning.gradient_bound" in experiment.given.origins

    def carry(self, index: int, rows: Array) -> Carried:
        sent, planning = self._within_the_bound(rows), self._planning
        with imports.pinned(self._pins):
            reports, result = exchange(
                self._uplink, index, lambda _: self._prepare(index, sent), planning.plan
            )
            weights = result.plan.weights
            mean = self._coding.decode(result.received, weights, self._config.context(index))
        planning.commit(result.plan)
        self._outcome = self._outcome.after(index, reports, weights)
        # Absences have been told as they happened, so the totals need not.
        self._totals.add(result, None, np.ones(len(rows), bool), 0.0)
        said, self._warnings = tuple(self._warnings), []
        bound, present = self._totals.gradient_bound, planning.link.present
        return Carried(np.array(mean), np.array(weights), result, present, bound, said)

    def last_warnings(self) -> list[str]:
        return self._totals.summary()["warnings"] if self._totals.rounds else []

    def _within_the_bound(self, rows: Array) -> Array:
        experiment = self._config.experiment
        bound, sent = experiment.learning.gradient_bound, np.empty(rows.shape, np.float32)
        for device, row in enumerate(rows):
            row = row.astype(float)
            largest = float(np.abs(row).max()) or 1.0
            norm = largest * math.sqrt(np.square(row / largest).sum())
            if bound and norm > bound * (1 + _ROUNDING):
                row *= bound / norm
                self._note_clipping(bound, norm)
            elif norm > _LARGEST_NORM:
                raise InputError(
                    f"vectors: row {device} has a norm of {norm:.3g}, which single precision "
                    "cannot carry; scale the rows down, or set learning.gradient_bound"
                )
            sent[device] = row
        return sent

    def _note_clipping(self, bound: float, norm: float) -> None:
        """A built-in experiment's bound was chosen for its own task."""
        if not self._expects_clipping:
            self._warnings.append(
                f"Rows are clipped to the built-in experiment's norm of {bound:g}, and one had "
                f"{norm:.3g}; set learning.gradient_bound, or set it to None to have it fitted."
            )
        self._expects_clipping = True

    def _prepare(self, index: int, sent: Array) -> tuple[Reports, Array]:
        coding, totals = self._coding, self._totals
        collect = coding.access in OVER_CONTROL_PLANE
        outcome = self._outcome if coding.own else None
        reports = self._uplink.prepare(Assignment(index, sent, collect, self._source, outcome))
        self._warnings += [f"Round {index}: {event}" for event in reports.events]
        present = ~np.isin(np.arange(len(sent)), reports.absent)
        self._planning.adapt(reports, present, self._counts, totals.gradient_bound)
        totals.gradient_bound = self._planning.link.gradient_bound
        return reports, weighed_counts(self._config.experiment, self._counts) * present

    def _no_kappa(self) -> NoReturn:
        raise InputError(
            f"scheme {self._config.experiment.scheme} is designed from the task's gradients at its "
            "optimum (link.kappa), and open_air has no task; choose a scheme that does without, "
            "such as 'zero-bias' or 'min-variance'"
        )


@contextmanager
def open_rounds(
    experiment: Experiment, bench: Bench, dimension: int, counts: Array, force: bool
) -> Iterator[tuple[Carrier, list[str]]]:
    """With the warnings of its start-up. A coding's memory lasts as long as the block."""
    with ExitStack() as stack:
        # Pinned for each step and not for the block, in which the caller may run anything.
        with imports.pinned() as pins:
            require_read([(experiment, bench)])
            access = declared_access(experiment)
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="testbed-memory-")))
            config = RunConfig(experiment, bench, dimension, "given", force=force, folder=folder)
            uplink = stack.enter_context(open_uplink(config))
            said = start_up(uplink, access)["warnings"]
            rounds = GivenRounds(uplink, counts, pins)
        yield rounds, said
