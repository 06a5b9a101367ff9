"""Devices that take turns: one sounding for all, and then a slot for each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from testbed.core.reports import Reports
from testbed.core.scheme import ChannelKnowledge, Plan, PlanFor
from testbed.core.sums import Sum, channel_uses, without_noise
from testbed.link.shots import Shots
from testbed.link.sounder import Sounder
from testbed.link.summing import Summing

_CHECK_SYMBOLS = 2
"""A modelled slot has pilots at its ends, as one that is sent has."""
_WORST_OF = ("misalignment_db", "excess_noise_db", "copies", "cyclic_prefix", "loop_s")


class Turns:
    def __init__(self, shots: Shots, sounder: Sounder, summing: Summing) -> None:
        self._shots, self._sounder, self._summing = shots, sounder, summing
        self._link = shots.link

    def analog(self, round_index: int, plan_for: PlanFor, reports: Reports) -> Sum:
        """Each slot is a sum of one device. No phase has to hold from one slot to the next."""
        known, plan = self._planned(round_index, plan_for, reports)
        received = np.zeros((len(known.gains), reports.length), np.float32)
        slots, unheard = [], np.zeros(len(received), bool)
        for device in np.flatnonzero(plan.prescalers).tolist():
            alone = partial(_alone, device, plan.prescalers[device] / known.gains[device], plan)
            slot = self._summing.sum(round_index, alone, reports, self._sounder.latest)
            received[device], unheard[device] = slot.received, not slot.plan.prescalers.any()
            slots.append(slot)
        plan = replace(plan, prescalers=np.where(unheard, 0.0, plan.prescalers))
        noise = sum(slot.noise_error or 0.0 for slot in slots)
        return Sum(received, plan, 0.0, _details_of(slots), noise)

    def digital(self, round_index: int, plan_for: PlanFor, reports: Reports) -> Sum:
        """The sounding is real. The slots are only counted, in whole symbols with their prefix."""
        link, (_, plan) = self._link, self._planned(round_index, plan_for, reports)
        uses, ofdm = channel_uses(reports.bits, plan), link.ofdm
        symbols = np.ceil(uses / ofdm.width) + _CHECK_SYMBOLS * (uses > 0)
        airtime_s = float(symbols.sum()) * link.symbol_s
        self._shots.tally.airtime_s += airtime_s
        self._shots.tally.energies += symbols * ofdm.width * ofdm.symbol_samples / ofdm.fft_size
        received = without_noise("digital", plan.weights, reports.collected)
        return Sum(received, plan, 0.0, {"modelled_airtime_s": airtime_s})

    def _planned(
        self, round_index: int, plan_for: PlanFor, reports: Reports
    ) -> tuple[ChannelKnowledge, Plan]:
        known = self._sounder.knowledge(round_index, self._sounder.sound(round_index), reports)
        return known, plan_for(known)


def _alone(device: int, per_gain: float, plan: Plan, known: ChannelKnowledge) -> Plan:
    """If its channel has weakened since the plan, it sends at the power that was planned."""
    prescalers = np.zeros_like(plan.prescalers)
    prescalers[device] = min(plan.prescalers[device], per_gain * known.gains[device])
    return Plan(prescalers, np.array(prescalers[device] or np.inf))


def _details_of(slots: Sequence[Sum]) -> dict[str, Any]:
    each = [slot.details for slot in slots]
    details: dict[str, Any] = {
        key: max((one[key] for one in each if one[key] is not None), default=None)
        for key in _WORST_OF
    }
    compressed = (one["compression_error_db"] for one in each if "compression_error_db" in one)
    details["compression_error_db"] = max(compressed, default=None)
    details["cause"] = next((one["cause"] for one in each if "cause" in one), None)
    details["aged"] = any("aged" in one for one in each) or None
    return {key: value for key, value in details.items() if value is not None} | {
        "verified": all(one["verified"] for one in each),
        "below_one_step": [device for one in each for device in one["below_one_step"]],
    }
