"""The devices, as the controller knows them: who can take part, and what each last contributed."""

from typing import Any

import numpy as np

from testbed.codings.guarded import GuardedCoding
from testbed.core.coding import OVER_CONTROL_PLANE
from testbed.core.errors import BenchError, InputError
from testbed.core.reports import Assignment, Outcome, Reports
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.experiment.divergence import divergence
from testbed.experiment.holdings import Holdings
from testbed.learning.trainee import Trainee
from testbed.learning.weighting import weighed_counts
from testbed.link.uplink import Uplink


class Cohort:
    def __init__(
        self,
        config: RunConfig,
        trainee: Trainee,
        uplink: Uplink,
        holdings: Holdings,
        coding: GuardedCoding,
    ) -> None:
        devices = config.experiment.devices
        self._config = config
        self._learner = trainee.local
        self._uplink = uplink
        self._holdings = holdings
        self._coding = coding
        self._source = coding.signed_source(config.context(1), devices)
        self._broken: set[int] = set()
        self._outcome = Outcome.at_first(devices)
        self.present: Array = np.ones(devices, bool)
        """Those that are there, and whose gradients are finite and come from any examples."""
        self.audited = config.bench.audited
        self.events: list[str] = []
        """Since the last commit."""

    def prepare(self, index: int, model: Array) -> Reports:
        coding = self._coding
        collect, outcome = self.audited or coding.access in OVER_CONTROL_PLANE, self._outcome
        reports = self._uplink.prepare(
            Assignment(index, model, collect, self._source, outcome if coding.own else None)
        )
        self.events += reports.events
        self._holdings.note(reports.holdings)
        self.present = self._able(index, model, reports)
        if collect and reports.vectors is None:
            self._do_without_vectors()
        return reports

    def commit(self, index: int, reports: Reports, weights: Array) -> None:
        self._outcome, self.events = self._outcome.after(index, reports, weights), []

    def state(self) -> dict[str, Any] | None:
        if not self._coding.own:
            return None
        return {
            "run_id": self._outcome.run_id,
            "rounds": self._outcome.rounds.tolist(),
            "weights": self._outcome.weights.tolist(),
            "signature": self._source.signature,
        }

    def restore(self, state: dict[str, Any] | None) -> None:
        if state:
            self._coding.require_signature(self._source.signature, state["signature"])
            rounds, weights = np.array(state["rounds"]), np.array(state["weights"])
            self._outcome = Outcome(state["run_id"], rounds, weights)

    def sizes(self, counted: Array) -> Array:
        """What each counts for in the exact mean; 0 outside this mask."""
        return weighed_counts(self._config.experiment, self._holdings.sample_counts()) * counted

    def shares(self, counted: Array) -> Array:
        """Their weights in the exact mean, over those in this mask."""
        sizes = self.sizes(counted)
        return sizes / sizes.sum()

    def loss(self, index: int, model: Array, reports: Reports) -> dict[str, Any]:
        """Over all devices. A node reports for silent radios too, and the controller stands in
        for a lost one if it has the same data. Those that nobody can speak for are named."""
        losses = np.full(len(self.present), np.nan)
        for holding in reports.holdings:
            losses[holding.devices] = reports.losses[holding.devices]
        for device in set(reports.absent).difference(*(one.devices for one in reports.holdings)):
            if self._learner and self._holdings.known_here(device):
                losses[device] = self._learner.vector(device, index, model)[1]
        known = np.isfinite(losses)
        return {
            "loss": float(self.shares(known) @ np.where(known, losses, 0)),
            "loss_lacks": np.flatnonzero(~known).tolist(),
        }

    def _able(self, index: int, model: Array, reports: Reports) -> Array:
        present = ~np.isin(np.arange(len(self.present)), reports.absent)
        broken = present & ~np.isfinite(reports.losses + reports.norms)
        if not np.isfinite(model).all() or 2 * broken.sum() > present.sum():
            raise divergence(index - 1, "its loss is no longer finite")
        earlier, self._broken = self._broken, set(np.flatnonzero(broken).tolist())
        self.events += [
            f"left out device {device}: its gradient is not finite; check its data"
            for device in sorted(self._broken - earlier)
        ]
        able = present & ~broken
        if reports.fits and not (able := able & (self._holdings.sample_counts() > 0)).any():
            raise InputError(
                f"learning.client: no device's fit returned any examples in round {index}; "
                "give it a fit that returns the number that it trained on"
            )
        return able

    def _do_without_vectors(self) -> None:
        """Only an audit that nobody asked for gives way."""
        experiment = self._config.experiment
        needs = {
            f"the scheme {experiment.scheme}": self._coding.access in OVER_CONTROL_PLANE,
            "the bench's audit = true": self._config.bench.audit,
            "max_aggregation_nmse_db": experiment.thresholds.max_aggregation_nmse_db is not None,
        }
        for who in (who for who, needed in needs.items() if needed):
            raise BenchError(
                f"a node keeps its gradients to itself, and {who} needs them; do without that, "
                "or have the node's operator start it with --allow-gradients"
            )
        self.audited = False
