"""Any scheme, with its mistakes turned into messages before they reach a bench."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from testbed import plugins
from testbed.core.coding import Access, State
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme
from testbed.core.units import Array
from testbed.plugins.declarations import declared_on, participation_of
from testbed.plugins.imports import blamed
from testbed.plugins.options import Options
from testbed.plugins.stateless import Twins, alike, lent, updated
from testbed.schemes.limit import MOST_SHARE, power_shares
from testbed.schemes.weighted import AS_THE_SCHEME_HAS_IT, Weighing, Weighted
from testbed.schemes.well_formed import require_well_formed

KEEPS_STATE = (
    "keeps state on itself or draws by itself, so a resumed run would give another model; return "
    "state as Plan.state, read it from knowledge.state, and take chance from knowledge.draw"
)
_WITHIN_THE_LIMIT = {
    "energy": "each prescaler within |h|^2",
    "digital": "each rate within log2(1 + |h|^2 E_s / N0)",
}

MakeScheme = Callable[[LinkStatistics], Scheme]


def maker_of(experiment: Experiment) -> MakeScheme:
    """The experiment's scheme, with its options."""
    return Options.of(experiment.scheme, "scheme_options").bound(experiment.scheme_options)


def make_scheme(name: str, link: LinkStatistics, make: MakeScheme | None = None) -> Scheme:
    make = make or plugins.load("schemes", name)
    with blamed(f"scheme {name}: setting up"):
        scheme = make(link)
        _ = scheme.transport
    return scheme


class Planner:
    """The scheme for the devices that are present, as if the others had never been there.

    Its plans cover all devices, are well formed, keep the energy limit, and hold the whole state.
    Their factors for the subcarriers have a mean of 1, and are left out if they are all alike.
    """

    def __init__(
        self,
        name: str,
        link: LinkStatistics,
        access: Access,
        make: MakeScheme | None = None,
        weighing: Weighing = AS_THE_SCHEME_HAS_IT,
    ) -> None:
        self.link = link
        self._name = name
        self._access = access

        def weighted() -> Weighted:
            return Weighted(link.of_those_present(), weighing, access)

        self._weighted = weighted()
        self._twins = Twins(lambda: make_scheme(name, weighted().link, make), "plan")
        self.scheme = self._twins.working
        self.per_subcarrier = declared_on(self.scheme).per_subcarrier
        self.power_shares: Array = np.zeros(len(link.present))
        """Of the latest plan."""
        self.changed: list[str] = []
        """What the latest plan has changed in the scheme's class or module."""

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        """A fresh copy must agree. Trials are never resumed, so there that is asked less often."""
        if knowledge.gains.ndim > 1 and knowledge.round.bit_count() > 1:
            plan = self._plan(self.scheme, knowledge)
        else:
            with self._twins.watching_shared() as self.changed:
                plan = self._plan(self.scheme, knowledge)
            again = self._plan(self._twins.fresh(), knowledge)
            if not alike(as_arrays(plan), as_arrays(again)):
                raise InputError(f"scheme {self._name}, round {knowledge.round}: it {KEEPS_STATE}")
        shares = self.power_shares = power_shares(self._access, self.link, knowledge, plan)
        if shares.max() > MOST_SHARE:
            device = np.unravel_index(shares.argmax(), shares.shape)[-1]
            needs = f"{shares.max():.4g} times its energy limit"
            if np.isinf(shares.max()):
                needs = "a channel, and it was not heard"
            most = _WITHIN_THE_LIMIT.get(
                self._access, "each prescaler within |h| sqrt(d E_s) / |g|"
            )
            raise InputError(
                f"scheme {self._name}, round {knowledge.round}: device {device} would need "
                f"{needs}; keep {most}"
            )
        return _plainest(plan)

    def _plan(self, scheme: Scheme, knowledge: ChannelKnowledge) -> Plan:
        present = self.link.present

        def own(values: Array | None, axis: int = -1) -> Array | None:
            return None if values is None else values.compress(present, axis=axis)

        told = replace(
            knowledge,
            gains=knowledge.gains.compress(present, axis=-1),
            draw=knowledge.draw.copy(),
            norms=own(knowledge.norms),
            selected=own(knowledge.selected),
            state=lent(knowledge.state),
            subcarrier_gains=own(knowledge.subcarrier_gains, -2) if self.per_subcarrier else None,
        )
        with blamed(f"scheme {self._name}: planning"):
            given = scheme.plan(self._weighted.told(told))
            plan = Plan(
                np.array(given.prescalers, float),
                np.array(given.postscaler, float),
                updated(knowledge.state, given.state, f"scheme {self._name}: its state"),
                *(x if x is None else np.array(x, float) for x in (given.subcarriers, given.rates)),
            )
        require_well_formed(self._name, self._access, plan, told)
        plan = self._weighted.applied(plan, participation_of(scheme, told.gains.shape[-1]))
        return plan if present.all() else _for_all(plan, present)


def as_arrays(plan: Plan) -> State:
    arrays = {name: one for name, one in vars(plan).items() if name != "state" and one is not None}
    return arrays | {f"state.{name}": values for name, values in plan.state.items()}


def _for_all(plan: Plan, present: Array) -> Plan:
    """Those that are absent are silent."""
    axis = plan.prescalers.ndim - 1

    def widened(name: str, values: Array) -> Array:
        shape = *values.shape[:axis], len(present), *values.shape[axis + 1 :]
        whole = np.full(shape, float(name == "postscaler"))
        whole[(slice(None),) * axis + (present,)] = values
        return whole

    arrays = {name: one for name, one in vars(plan).items() if np.ndim(one) > axis}
    changes: dict[str, Any] = {name: widened(name, one) for name, one in arrays.items()}
    return replace(plan, **changes)


def _plainest(plan: Plan) -> Plan:
    if plan.subcarriers is None:
        return plan
    means = plan.subcarriers.mean(axis=-1, keepdims=True)
    sends = (means > 0) & (plan.prescalers[..., None] > 0)
    factors = np.where(sends, plan.subcarriers / np.where(sends, means, 1), 1)
    shaped = None if np.allclose(factors, 1, rtol=1e-12, atol=0) else factors
    return replace(plan, prescalers=plan.prescalers * means[..., 0], subcarriers=shaped)
