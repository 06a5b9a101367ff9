"""Any scheme, with its mistakes turned into messages before they reach a bench."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from testbed.core import plugins
from testbed.core.errors import InputError
from testbed.core.imports import blamed
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme, Transport
from testbed.core.units import Array
from testbed.schemes.limit import excesses


def make_scheme(name: str, link: LinkStatistics) -> Scheme:
    make = plugins.load("schemes", name)
    with blamed(f"scheme {name}: setting up"):
        scheme = make(link)
        transport = scheme.transport
    if transport not in get_args(Transport):
        choices = ", ".join(get_args(Transport))
        raise InputError(f"scheme {name}: set its transport to one of {choices}")
    return scheme


class Guarded:
    """Its plans are well formed, and within the energy limit."""

    def __init__(self, scheme: Any, name: str, link: LinkStatistics) -> None:
        self._scheme = scheme
        self._name = name
        self._link = link
        self.transport: Transport = scheme.transport

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        norms = None if knowledge.norms is None else knowledge.norms.copy()
        with blamed(f"scheme {self._name}: planning"):
            given = self._scheme.plan(replace(knowledge, gains=knowledge.gains.copy(), norms=norms))
            plan = Plan(np.array(given.prescalers, float), np.array(given.postscaler, float))
        self._require_well_formed(plan, knowledge)
        if (excess := excesses(self.transport, self._link, knowledge, plan)).any():
            device = np.unravel_index(excess.argmax(), excess.shape)[-1]
            needs = f"{excess.max():.4g} times its energy limit"
            if np.isinf(excess.max()):
                needs = "a channel, and it was not heard"
            most = "|h| sqrt(d E_s) / |g|" if self.transport == "coherent" else "|h|^2"
            raise InputError(
                f"scheme {self._name}, round {knowledge.round}: device {device} would need "
                f"{needs}; keep each prescaler within {most}"
            )
        return plan

    # What an array asks of a scheme that steers it.

    @property
    def sample_counts(self) -> Array:
        return self._scheme.sample_counts

    @property
    def noise_to_power(self) -> float:
        return self._scheme.noise_to_power

    def scheduling(self, selected: Array) -> Scheme:
        with blamed(f"scheme {self._name}: scheduling"):
            return Guarded(self._scheme.scheduling(selected), self._name, self._link)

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
