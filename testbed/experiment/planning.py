"""A run's scheme: made anew whenever what it was told has changed, with its state kept apart."""

from dataclasses import replace
from typing import Any

import numpy as np

from testbed.codings.guarded import coding_of
from testbed.core.coding import State
from testbed.core.config.experiment import Experiment
from testbed.core.config.references import is_reference
from testbed.core.errors import InputError
from testbed.core.reports import Reports
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan
from testbed.core.units import Array
from testbed.plugins.declarations import declared_by
from testbed.plugins.stateless import alike
from testbed.records.tensor_file import within
from testbed.schemes.gradient_bound import fitted_bounds
from testbed.schemes.planner import KEEPS_STATE, Planner, as_arrays, make_scheme, maker_of
from testbed.schemes.weighted import Weighing

_ROUNDING = 1e-5
_ON_ANOTHER_COMPUTER = 1e-4


class Planning:
    def __init__(self, experiment: Experiment, link: LinkStatistics) -> None:
        self._name = name = experiment.scheme
        self._given_bound = experiment.learning.gradient_bound
        self._bench_link = link
        self._make = maker_of(experiment)
        self._weighing = Weighing.of(experiment.weighting, name)
        self._transport = declared_by(name).transport
        if self._transport is None:
            alike_devices = replace(link, sample_counts=np.ones(experiment.devices, int))
            self._transport = make_scheme(name, alike_devices, self._make).transport
        self.coding = coding_of(name, self._transport, experiment.coding_options)
        self.state: State = {}
        self.planned: State = {}
        """All that a user's scheme was told for its latest plan, and that plan."""
        self._changed: set[str] = set()
        self._told: tuple[Any, ...] = ()

    @property
    def link(self) -> LinkStatistics:
        return self._planner.link

    @property
    def power_shares(self) -> Array:
        """Of the latest plan."""
        return self._planner.power_shares

    def adapt(self, reports: Reports, present: Array, counts: Array, earlier_bound: float) -> None:
        """A coding's symbols may outgrow the gradients' bound, and the scheme's follows them."""
        norms, bound = reports.planning_norms[present], max(earlier_bound, self._given_bound or 0)
        if not self._given_bound or (self.coding.own and norms.max() > bound * (1 + _ROUNDING)):
            bound = float(fitted_bounds(bound, norms))
        dimension = self._bench_link.dimension if reports.access == "energy" else reports.length
        if (told := (present.tolist(), counts.tolist(), bound, dimension)) == self._told:
            return
        self._told = told
        link = replace(self._bench_link, dimension=dimension, gradient_bound=bound)
        link = replace(link, sample_counts=counts, present=present)
        self._planner = Planner(self._name, link, self.coding.access, self._make, self._weighing)
        if self._planner.scheme.transport not in (self._transport,):
            raise InputError(f"scheme {self._name}: its transport changes; leave it as it is")

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        if not self._planner.per_subcarrier:
            knowledge = replace(knowledge, subcarrier_gains=None)
        plan = self._planner.plan(knowledge := replace(knowledge, state=self.state))
        if is_reference(self._name):
            self._changed.update(self._planner.changed)
            groups = {"link": vars(self.link), "known": vars(knowledge), "state": self.state}
            self.planned = {
                f"{group}.{name}": np.array(value, order="C")
                for group, values in (groups | {"plan": as_arrays(plan)}).items()
                for name, value in values.items()
                if isinstance(value, np.ndarray | np.generic | float | int)
            } | {f"changed.{name}": np.ones(()) for name in self._changed}
        return plan

    def commit(self, plan: Plan) -> None:
        self.state = plan.state

    def require_same_plan(self, planned: State) -> None:
        """Plan a checkpoint's round again. That shows state which a copy of the scheme shares."""
        if changed := ", ".join(within(planned, "changed")):
            raise InputError(
                f"scheme {self._name} has changed {changed} in its class or module, and a resumed "
                "run has lost that; keep state in Plan.state, or if no plan depends on it, "
                "add --force"
            )
        link, known = _fields(planned, "link"), _fields(planned, "known")
        known |= {"draw": np.array(known["draw"]), "state": within(planned, "state")}
        told = replace(self._bench_link, **link)
        planner = Planner(self._name, told, self.coding.access, self._make, self._weighing)
        again = as_arrays(planner.plan(ChannelKnowledge(**known)))
        if not alike(again, within(planned, "plan"), _ON_ANOTHER_COMPUTER):
            raise InputError(f"scheme {self._name} {KEEPS_STATE}; --force resumes it anyway")


def _fields(planned: State, group: str) -> dict[str, Any]:
    return {name: one if one.ndim else one.item() for name, one in within(planned, group).items()}
