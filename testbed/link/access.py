"""The two ways to share the air: a plan as levels, and what arrives as a weighted sum.

``amplitudes`` gives the factor at which each device's symbols are to arrive, in units of full
scale, and ``rms`` their size before that. ``read`` gives the post-scaled sum, and the power of the
error in a symbol if that can be told.
"""

import math

import numpy as np

from testbed.core.reports import Reports
from testbed.core.run_config import RunConfig
from testbed.core.scheme import Plan
from testbed.core.units import Array
from testbed.link.levels import Scale
from testbed.modem.energy import EnergyLayout
from testbed.modem.payload import Scrambler


class CoherentAccess:
    coherent = True

    def __init__(self, config: RunConfig, scale: Scale, round_index: int, reports: Reports) -> None:
        width, per_symbol = config.bench.modem.subcarriers, config.experiment.link.values_per_symbol
        self._scrambler = Scrambler(width, reports.length, per_symbol, round_index, spare=True)
        self._scale = scale.per_sqrt_joule
        self.real = per_symbol == 1
        self.symbols = self._scrambler.shape[0]
        self.rms: Array = reports.symbol_norms / math.sqrt(reports.length)

    def amplitudes(self, plan: Plan) -> Array:
        return plan.prescalers * self._scale

    def read(self, grid: Array, plan: Plan, attenuation: int) -> tuple[Array, float | None]:
        values, suffered = self._scrambler.read(grid)
        return values / float(self._scale * plan.postscaler) * attenuation**0.5, suffered


class EnergyAccess:
    """One scale for all, at which the largest symbols take just their device's full power."""

    coherent = real = False

    def __init__(self, config: RunConfig, scale: Scale, round_index: int, reports: Reports) -> None:
        self._layout = EnergyLayout(config.bench.modem.subcarriers, reports.length, round_index)
        self._per_gain = scale.per_gain
        self.symbols = self._layout.shape[0]
        self.rms: Array = reports.symbol_norms / math.sqrt(reports.length)

    def amplitudes(self, plan: Plan) -> Array:
        return np.sqrt(plan.prescalers) * self._common(plan)

    def read(self, grid: Array, plan: Plan, attenuation: int) -> tuple[Array, float | None]:
        scale = self._common(plan) * math.sqrt(plan.postscaler)
        return self._layout.read(grid / scale) * attenuation, None

    def _common(self, plan: Plan) -> float:
        return self._per_gain / (float(self.rms[plan.prescalers > 0].max(initial=0)) or 1.0)


AirAccess = CoherentAccess | EnergyAccess
