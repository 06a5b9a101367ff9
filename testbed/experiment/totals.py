"""Each round's record, and the running totals that become the summary."""

from typing import Any, NamedTuple

import numpy as np

from testbed.core.sums import Sum
from testbed.core.units import Array, db, energy, from_db
from testbed.link import compression

NOTHING_SENT = "No device sent in any round, so nothing was learnt."
_NOTABLE_NOISE_DB = 1.0
_CHANCE_FADES = 2
_SAMPLE_VALUES = 400
_SUMS = ("airtime_s", "error", "signal", "excess_noise", "repeats", "copied", "modelled_s")
_SUMS_OF_CLIPPING = ("clipped", "clipped_rounds")
_SUMS_OF_COMPRESSION = ("compressed", "distortion")


class Audit(NamedTuple):
    estimate: Array
    mean: Array
    """Of the devices' vectors, exactly."""
    planned: Array
    """The estimate that a perfect channel would have given."""
    noise_error: float | None
    floor: float | None
    """The squared error to expect of noise alone, where the bench can tell."""


class Totals:
    """Constant in size, however long the run."""

    def __init__(self, devices: int) -> None:
        self.rounds = 0
        self.first_loss = 0.0
        self.gradient_bound = 0.0
        self.withheld = False
        """Whether a node has kept its gradients from the audit."""
        self._sums = dict.fromkeys(
            _SUMS + _SUMS_OF_CLIPPING + _SUMS_OF_COMPRESSION + ("aged",), 0.0
        )
        self._weights: Array = np.zeros(devices)
        self._absences: Array = np.zeros(devices, int)
        self._unheard: Array = np.zeros(devices, int)
        self._energies_j: Array | None = np.zeros(devices)
        """Unknown after a checkpoint that lacks them."""
        self.sample: dict[str, Any] | None = None
        """Some entries of the latest audited sum, as planned and as received."""

    def add(
        self, result: Sum, audit: Audit | None, present: Array, clipped_share: float
    ) -> dict[str, Any]:
        """Count a round, and return its fields."""
        weights, sums = result.plan.weights, self._sums
        self.rounds += 1
        sums["airtime_s"] += result.airtime_s
        sums["repeats"] += len(result.details.get("repeats", ()))
        sums["excess_noise"] += from_db(result.details.get("excess_noise_db", 0.0))
        sums["clipped"] += clipped_share
        sums["clipped_rounds"] += 1
        self._weights += weights
        self._absences += ~present
        if result.responses is not None and "shots" in result.details:
            self._unheard += present & ~result.responses.any(axis=-1)
        sums["copied"] += result.details.get("copies", 1) > 1
        if "compression_error_db" in result.details:
            sums["compressed"] += 1
            sums["distortion"] += from_db(result.details["compression_error_db"])
        sums["aged"] += "aged" in result.details and not result.details["verified"]
        record = {"airtime_s": sums["airtime_s"], "weights": weights.tolist(), **result.details}
        record["clipped_share"] = clipped_share
        sums["modelled_s"] += result.details.get("modelled_airtime_s", 0.0)
        energies_j = np.zeros(len(weights)) if result.energies_j is None else result.energies_j
        record["energy_j"] = rounded(energies_j)
        if self._energies_j is not None:
            self._energies_j += energies_j
        return record | self._audit(audit) if audit else record

    def state(self) -> dict[str, Any]:
        return {
            "rounds": self.rounds,
            "first_loss": self.first_loss,
            "gradient_bound": self.gradient_bound,
            "withheld": self.withheld,
            "sums": dict(self._sums),
            "weights": self._weights.tolist(),
            "absences": self._absences.tolist(),
            "unheard": self._unheard.tolist(),
            "energy_j": self._total_energies_j,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.rounds = state["rounds"]
        self._sums |= state["sums"]
        self.first_loss, self.withheld = state["first_loss"], state.get("withheld", False)
        self.gradient_bound = state.get("gradient_bound", 0.0)
        self._weights, self._absences = np.array(state["weights"]), np.array(state["absences"])
        self._unheard = np.array(state.get("unheard", self._unheard))
        self._energies_j = np.array(state["energy_j"]) if state.get("energy_j") else None

    def summary(self) -> dict[str, Any]:
        sums = self._sums
        excess_noise_db = db(sums["excess_noise"] / self.rounds)
        warnings = []
        if excess_noise_db > _NOTABLE_NOISE_DB:
            warnings.append(
                f"The radios' own noise put the sums {excess_noise_db:.1f} dB above the "
                "experiment's noise."
            )
        if copied := int(sums["copied"]):
            warnings.append(
                f"{copied} sums were too strong for the server's converter and went out as several "
                "weaker copies, which airtime_s counts; raise simulation.converter_bits."
            )
        warnings += compression.warnings_of(sums["compressed"], sums["distortion"], self.rounds)
        if aged := int(sums["aged"]):
            warnings.append(
                f"In {aged} of {self.rounds} rounds the channel changed so much after its sounding "
                "that all repeats together missed modem.check_tolerance; a shorter loop helps."
            )
        if self._absences.any():
            warnings.append(
                f"Devices {np.flatnonzero(self._absences).tolist()} were left out of up to "
                f"{self._absences.max()} rounds; the events in rounds.jsonl say why."
            )
        if (faint := self._unheard > max(self.rounds / 2, _CHANCE_FADES)).any():
            warnings.append(
                f"The pilots of devices {np.flatnonzero(faint).tolist()} were too weak to be heard "
                "in most rounds, so they could not send; raise bench.modem.sounding_symbols or "
                "their SNR."
            )
        if not self._weights.any():
            warnings.append(NOTHING_SENT)
        if self.withheld:
            warnings.append("A node kept its gradients to itself, so no error was measured.")
        audited = None if self.withheld else _ratio_db(sums["error"], sums["signal"])
        counted = sums["clipped_rounds"]
        return {
            "airtime_s": sums["airtime_s"],
            "modelled_airtime_s": sums["modelled_s"],
            "energy_j": self._total_energies_j,
            "clipped_share": sums["clipped"] / counted if counted else None,
            "participation": (self._weights / self.rounds).tolist(),
            "absent_rounds": self._absences.tolist(),
            "aggregation_nmse_db": audited,
            "repeated_shots": int(sums["repeats"]),
            "warnings": warnings,
        }

    @property
    def _total_energies_j(self) -> list[float] | None:
        return None if self._energies_j is None else self._energies_j.tolist()

    def _audit(self, audit: Audit) -> dict[str, Any]:
        """The error is the plan's bias plus the channel's; noise explains part of the latter."""
        estimate, mean, planned, noise_error, floor = audit
        error, signal = energy(estimate - mean), energy(mean)
        channel = energy(estimate - planned)
        noise = channel if noise_error is None else min(noise_error, channel)
        self._sums["error"] += error
        self._sums["signal"] += signal
        some = slice(None, None, -(-len(mean) // _SAMPLE_VALUES))
        sent, received = planned[some].tolist(), estimate[some].tolist()
        self.sample = {"round": self.rounds, "sent": sent, "received": received}
        return {
            "aggregation_error": error,
            "bias_error": energy(planned - mean),
            "noise_error": noise,
            "misalignment_error": channel - noise,
            "aggregation_nmse_db": _ratio_db(error, signal),
            "channel_nmse_db": _ratio_db(channel, energy(planned)),
            "floor_db": _ratio_db(floor or 0.0, energy(planned)),
        }


def rounded(values: Array) -> list[float]:
    """To six digits, which halves what they take of a round's line."""
    return [float(f"{value:.6g}") for value in values.tolist()]


def _ratio_db(error: float, signal: float) -> float | None:
    return db(error / signal) if error and signal else None
