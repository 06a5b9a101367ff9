"""A channel that differs over the band, on ``ideal``: the modem's equalisers, from the truth."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.reports import Reports
from testbed.core.scheme import Plan
from testbed.core.units import Array
from testbed.modem.equalizer import equalizers_for


@dataclass(frozen=True)
class Equalized:
    """Arrays have a row for each device."""

    factors: Array
    """w H, which is real and has the mean 1, ``[devices, subcarriers]``."""
    reach: Array
    """The flat gain over which the same arrival would cost the same energy."""

    @classmethod
    def of(
        cls, responses: Array, floors: Array, plan: Plan, reports: Reports, symbol_energy_j: float
    ) -> "Equalized":
        sending, shapes = np.flatnonzero(plan.prescalers), plan.subcarriers
        rms, amplitudes = reports.symbol_norms / math.sqrt(reports.length), plan.prescalers
        if reports.access == "energy":
            needed = np.sqrt(amplitudes) * rms / (rms[sending].max(initial=0) or 1.0)
        else:
            amplitudes = amplitudes if shapes is None else amplitudes * shapes.mean(axis=-1)
            needed = amplitudes * rms / math.sqrt(symbol_energy_j)
        factors, reach = np.ones(responses.shape), np.ones(len(responses))
        own = responses[sending], needed[sending], floors[sending]
        equalizers = equalizers_for(*own, None if shapes is None else shapes[sending])
        factors[sending] = (equalizers.weights * responses[sending]).real
        reach[sending] = equalizers.reach
        return cls(factors, reach)
