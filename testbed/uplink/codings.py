"""One round's plan as levels on the air, and the received symbols as an estimate."""

import math
from typing import Protocol

import numpy as np

from testbed.core.scheme import Plan
from testbed.core.units import Array
from testbed.core.uplink import Job
from testbed.modem.energy import EnergyCode
from testbed.modem.ofdm import Ofdm
from testbed.modem.payload import Scrambler
from testbed.uplink.levels import Scale


class Coding(Protocol):
    coherent: bool
    symbols: int
    rms: Array
    """Of each device's symbols, before its amplitude; ``[devices]``."""

    def amplitudes(self, plan: Plan) -> Array:
        """The factor at which each device's symbols are to arrive, in units of full scale."""

    def decode(self, grid: Array, plan: Plan) -> tuple[Array, float | None]:
        """The estimate, and the power of the error in a symbol, if the coding can tell."""


class Amplitudes:
    coherent = True

    def __init__(self, job: Job, ofdm: Ofdm, scale: Scale, round_index: int, norms: Array) -> None:
        per_symbol = job.experiment.link.values_per_symbol
        self._scrambler = Scrambler(ofdm, job.dimension, per_symbol, round_index, spare=True)
        self._scale = scale.per_sqrt_joule
        self.symbols = self._scrambler.shape[0]
        self.rms: Array = norms / math.sqrt(job.dimension)

    def amplitudes(self, plan: Plan) -> Array:
        return plan.prescalers * self._scale

    def decode(self, grid: Array, plan: Plan) -> tuple[Array, float | None]:
        values, suffered = self._scrambler.read(grid)
        return values / float(self._scale * plan.postscaler), suffered


class Energies:
    """One scale for all, at which the largest vector takes just its device's full power."""

    coherent = False

    def __init__(self, job: Job, ofdm: Ofdm, scale: Scale, round_index: int, norms: Array) -> None:
        self._code = EnergyCode(ofdm, job.dimension, round_index)
        self._per_gain = scale.per_gain
        self.symbols = self._code.shape[0]
        self.rms = self._code.rms(norms)

    def amplitudes(self, plan: Plan) -> Array:
        return np.sqrt(plan.prescalers) * self._common(plan)

    def decode(self, grid: Array, plan: Plan) -> tuple[Array, float | None]:
        return self._code.decode(grid / (self._common(plan) * math.sqrt(plan.postscaler))), None

    def _common(self, plan: Plan) -> float:
        return self._per_gain / (float(self.rms[plan.prescalers > 0].max(initial=0)) or 1.0)
