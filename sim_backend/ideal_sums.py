"""Each access as equations: what arrives, in how long, and for which energy.

A symbol meets noise from CN(0, N0). A receiver of one value a symbol keeps the real part, and sees
N0 / 2 on each. Two values share a symbol's energy, and each sees N0. Airtime is symbols over B.
"""

import math
from dataclasses import dataclass

import numpy as np

from sim_backend.noise import gaussian_rows
from testbed.core.reports import Reports
from testbed.core.run_config import RunConfig
from testbed.core.scheme import Plan
from testbed.core.seeds import complex_normal, generator
from testbed.core.sums import Sum, channel_uses, weighted_sum, without_noise
from testbed.core.units import Array
from testbed.modem.energy import EnergyLayout
from testbed.modem.payload import shaped_sum


def value_noise(config: RunConfig, rng: np.random.Generator, rows: int, length: int) -> Array:
    """Before the post-scaler, float32 ``[rows, length]``."""
    link = config.experiment.link
    rms = math.sqrt(link.noise_psd_w_per_hz * link.values_per_symbol / 2)
    return gaussian_rows(rng, rows, length, rms)


@dataclass(frozen=True)
class IdealSum:
    config: RunConfig
    round: int
    plan: Plan
    channels: Array
    """h, complex ``[devices]``."""
    symbols: Array
    reports: Reports
    factors: Array | None = None
    """Where the channel is not flat: what is left of it once equalised, ``[devices, subcarriers]``.
    ``channels`` then has each equaliser's reach."""

    def carried(self) -> Sum:
        ways = {
            "coherent": self._coherent,
            "energy": self._energy,
            "orthogonal": self._orthogonal,
            "digital": self._digital,
        }
        return ways[self.reports.access]()

    def _coherent(self) -> Sum:
        """y = sum of gamma_m g_m + z."""
        plan, link, length = self.plan, self.config.experiment.link, self.reports.length
        factors = plan.subcarriers if self.factors is None else self.factors
        if factors is None:
            sent = weighted_sum(plan.weights, self.symbols)
        else:
            gains = plan.weights[:, None] * factors
            sent = shaped_sum(gains, self.symbols, link.values_per_symbol, self.round)
        noise = value_noise(self.config, self._generator("ideal noise"), 1, length)[0]
        received = sent + noise * float(1 / plan.postscaler)
        return self._sum(received, link.symbols_for(length), self._inverting_j())

    def _orthogonal(self) -> Sum:
        """y_m = gamma_m g_m + z_m."""
        sending, length = np.flatnonzero(self.plan.prescalers), self.reports.length
        received = without_noise("orthogonal", self.plan.weights, self.symbols)
        if self.factors is not None:
            per_symbol = self.config.experiment.link.values_per_symbol
            for k in sending.tolist():
                own = self.factors[k : k + 1], self.symbols[k : k + 1]
                received[k] = shaped_sum(*own, per_symbol, self.round)
        noise = value_noise(self.config, self._generator("ideal noise"), len(sending), length)
        received[sending] += noise / self.plan.prescalers[sending, None]
        uses = len(sending) * self.config.experiment.link.symbols_for(length)
        return self._sum(received, uses, self._inverting_j())

    def _digital(self) -> Sum:
        link, uses = self.config.experiment.link, channel_uses(self.reports.bits, self.plan)
        received = without_noise("digital", self.plan.weights, self.symbols)
        airtime_s = float(uses.sum()) / link.bandwidth_hz
        details = {"modelled_airtime_s": airtime_s}
        return Sum(received, self.plan, airtime_s, details, energies_j=uses * link.symbol_energy_j)

    def _energy(self) -> Sum:
        """With known gains and unknown phases. The largest symbols go out at full power."""
        plan, reports, link = self.plan, self.reports, self.config.experiment.link
        layout = EnergyLayout(self.config.bench.modem.subcarriers, reports.length, self.round)
        sending, size = np.flatnonzero(plan.prescalers), math.prod(layout.shape)
        largest = float(reports.symbol_norms[sending].max(initial=0)) / math.sqrt(reports.length)
        largest = largest or 1.0
        grid = complex_normal(self._generator("ideal energy noise"), size)
        grid *= largest * math.sqrt(link.noise_psd_w_per_hz / link.symbol_energy_j)
        powers = np.ones(len(self.symbols))
        for device in sending.tolist():
            arrival = np.sqrt(plan.prescalers[device]) * np.exp(
                1j * np.angle(self.channels[device])
            )
            laid_out = layout.lay_out(self.symbols[device], device)
            if self.factors is not None:
                powers[device] = np.mean(self.factors[device] ** 2)
                laid_out = laid_out * (self.factors[device] / math.sqrt(powers[device]))
            grid += complex(arrival) * laid_out.ravel()
        sent = self._over_channel(plan.prescalers / powers) * self.symbols.sum(axis=1, dtype=float)
        received = layout.read(grid / math.sqrt(plan.postscaler))
        return self._sum(received, size, sent * link.symbol_energy_j / largest**2)

    def _inverting_j(self) -> Array:
        plan = self.plan
        arriving = plan.prescalers**2 * np.einsum("md,md->m", self.symbols, self.symbols)
        if plan.subcarriers is not None:
            shapes = plan.subcarriers
            flat = self.factors is None
            arriving *= np.mean(shapes**2, axis=-1) if flat else shapes.mean(axis=-1) ** 2
        return self._over_channel(arriving) / self.config.experiment.link.values_per_symbol

    def _over_channel(self, arriving: Array) -> Array:
        powers = np.abs(self.channels) ** 2
        return np.divide(arriving, powers, out=np.zeros(len(powers)), where=arriving > 0)

    def _sum(self, received: Array, uses: int, energies_j: Array) -> Sum:
        airtime_s = uses / self.config.experiment.link.bandwidth_hz
        return Sum(received, self.plan, airtime_s, energies_j=energies_j)

    def _generator(self, purpose: str) -> np.random.Generator:
        """The first trial has the noise of a batch's first, and each other one its own."""
        trial = (0, self.config.trial) if self.config.trial else ()
        return generator(self.config.experiment.seed, purpose, self.round, *trial)
