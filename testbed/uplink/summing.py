"""A sum: sound, plan, send, check, and repeat what fails a check."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from testbed.core.errors import BenchError
from testbed.core.scheme import ChannelKnowledge, Plan, Scheme, round_draw
from testbed.core.units import Array, db, energy
from testbed.core.uplink import Sum
from testbed.uplink import causes, gains
from testbed.uplink.codings import Amplitudes, Coding, Energies
from testbed.uplink.levels import Scale, in_dead_zone
from testbed.uplink.segments import Segment, send_segment
from testbed.uplink.shots import Attempts, Shots
from testbed.uplink.sounder import Sounder
from testbed.uplink.tracking import Sounding

_POWER_SLACK = math.sqrt(2)
"""A plan survives a new estimate of the same channel unless it then needs twice full power."""
_NOISE_SLACK = 1.6
"""Noise alone makes the spare symbols this much stronger than expected in under 1 of 10^5 sums."""
_VISIBLE = 1.3
_FORESEEN_SLACK = 2.0
_LEAK_SLACK = 4.0
"""DC adds less error to a sum of energies than its cross terms do, up to about -11 dBc."""
_BUILD_UP_MARGIN = 1.2
_FEW_STEPS = 10.0


@dataclass(frozen=True)
class _Order:
    """A plan, as it goes on the air."""

    plan: Plan
    amplitudes: Array
    attenuation: int
    """Of the power; the amplitudes have it."""

    @property
    def copies(self) -> int:
        return min(self.attenuation, gains.MAX_COPIES)


@dataclass(frozen=True)
class _Copy:
    """The whole payload, once."""

    segments: list[Segment]
    distortion: float
    """The error beyond noise, as a share of the signal."""
    problems: list[str] = field(default_factory=list)
    remedy: str = ""


class Summing:
    def __init__(self, shots: Shots, sounder: Sounder) -> None:
        self._shots = shots
        self._sounder = sounder

    def carry(self, round_index: int, scheme: Scheme, norms: Array) -> Sum:
        """The post-scaled sum. Its airtime is in the shots' tally."""
        shots, job, scale = self._shots, self._shots.job, Scale.of(self._shots)
        kind = Amplitudes if scheme.transport == "coherent" else Energies
        coding: Coding = kind(job, shots.ofdm, scale, round_index, norms)
        spans = self._spans(coding.symbols)
        send = partial(send_segment, shots, self._sounder, round_index)
        attempts, payloads = Attempts(shots, "data"), Attempts(shots, "data")
        replans = Attempts(shots, "planning")
        copies: list[_Copy] = []
        segments: list[Segment] = []
        grids: list[Array] = []
        total: Array = np.zeros(0)
        retuned = False
        while True:
            sounding = self._sounder.sound(round_index)
            fresh = not (copies or segments or retuned)
            if fresh:
                order = self._order(round_index, scheme, norms, sounding, coding)
            if retuned := fresh and self._suit_gains(order.amplitudes * coding.rms, sounding):
                continue
            if faded := self._unaffordable(order.amplitudes, coding, sounding, shots.trims):
                replans.failed(
                    [f"device {device} faded between the shots of a round" for device in faded],
                    "the channel changes faster than a round lasts; "
                    "use a smaller model or a higher rate",
                )
                copies, segments = [], []
                continue

            span, noise_gain = spans[len(segments)], order.attenuation / order.copies
            grid, segment = send(span, sounding, order.amplitudes, coding, noise_gain)
            if segment.problems and not (attempts.exhausted and job.keep_failed_shots):
                attempts.failed(segment.problems, segment.remedy)
                if segment.overdriven and shots.wiring.spare_gains_db is not None:
                    shots.build_up = max(2 * shots.build_up, _build_up([segment]))
                    copies, segments = [], []
                elif coding.coherent:
                    self._sounder.refine_frequencies()
                continue
            grids = [*grids[: len(segments)], grid]
            segments.append(segment)
            attempts = Attempts(shots, "data")
            if len(segments) < len(spans):
                continue

            estimate, copy = self._decode(np.concatenate(grids), segments, order, coding)
            segments = []
            if copy.problems and not (payloads.exhausted and job.keep_failed_shots):
                payloads.failed(copy.problems, copy.remedy)
                shots.slipped.update(shots.present_radios)  # Ranging measures the echoes anew.
                continue
            total = total + estimate if copies else estimate
            copies.append(copy)
            if len(copies) == order.copies:
                shots.build_up = _build_up(copy.segments)
                return self._sum(total / len(copies), copies, order, coding)

    def _order(
        self, round_index: int, scheme: Scheme, norms: Array, sounding: Sounding, coding: Coding
    ) -> _Order:
        shots = self._shots
        draw = round_draw(shots.job.experiment.seed, round_index)
        known = sounding.reach / Scale.of(shots).per_gain
        plan = scheme.plan(ChannelKnowledge(round_index, known, draw, norms))
        amplitudes = coding.amplitudes(plan)
        if weak := self._unaffordable(amplitudes, coding, sounding, 1.0):
            raise BenchError(
                f"device {weak[0]} would need more than its full power to arrive as planned; "
                "ask for less, or raise the gains"
            )
        noise_power = self._sounder.noise_power
        attenuation = gains.attenuation_for(shots, amplitudes * coding.rms, noise_power)
        return _Order(plan, amplitudes / math.sqrt(attenuation), attenuation)

    def _suit_gains(self, arriving: Array, sounding: Sounding) -> bool:
        sounder = self._sounder
        shares = arriving / np.where(arriving > 0, sounding.reach, 1)
        known = sounding.estimates.gains, sounder.mean_gains, sounder.noise_power
        return gains.suit(self._shots, shares, *known)

    @staticmethod
    def _unaffordable(
        amplitudes: Array, coding: Coding, sounding: Sounding, trims: Array | float
    ) -> list[int]:
        most = _POWER_SLACK * sounding.estimates.gains * trims
        return np.flatnonzero((amplitudes > 0) & (amplitudes * coding.rms >= most)).tolist()

    def _spans(self, symbols: int) -> list[range]:
        """Cut the symbols into equal shots that each fit in the coherence time."""
        shots = self._shots
        fitting = shots.modem.coherence_s * shots.sample_rate_hz // shots.ofdm.symbol_samples
        size = math.ceil(symbols / math.ceil(symbols / max(fitting, 1)))
        return [range(start, min(start + size, symbols)) for start in range(0, symbols, size)]

    def _decode(
        self, grid: Array, segments: list[Segment], order: _Order, coding: Coding
    ) -> tuple[Array, _Copy]:
        """Hold what the payload suffered to the checks' tolerance, or to its noise."""
        estimate, suffered = coding.decode(grid, order.plan)
        estimate *= order.attenuation ** (0.5 if coding.coherent else 1)
        power, foreseen, noise = np.mean(
            [(one.power, one.foreseen, one.noise.power) for one in segments], axis=0
        ).tolist()
        if not power:
            return estimate, _Copy(segments, 0.0)
        tolerance = self._shots.modem.check_tolerance**2
        if suffered is None:  # Energies' cross terms drown all else, so ranging has to tell.
            spilled, leak = causes.interference(self._shots), segments[-1].leak / (power + noise)
            distortion, spoiled = spilled + leak, max(spilled, leak / _LEAK_SLACK) > tolerance
        else:
            power = max(power, energy(grid) / grid.size - suffered)
            distortion = (suffered - noise if suffered > _VISIBLE * noise else foreseen) / power
            allowed = max(noise + tolerance * power, _NOISE_SLACK * noise)
            spoiled = suffered > allowed + _FORESEEN_SLACK * foreseen
        if not spoiled:
            return estimate, _Copy(segments, distortion)
        problem = f"the payload was distorted by {db(distortion):.0f} dB"
        remedy = causes.of_distortion(self._shots, segments[-1].leak / power)
        if in_dead_zone(self._shots, self._sounder.noise_power, power, _FEW_STEPS):
            remedy = causes.TOO_FAINT
        return estimate, _Copy(segments, distortion, [problem], remedy)

    def _sum(self, estimate: Array, copies: list[_Copy], order: _Order, coding: Coding) -> Sum:
        shots, job = self._shots, self._shots.job
        segments = [segment for copy in copies for segment in copy.segments]
        power, excess = np.mean([(one.noise.power, one.noise.excess) for one in segments], axis=0)
        noise_gain = order.attenuation / order.copies
        remedies = [segment.remedy for segment in segments if segment.problems]
        remedies += [copy.remedy for copy in copies if copy.problems]
        misalignment = max(segment.misalignment for segment in segments)
        details = {
            "verified": not remedies,
            "misalignment_db": db(misalignment + max(copy.distortion for copy in copies)),
            "excess_noise_db": db(noise_gain * excess),
            "below_one_step": segments[-1].below_one_step,
            "copies": order.copies,
            "cyclic_prefix": shots.ofdm.prefix,
        } | ({"cause": remedies[0]} if remedies else {})
        noise_psd = Scale.of(shots).noise_psd_w_per_hz(noise_gain * float(power))
        noise = job.dimension * noise_psd * job.experiment.link.values_per_symbol / 2
        noise /= float(order.plan.postscaler) ** 2
        return Sum(estimate, order.plan, 0.0, details, noise if coding.coherent else None)


def _build_up(segments: list[Segment]) -> float:
    received = np.mean([one.received - one.noise.power for one in segments])
    planned = np.mean([one.power + one.noise.power for one in segments])
    return max(_BUILD_UP_MARGIN * float(received / planned), 1.0)
