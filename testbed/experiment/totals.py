"""Each round's record, and the running totals that become the summary."""

from typing import Any

import numpy as np

from testbed.core.units import Array, db, energy, from_db
from testbed.core.uplink import Sum

_NOTABLE_NOISE_DB = 1.0


class Totals:
    """Constant in size, however long the run."""

    def __init__(self, devices: int) -> None:
        self.rounds = 0
        self._airtime_s = 0.0
        self._weights = np.zeros(devices)
        self._error = self._signal = 0.0
        self._repeats = 0
        self._excess_noise = 0.0
        self._faint: set[int] = set()

    def add(self, result: Sum, vectors: Array | None) -> dict[str, Any]:
        """Count a round, and return its fields. ``vectors`` are those of the audit."""
        weights = result.plan.weights
        self.rounds += 1
        self._airtime_s += result.airtime_s
        self._weights += weights
        self._repeats += len(result.details.get("repeats", ()))
        self._excess_noise += from_db(result.details.get("excess_noise_db", 0.0))
        self._faint.update(result.details.get("below_one_step", ()))
        record = {"airtime_s": self._airtime_s, "weights": weights.tolist(), **result.details}
        if vectors is not None:
            mean = vectors.mean(axis=0)
            planned = np.einsum("m,md->d", weights.astype(np.float32), vectors)
            error, signal = energy(result.estimate - mean), energy(mean)
            self._error += error
            self._signal += signal
            record |= {
                "aggregation_error": error,
                "aggregation_nmse_db": _ratio_db(error, signal),
                "channel_nmse_db": _ratio_db(energy(result.estimate - planned), energy(planned)),
            }
        return record

    def summary(self) -> dict[str, Any]:
        excess_noise_db = db(self._excess_noise / self.rounds)
        warnings = []
        if excess_noise_db > _NOTABLE_NOISE_DB:
            warnings.append(
                f"The radio's noise was {excess_noise_db:.1f} dB above the experiment's, "
                "so the sums were noisier than the experiment asks for."
            )
        if self._faint:
            warnings.append(
                f"Devices {sorted(self._faint)} sent below one step of their converters in some "
                "rounds, which distorts or loses their gradients; lower their tx_gain_db, or "
                "learning.gradient_bound."
            )
        return {
            "airtime_s": self._airtime_s,
            "participation": (self._weights / self.rounds).tolist(),
            "aggregation_nmse_db": _ratio_db(self._error, self._signal),
            "repeated_shots": self._repeats,
            "warnings": warnings,
        }


def _ratio_db(error: float, signal: float) -> float | None:
    return db(error / signal) if error and signal else None
