"""Any scheme, with its mistakes turned into messages before they reach a bench."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from testbed import plugins
from testbed.core.coding import Access, State
from testbed.core.errors import InputError
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme
from testbed.core.units import Array
from testbed.plugins.imports import blamed
from testbed.plugins.stateless import Twins, alike, lent, updated
from testbed.schemes.limit import excesses

KEEPS_STATE = (
    "keeps state on itself or draws by itself, so a resumed run would give another model; return "
    "state as Plan.state, read it from knowledge.state, and take chance from knowledge.draw"
)


def make_scheme(
    name: str, link: LinkStatistics, make: Callable[[LinkStatistics], Scheme] | None = None
) -> Scheme:
    make = make or plugins.load("schemes", name)
    with blamed(f"scheme {name}: setting up"):
        scheme = make(link)
        _ = scheme.transport
    return scheme


class Planner:
    """The scheme for the devices that are present, as if the others had never been there.

    Its plans cover all devices, are well formed, keep the energy limit, and hold the whole state.
    """

    def __init__(
        self,
        name: str,
        link: LinkStatistics,
        access: Access,
        make: Callable[[LinkStatistics], Scheme] | None = None,
    ) -> None:
        self.link = link
        self._name = name
        self._access = access
        self._twins = Twins(lambda: make_scheme(name, link.of_those_present(), make), "plan")
        self.scheme = self._twins.working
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
        if (excess := excesses(self._access, self.link, knowledge, plan)).any():
            device = np.unravel_index(excess.argmax(), excess.shape)[-1]
            needs = f"{excess.max():.4g} times its energy limit"
            if np.isinf(excess.max()):
                needs = "a channel, and it was not heard"
            most = "|h| sqrt(d E_s) / |g|" if self._access == "coherent" else "|h|^2"
            raise InputError(
                f"scheme {self._name}, round {knowledge.round}: device {device} would need "
                f"{needs}; keep each prescaler within {most}"
            )
        return plan

    def _plan(self, scheme: Scheme, knowledge: ChannelKnowledge) -> Plan:
        present = self.link.present

        def own(values: Array | None) -> Array | None:
            return None if values is None else values.compress(present, axis=-1)

        told = replace(
            knowledge,
            gains=knowledge.gains.compress(present, axis=-1),
            draw=knowledge.draw.copy(),
            norms=own(knowledge.norms),
            selected=own(knowledge.selected),
            state=lent(knowledge.state),
        )
        with blamed(f"scheme {self._name}: planning"):
            given = scheme.plan(told)
            state = updated(knowledge.state, given.state, f"scheme {self._name}: its state")
            plan = Plan(np.array(given.prescalers, float), np.array(given.postscaler, float), state)
        self._require_well_formed(plan, told)
        if present.all():
            return plan
        prescalers = np.zeros(knowledge.gains.shape)
        prescalers[..., present] = plan.prescalers
        return replace(plan, prescalers=prescalers)

    def _require_well_formed(self, plan: Plan, knowledge: ChannelKnowledge) -> None:
        shape = knowledge.gains.shape
        if (plan.prescalers.shape, plan.postscaler.shape) != (shape, shape[:-1]):
            raise InputError(
                f"scheme {self._name}: give prescalers of shape {shape} and a postscaler of shape "
                f"{shape[:-1]}, not {plan.prescalers.shape} and {plan.postscaler.shape}"
            )
        usable = np.isfinite(plan.prescalers).all() and (plan.prescalers >= 0).all()
        divides = np.isfinite(plan.postscaler) | ~plan.prescalers.any(axis=-1)
        if not (usable and divides.all() and (plan.postscaler > 0).all()):
            raise InputError(
                f"scheme {self._name}, round {knowledge.round}: prescalers must be finite and not "
                "negative, and the postscaler finite and above zero; it may be infinite only "
                "when no device sends"
            )
        for name, values in plan.state.items():
            if values.shape[: len(shape) - 1] != shape[:-1]:
                raise InputError(
                    f"scheme {self._name}: each trial has its own state, so start the shape of "
                    f"'{name}' with {shape[:-1]}, as knowledge.draw's; it is {values.shape}"
                )


def as_arrays(plan: Plan) -> State:
    state = {f"state.{name}": values for name, values in plan.state.items()}
    return {"prescalers": plan.prescalers, "postscaler": plan.postscaler} | state
