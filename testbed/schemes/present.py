"""A scheme for the devices that are present, planned as if the others had never been there."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme
from testbed.core.units import Array


def among(make: Callable[[LinkStatistics], Scheme], link: LinkStatistics, present: Array) -> Scheme:
    """``present`` is a mask ``[devices]``; the others get a pre-scaler of zero."""
    if present.all():
        return make(link)
    per_device = ("path_gains", "distances_m", "sample_counts")
    fewer: dict[str, Any] = {key: _kept(getattr(link, key), present) for key in per_device}
    return _Among(make(replace(link, **fewer)), present)


class _Among:
    def __init__(self, scheme: Any, present: Array) -> None:
        self._scheme = scheme
        self._present = present
        self.transport = scheme.transport

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        gains, norms = knowledge.gains[..., self._present], _kept(knowledge.norms, self._present)
        plan = self._scheme.plan(replace(knowledge, gains=gains, norms=norms))
        return Plan(self._spread(plan.prescalers), plan.postscaler)

    # What an array asks of a scheme that steers it.

    @property
    def sample_counts(self) -> Array:
        return self._spread(self._scheme.sample_counts)

    @property
    def noise_to_power(self) -> float:
        return self._scheme.noise_to_power

    def scheduling(self, selected: Array) -> Scheme:
        return _Among(self._scheme.scheduling(selected[self._present]), self._present)

    def _spread(self, values: Array) -> Array:
        result = np.zeros((*values.shape[:-1], len(self._present)))
        result[..., self._present] = values
        return result


def _kept(values: Array | None, present: Array) -> Array | None:
    return None if values is None else values[..., present]
