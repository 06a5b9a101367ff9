"""A user's own scheme, with its mistakes turned into messages before they reach a radio."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from testbed.core.errors import InputError
from testbed.core.imports import blamed
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme, Transport


def guarded(make: Any, name: str) -> Callable[[LinkStatistics], Scheme]:
    def make_guarded(link: LinkStatistics) -> Scheme:
        with blamed(f"scheme {name}: setting up"):
            return _Guarded(make(link), name)

    for attribute in ("transport", "steers"):
        if hasattr(make, attribute):
            setattr(make_guarded, attribute, getattr(make, attribute))
    return make_guarded


class _Guarded:
    def __init__(self, scheme: Any, name: str) -> None:
        self._scheme = scheme
        self._name = name
        self.transport: Transport = scheme.transport
        if self.transport not in get_args(Transport):
            choices = ", ".join(get_args(Transport))
            raise InputError(f"scheme {name}: set its transport to one of {choices}")

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._scheme, attribute)

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        with blamed(f"scheme {self._name}: planning"):
            given = self._scheme.plan(knowledge)
            plan = Plan(np.array(given.prescalers, float), np.array(given.postscaler, float))
        shape = knowledge.gains.shape
        if (plan.prescalers.shape, plan.postscaler.shape) != (shape, shape[:-1]):
            raise InputError(
                f"scheme {self._name}: give prescalers of shape {shape} and a postscaler of shape "
                f"{shape[:-1]}, not {plan.prescalers.shape} and {plan.postscaler.shape}"
            )
        usable = np.isfinite(plan.prescalers).all() and (plan.prescalers >= 0).all()
        if not (usable and np.isfinite(plan.postscaler).all() and (plan.postscaler > 0).all()):
            raise InputError(
                f"scheme {self._name}, round {knowledge.round}: prescalers must be finite and not "
                "negative, and the postscaler finite and above zero, also when no device sends"
            )
        return plan
