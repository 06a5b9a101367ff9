"""A payload that has arrived: whether it is good, and what the round's record says of it."""

from dataclasses import dataclass, field

import numpy as np

from testbed.core.scheme import Plan
from testbed.core.sums import Sum
from testbed.core.units import Array, db, energy
from testbed.link import causes, compression, gains
from testbed.link.access import AirAccess
from testbed.link.levels import Scale, in_dead_zone
from testbed.link.segments import Segment
from testbed.link.sounder import Sounder
from testbed.link.state import LinkState

_NOISE_SLACK = 1.6
"""Noise alone makes the spare symbols this much stronger than expected in under 1 of 10^5 sums."""
_VISIBLE = 1.35
_FORESEEN_SLACK = 2.0
_LEAK_SLACK = 4.0
"""DC adds less error to a sum of energies than its cross terms do, up to about -11 dBc."""
_FEW_STEPS = 10.0


@dataclass(frozen=True)
class Order:
    """A plan, as it goes on the air."""

    plan: Plan
    amplitudes: Array
    attenuation: int
    """Of the power; the amplitudes have it."""

    @property
    def copies(self) -> int:
        return min(self.attenuation, gains.MAX_COPIES)

    @property
    def noise_gain(self) -> float:
        return self.attenuation / self.copies


@dataclass(frozen=True)
class Copy:
    """The whole payload, once."""

    segments: list[Segment]
    distortion: float
    """The error beyond noise, as a share of the signal."""
    surplus: float = 0.0
    """Likewise, what the spare symbols hold, however little, against the devices' parts."""
    problems: list[str] = field(default_factory=list)
    remedy: str = ""
    compression: float = 0.0
    """The distortion by that, as a share of the signal, if it limits the sum."""


class Assessor:
    def __init__(self, link: LinkState, sounder: Sounder) -> None:
        self._link, self._sounder = link, sounder

    def read(
        self, grid: Array, segments: list[Segment], order: Order, access: AirAccess
    ) -> tuple[Array, Copy]:
        """Hold what the payload suffered to the checks' tolerance, or to its noise."""
        received, suffered = access.read(grid, order.plan, order.attenuation)
        power, foreseen, noise = np.mean(
            [(one.power, one.foreseen, one.noise.power) for one in segments], axis=0
        ).tolist()
        if not power:
            return received, Copy(segments, 0.0)
        tolerance = self._link.modem.check_tolerance**2
        surplus = max((suffered or 0.0) - noise, 0.0) / power
        if suffered is None:  # Energies' cross terms drown all else, so ranging has to tell.
            spilled, leak = self._link.echoes.interference, segments[-1].leak / (power + noise)
            distortion, spoiled = spilled + leak, max(spilled, leak / _LEAK_SLACK) > tolerance
        else:
            power = max(power, energy(grid) / grid.size - suffered)
            distortion = (suffered - noise if suffered > _VISIBLE * noise else foreseen) / power
            allowed = max(noise + tolerance * power, _NOISE_SLACK * noise)
            spread = max(one.spread for one in segments)
            spoiled = suffered > allowed + _FORESEEN_SLACK * max(foreseen, spread)
            if any(one.aged for one in segments):  # No repeat would suffer less of that.
                spoiled = False
                distortion = max(distortion - max(one.misalignment for one in segments), 0.0)
            # What spills past the prefix blurs the sounding too, and so passes for foreseen.
            spoiled |= self._link.echoes.interference > max(tolerance, noise / power)
        compressed = max(one.compression for one in segments)
        if not compression.limits(compressed, 1.0 if suffered is None else suffered / power):
            compressed = 0.0
        if not spoiled:
            return received, Copy(segments, distortion, surplus, compression=compressed)
        problem = f"the payload was distorted by {db(distortion):.0f} dB"
        remedy = causes.of_distortion(self._link, segments[-1].leak / power)
        remedy = compression.remedy_for(remedy, compressed, self._link.modem.check_tolerance)
        if in_dead_zone(self._link, self._sounder.noise_power, power, _FEW_STEPS):
            remedy = causes.TOO_FAINT
        return received, Copy(segments, distortion, surplus, [problem], remedy, compressed)

    def result(self, total: Array, copies: list[Copy], order: Order, access: AirAccess) -> Sum:
        link, config = self._link, self._link.config
        received = total / len(copies)
        segments = [segment for copy in copies for segment in copy.segments]
        power, excess = np.mean([(one.noise.power, one.noise.excess) for one in segments], axis=0)
        remedies = [segment.remedy for segment in segments if segment.problems]
        remedies += [copy.remedy for copy in copies if copy.problems]
        misalignment = max(segment.misalignment for segment in segments)
        details = {
            "verified": not remedies,
            "misalignment_db": db(misalignment + max(copy.distortion for copy in copies)),
            "excess_noise_db": db(order.noise_gain * excess),
            "below_one_step": segments[-1].below_one_step,
            "loop_s": float(np.mean([segment.loop_s for segment in segments])) or None,
            "copies": order.copies,
            "cyclic_prefix": link.ofdm.prefix,
        } | ({"cause": remedies[0]} if remedies else {})
        if compressed := max(copy.compression for copy in copies):
            details["compression_error_db"] = db(compressed)
        details |= {"aged": True} if any(segment.aged for segment in segments) else {}
        noise_psd = Scale.of(link).noise_psd_w_per_hz(order.noise_gain * float(power))
        noise = len(received) * noise_psd * config.experiment.link.values_per_symbol / 2
        noise /= float(order.plan.postscaler) ** 2
        if not access.coherent:
            return Sum(received, order.plan, 0.0, details)
        details |= _errors(noise / len(received), copies, order.plan, access)
        return Sum(received, order.plan, 0.0, details, noise)


def _errors(
    noise: float, copies: list[Copy], plan: Plan, access: AirAccess
) -> dict[str, float | None]:
    """Both with the ``noise`` in a value, and against the devices' parts, each on its own."""
    if not (parts := energy(plan.weights * access.rms)):
        return dict.fromkeys(("predicted_error_db", "checked_error_db", "checked_floor_db"))
    segments = [segment for copy in copies for segment in copy.segments]
    predicted, checked, mixed = np.mean([(x.predicted, x.checked, x.mix_gain) for x in segments], 0)
    checked += max(copy.surplus for copy in copies) / (1 + access.real)
    return {
        "predicted_error_db": db(noise / parts / mixed + predicted),
        "checked_error_db": db(noise / parts + checked),
        "checked_floor_db": db(noise / parts),
    }
