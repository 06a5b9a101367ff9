"""A sum: sound, plan, send, check, and repeat what fails a check."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from testbed.core.errors import BenchError
from testbed.core.reports import Reports
from testbed.core.scheme import Plan, PlanFor
from testbed.core.sums import Sum
from testbed.core.units import Array
from testbed.link import causes, compression, gains
from testbed.link.access import AirAccess, CoherentAccess, EnergyAccess
from testbed.link.assessing import Assessor, Copy, Order
from testbed.link.interference import Patience
from testbed.link.layout import lay_out
from testbed.link.levels import Scale, data_noise
from testbed.link.pacing import Pace
from testbed.link.patchwork import Patchwork
from testbed.link.segments import Segment, Sender
from testbed.link.shots import Attempts, Shots
from testbed.link.sounder import Sounder
from testbed.link.tracking import Sounding
from testbed.modem.equalizer import reach_at

_POWER_SLACK = math.sqrt(2)
"""A plan survives a new estimate of the same channel unless it then needs twice full power."""
_BUILD_UP_MARGIN = 1.2
_MATCHED = 10.0
"""The floor of an equaliser that needs the least power."""
_FADED = "device {} faded between the shots of a round"
_FADED_REMEDY = (
    "the channel changes faster than a round lasts; use a smaller model or a higher rate"
)


@dataclass
class _Progress:
    """What has arrived well under the plan in force. With nothing, there is no such plan."""

    grids: list[Array] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    """Of the copy that is under way."""
    copies: list[Copy] = field(default_factory=list)
    total: Array = field(default_factory=lambda: np.zeros(0))
    patchwork: Patchwork | None = None
    """Of the segment that is under way."""

    def patch(self, grid: Array, segment: Segment) -> bool:
        """Keep what no burst has hit. Returns whether that was anything new."""
        if self.patchwork:
            return self.patchwork.add(grid, segment)
        if len(segment.hits) < len(grid):
            self.patchwork = Patchwork(grid, segment)
        return self.patchwork is not None

    def add(self, received: Array, copy: Copy) -> None:
        self.total = self.total + received if self.copies else received
        self.copies.append(copy)


class Summing:
    def __init__(self, shots: Shots, sounder: Sounder) -> None:
        self._shots = shots
        self._link = shots.link
        self._sounder = sounder
        self._assessor = Assessor(shots.link, sounder)
        self.build_up = 1.0
        """The power of the latest sum over that of its parts, with a margin; at least 1."""

    def restore(self, build_up: float) -> None:
        self.build_up = build_up

    def sum(
        self, round_index: int, plan_for: PlanFor, reports: Reports, known: Sounding | None = None
    ) -> Sum:
        """One sum, segment by segment. Its airtime is in the shots' tally.

        A sounding that is ``known`` already stands in for the first.
        """
        shots, sounder, link, config = self._shots, self._sounder, self._link, self._link.config
        kind = EnergyAccess if reports.access == "energy" else CoherentAccess
        access: AirAccess = kind(config, Scale.of(link), round_index, reports)
        done, sender, pace = _Progress(), None, Pace([])
        replans, resends, payloads = (Attempts(shots, x) for x in ("planning", "data", "data"))
        patience = Patience(shots, "data")
        while True:
            # Sound, and plan unless a plan is in force. Phases that only strayed need no sounding.
            if not (sender and sender.may_repeat):
                sounding, known = known or sounder.sound(round_index), None
                if afresh := not (done.segments or done.copies or done.patchwork):
                    order = self._order(round_index, plan_for, reports, sounding, access)
                    if not order.amplitudes.any():
                        return self._silence(order, sounding, access)
                    if self._suit_gains(order.amplitudes * access.rms, sounding, order.plan):
                        sounding = sounder.sound(round_index)
                shapes, gain = order.plan.subcarriers, order.noise_gain
                shaped, amplitudes = sounder.shaped(sounding, shapes), order.amplitudes
                faded = _unaffordable(order, access, sounding, link.trims)
                if sounder.motion.moves and not afresh:  # Who has faded sends what it can.
                    most = shaped.reach * link.trims / np.maximum(access.rms, 1e-30)
                    amplitudes = np.minimum(amplitudes, most)
                    faded = [] if amplitudes.any() else faded
                if faded:
                    replans.failed([_FADED.format(device) for device in faded], _FADED_REMEDY)
                    done = _Progress()
                    continue
                layout = lay_out(link, sounder, shaped, amplitudes, access, gain, shapes)
                sender = Sender(shots, sounder, round_index, layout, access)
                pace = sender.pace() if afresh else pace

            # Send the next segment, and check its pilots.
            insist = (resends.exhausted or patience.exhausted) and config.keep_failed_shots
            index = len(done.segments)
            narrowed = done.patchwork.narrowed(pace, index) if done.patchwork else pace
            grid, segment = sender.send(narrowed, index, insist, patience.worn)
            segment = self._kept_anyway(segment) if insist and segment.hits else segment
            if segment.problems and not (insist or (segment.aged and resends.exhausted)):
                resends.failed(segment.problems, segment.remedy)
                if segment.overdriven and link.wiring.spare_gains_db is not None:
                    self.build_up = max(2 * self.build_up, _build_up([segment]))
                    done = _Progress()
                continue
            sender = None

            # Keep the symbols that interference has spared, and send the others again.
            if done.patch(grid, segment):
                resends = Attempts(shots, "data")
                patience.renew()
            if not (done.patchwork and done.patchwork.whole):
                patience.hit(segment.interference)
                continue
            done.grids.append(done.patchwork.grid)
            done.segments.append(done.patchwork.segment)
            done.patchwork = None
            if len(done.segments) < len(pace.spans):
                continue

            # Check the whole payload. A sum that is too strong goes out as several copies.
            received, copy = self._assessor.read(
                np.concatenate(done.grids), done.segments, order, access
            )
            done.grids, done.segments = [], []
            given_up = payloads.exhausted or any(one.problems for one in copy.segments)
            if copy.problems and not (given_up and config.keep_failed_shots):
                payloads.failed(copy.problems, copy.remedy)
                link.note_slip(link.present_radios)  # Ranging measures the echoes anew.
                continue
            done.add(received, copy)
            if len(done.copies) == order.copies:
                self.build_up = _build_up(copy.segments)
                return self._assessor.result(done.total, done.copies, order, access)

    def _kept_anyway(self, segment: Segment) -> Segment:
        """A hit then counts as any other fault."""
        problems, remedy = [segment.interference], causes.of_interference(self._link)
        return replace(
            segment, hits=[], problems=segment.problems or problems, remedy=segment.remedy or remedy
        )

    def _order(
        self,
        round_index: int,
        plan_for: PlanFor,
        reports: Reports,
        sounding: Sounding,
        access: AirAccess,
    ) -> Order:
        link = self._link
        plan = plan_for(self._sounder.knowledge(round_index, sounding, reports))
        amplitudes = access.amplitudes(plan)
        if weak := _unaffordable(Order(plan, amplitudes, 1), access, sounding, 1.0):
            advice = ", for which `testbed doctor` has figures" * (
                link.wiring.channel != "simulated"
            )
            bent = compression.in_pilots(sounding.estimates, np.ones(len(amplitudes)))
            remedy = f"ask for less, or raise the gains{advice}"
            raise BenchError(
                f"device {weak[0]} would need more than its full power to arrive as planned; "
                + compression.remedy_for(remedy, bent, link.modem.check_tolerance)
            )
        noise_power = self._sounder.noise_power
        attenuation = gains.attenuation_for(
            link, amplitudes * access.rms, noise_power, self.build_up
        )
        return Order(plan, amplitudes / math.sqrt(attenuation), attenuation)

    def _suit_gains(self, arriving: Array, sounding: Sounding, plan: Plan) -> bool:
        sounder = self._sounder
        reach = sounder.shaped(sounding, plan.subcarriers).reach
        shares = arriving / np.where(arriving > 0, reach, 1)
        known = sounding.estimates.gains, sounder.mean_gains, sounder.noise_power
        return gains.suit(self._link, shares, *known)

    def _silence(self, order: Order, sounding: Sounding, access: AirAccess) -> Sum:
        """Nobody sends, so nothing goes on the air."""
        link, done = self._link, _Progress()
        noise = data_noise(link, sounding.estimates.noise_power, 0.0, 0.0)
        nothing = np.zeros((access.symbols, link.ofdm.width))
        done.add(*self._assessor.read(nothing, [Segment(0.0, noise)], order, access))
        self.build_up = 1.0
        return self._assessor.result(done.total, done.copies, order, access)


def _unaffordable(
    order: Order, access: AirAccess, sounding: Sounding, trims: Array | float
) -> list[int]:
    estimates, amplitudes, gains = sounding.estimates, order.amplitudes, sounding.estimates.gains
    if (shapes := order.plan.subcarriers) is not None:
        gains = estimates.heard * reach_at(
            estimates.responses, np.full(len(gains), _MATCHED), shapes
        )
    most = _POWER_SLACK * gains * trims
    return np.flatnonzero((amplitudes > 0) & (amplitudes * access.rms >= most)).tolist()


def _build_up(segments: list[Segment]) -> float:
    received = np.mean([one.received - one.noise.power for one in segments])
    planned = np.mean([one.power + one.noise.power for one in segments])
    return max(_BUILD_UP_MARGIN * float(received / planned), 1.0)
