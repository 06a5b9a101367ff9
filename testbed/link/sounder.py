"""Learning the channel from pilots: average gains at the start, and responses in each round."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from testbed.core.radio import OverlayLevels, Purpose
from testbed.core.reports import Reports
from testbed.core.scheme import ChannelKnowledge, round_draw
from testbed.core.units import Array, amplitude, from_db
from testbed.link import causes, gains
from testbed.link.fading import FadingEvidence
from testbed.link.interference import CleanPilots, clipped_by_us
from testbed.link.levels import Scale
from testbed.link.motion import Motion
from testbed.link.ranging import Ranger
from testbed.link.shots import LATE_REMEDY, Attempts, Shots
from testbed.link.tracking import Sounding, Tracker
from testbed.link.unheard import Missing
from testbed.modem.combs import Combs, most_combs
from testbed.modem.equalizer import LEAST_FLOOR, reach_at
from testbed.modem.profile import widest_profile
from testbed.modem.sounding import HEARD_SNR, Estimates
from testbed.net import messages as m
from testbed.schemes.fading_law import exceedance

SURVEY_SYMBOLS = 16
_FADE_MARGIN = amplitude(10)
PILOT_SPREAD = amplitude(10)
"""Of devices that sound together, the strong ones would bury the weak under their images."""
_FINE_DETAIL = from_db(-30)
"""If so much of a response lies between its comb's teeth, there are half as many combs."""
_LEAKING = 0.01
"""Of a subcarrier's spacing. A comb that is further off puts over -35 dB on its neighbours."""
_SAME_NOISE = 0.25
"""One silent symbol reads the noise to 7%, so within this the survey's figure is the better."""
_NULL_ODDS = 0.3
"""Behind an array, a device may stand in a null for good. Six silences have it ranged again."""


class Sounder:
    def __init__(self, shots: Shots) -> None:
        self._shots = shots
        self._link = link = shots.link
        self._fading = FadingEvidence()
        self._clipped = 1.0
        """An overlay lifts weaker pilots as much higher, so each clip widens their margin too."""
        self._array = link.config.experiment.array
        self.tracker = Tracker(shots)
        self.motion = Motion()
        self.ranger = Ranger(shots, self.tracker)
        self._most_combs = devices = len(link.radio_of)
        self.mean_reach = np.zeros(devices)
        """Each device's amplitude on one antenna, at full power and without fading."""
        self.mean_gains = np.zeros(devices)
        """The same without pre-equalisation, which costs power under multipath."""
        self.floors: Array = np.full(devices, LEAST_FLOOR)
        """Of the equalisers at full power: 1 / SNR, which weighs a null's error against noise."""
        self.noise_power = 0.0
        self.pilot_level = 0.0
        """The amplitude at which pilots should arrive."""
        self.latest: Sounding | None = None
        self._told: Sounding | None = None
        self._amplitudes: Array = np.ones(devices)
        self._faded: tuple[int, Array] = (0, np.zeros(devices, bool))
        """The latest round, and who has been silent in it."""

    @property
    def combs(self) -> Combs:
        """As few groups as the channels' detail allows, of equal size."""
        link, devices = self._link, len(self._amplitudes)
        symbols = link.modem.sounding_symbols
        most = min(self._most_combs, most_combs(link.ofdm, symbols, link.echoes.paths))
        most = 1 if link.echoes.folded else most
        return Combs(devices, symbols, math.ceil(devices / math.ceil(devices / most)), silent=1)

    def survey(self) -> None:
        """Range every radio, measure the average gains and the noise, and set the pilots' power."""
        link = self._link
        ranges = self.ranger.range_all()
        if link.wiring.channel == "overlay":
            weakest = min(one.link_gain for one in ranges)
            noise_power = float(np.median([one.noise_power for one in ranges]))
            # Silence below one step reads as no noise at all, but a signal is rounded.
            rounding = link.states[m.SERVER_RADIO].capabilities.rounding_power
            noise_power = max(noise_power, rounding)
            links = dict(enumerate(one.link_gain for one in ranges)) | {m.SERVER_RADIO: weakest}
            levels = {k: OverlayLevels(gain, weakest, noise_power) for k, gain in links.items()}
            link.level_overlay(levels)
        in_turn = Combs(len(self._amplitudes), SURVEY_SYMBOLS, 1, SURVEY_SYMBOLS)
        for _ in range(2):  # At full power, and again at the power that the first one suggests.
            estimates = self._measure("survey", 0, in_turn, bool(self._array)).estimates
            # One that stands in an array's null now need not stay there.
            least = self._audible(estimates) if self._array else 0.0
            self.noise_power = estimates.noise_power
            self.mean_gains = np.maximum(estimates.gains, least)
            self.floors = np.maximum(self.noise_power / self.mean_gains**2, LEAST_FLOOR)
            self.mean_reach = np.maximum(self._reach(estimates), least)
            wanted = math.sqrt(self.noise_power) * amplitude(link.modem.pilot_snr_db)
            self.pilot_level = min(wanted, link.ofdm.full_power / 2)
            self._amplitudes = np.minimum(self.pilot_level / self.mean_gains, 1.0)
        root, weakest = math.sqrt(self.combs.combs), min(self.mean_gains.min(), self.pilot_level)
        together = max(self.pilot_level / root, PILOT_SPREAD * weakest)
        together = min(together, link.ofdm.full_power / 2 / root)
        self._amplitudes = np.minimum(self._amplitudes, together / self.mean_gains)
        gains.rest(link, self.mean_gains, self.noise_power)

    def sound(self, round_index: int | None, each_antenna: bool = False) -> Sounding:
        """``None`` is a survey, for which a simulated channel does not fade."""
        purpose: Purpose = "survey" if round_index is None else "sounding"
        shape = self.combs, self._link.ofdm.prefix
        sounding = self._measure(purpose, round_index or 0, self.combs, each_antenna)
        blurred = self._blurred(sounding)
        while blurred or shape != (self.combs, self._link.ofdm.prefix):
            shape = self.combs, self._link.ofdm.prefix
            sounding = self._measure(purpose, round_index or 0, self.combs, each_antenna)
            blurred = self._too_coarse(sounding.estimates)
        if round_index and not each_antenna:
            self.motion.note_sounding(round_index, self._link.beam, sounding.estimates)
        self.latest = sounding
        return sounding

    def knowledge(self, round_index: int, sounding: Sounding, reports: Reports) -> ChannelKnowledge:
        """What a scheme is told."""
        self._told = sounding
        estimates, per_gain = sounding.estimates, Scale.of(self._link).per_gain
        return ChannelKnowledge(
            round_index,
            sounding.reach / per_gain,
            round_draw(self._link.config.experiment.seed, round_index),
            reports.planning_norms,
            subcarrier_gains=np.abs(estimates.responses) * (estimates.heard / per_gain)[:, None],
        )

    @property
    def told_responses(self) -> Array:
        """The channel of which a scheme was last told, less each radio's error in timing."""
        assert self._told is not None
        estimates, link = self._told.estimates, self._link
        aligned = estimates.responses * link.ofdm.delay_ramp(-estimates.delays_samples)
        return aligned * (estimates.heard / Scale.of(link).per_gain)[:, None]

    def shaped(self, sounding: Sounding, shapes: Array | None) -> Sounding:
        """With the reach that these factors for the subcarriers leave."""
        if shapes is None:
            return sounding
        return replace(sounding, reach=self._reach(sounding.estimates, shapes))

    def state(self) -> dict[str, Any]:
        return {
            "pilot_amplitudes": self._amplitudes.tolist(),
            "ranging_amplitudes": self.ranger.amplitudes,
            "fading": self._fading.state(),
            "most_combs": self._most_combs,
            "motion": self.motion.state(),
        } | self.tracker.state()

    def restore(self, state: dict[str, Any]) -> None:
        self._amplitudes = np.array(state["pilot_amplitudes"])
        self.ranger.restore(state["ranging_amplitudes"])
        self.tracker.restore(state)
        self.motion.restore(state.get("motion", self.motion.state()))
        self._most_combs = state.get("most_combs", self._most_combs)
        self._fading.restore(state.get("fading", self._fading.state()))

    def _measure(
        self, purpose: Purpose, round_index: int, combs: Combs, each_antenna: bool = False
    ) -> Sounding:
        """Sound all devices. Radios that have gone missing are ranged again first."""
        shots, link = self._shots, self._link
        attempts = Attempts(shots, purpose)
        found_again: set[int] = set()
        pilots = CleanPilots(shots, purpose, combs, self.noise_power or self.ranger.noise_power)
        while True:
            self.tracker.follow_delays()
            for radio in sorted(link.slipped - link.absent):
                self.ranger.range(radio)
                pilots.forget()
            amplitudes = np.minimum(self._amplitudes, link.trims)
            frame = m.SoundingFrame(
                combs.symbols, amplitudes, each_antenna, combs=combs.combs, silent=combs.silent
            )
            parts = [m.Part(k, k, float(amplitudes[k])) for k in link.present_devices]
            groups = np.arange(combs.slots) // combs.combs
            loudest = math.sqrt(np.bincount(groups, (amplitudes * self.mean_gains) ** 2).max())
            level = self._margin(purpose) * loudest or None
            bursts = self.tracker.bursts(parts, combs.length, combs)
            fired = shots.fire(purpose, round_index, level, frame, bursts)
            estimates = fired.heard.estimates
            if (
                combs.silent == 1
                and abs(estimates.noise_power - self.noise_power) < _SAME_NOISE * self.noise_power
            ):
                estimates = replace(estimates, noise_power=self.noise_power)
            ticks = fired.tick + link.ofdm.symbol_samples * combs.middles
            sounding = Sounding(estimates, ticks, self._reach(estimates))
            lookout = pilots.lookout(fired, level)
            clipped = clipped_by_us(fired, lookout)
            if not (fired.trouble or clipped):
                phases_keep = combs.silent > 1 or not self.tracker.free
                if not (whole := pilots.gathered(fired, sounding, lookout, phases_keep)):
                    continue
                sounding, estimates = whole, whole.estimates
                if pilots.new_noise or pilots.quieter(estimates):
                    self.noise_power = estimates.noise_power
                self._note_paths(estimates, found_again)
            if fired.trouble:
                attempts.failed(fired.trouble, LATE_REMEDY)
            elif clipped:
                self._amplitudes = amplitudes / 2
                self._clipped *= 2
                attempts.failed([f"{clipped[0]} clipped"], "lower the gains, or attenuate")
            elif lost := self._lost_radios(estimates, purpose, round_index, found_again, combs):
                smeared = estimates.delays_samples == link.ofdm.fft_size / 2
                attempts.failed(
                    [f"{link.wiring.radios[radio].label} went missing" for radio in lost],
                    causes.of_missing(link, bool(smeared.any())),
                    partial(Missing, lost[0]),
                )
                # Another radio's offset may be what has buried them.
                self.tracker.note_sounding(sounding, combs.symbols, lost)
                for radio in lost:
                    self.ranger.range(radio)
                found_again.update(lost)
            else:
                self.tracker.note_sounding(sounding, combs.symbols)
                return sounding

    def _blurred(self, sounding: Sounding) -> bool:
        """Whether the combs leaked or were too coarse. The next sounding has that mended."""
        estimates = sounding.estimates
        if self._too_coarse(estimates):
            return True
        if self.combs.combs == 1:
            return False
        offsets = np.abs(estimates.turns_per_sample) * estimates.heard
        least = np.maximum(_LEAKING / self._link.ofdm.fft_size, 5 * estimates.turns_errors)
        return self.tracker.free and bool((offsets > least).any())

    def _too_coarse(self, estimates: Estimates) -> bool:
        combs, missed = self.combs.combs, estimates.unexplained > _FINE_DETAIL * estimates.gains**2
        if coarse := combs > 1 and bool((missed * estimates.heard).any()):
            self._most_combs = combs // 2
        return coarse

    def _note_paths(self, estimates: Estimates, just_ranged: set[int]) -> None:
        link = self._link
        own = (estimates.heard > 0) & (np.abs(estimates.delays_samples) < link.ofdm.fft_size / 2)
        if own.any() and estimates.path_errors is not None:
            anchored = np.isin(link.radio_of, [*just_ranged])
            known = estimates.responses[own], estimates.path_errors[own], anchored[own]
            if link.echoes.lacks(widest := widest_profile(link.ofdm, *known)):
                link.note_echoes({}, widest)

    def _margin(self, purpose: Purpose) -> float:
        """How far above its survey a pilot may arrive."""
        if self._array:
            return self._clipped * _FADE_MARGIN * math.sqrt(self._array.antennas)
        return self._clipped * (_FADE_MARGIN if self._may_fade(purpose) else 1.0)

    def _may_fade(self, purpose: Purpose) -> bool:
        return purpose == "sounding" and not math.isinf(self._fading.rician_k)

    def _reach(self, estimates: Estimates, shapes: Array | None = None) -> Array:
        return estimates.heard * reach_at(estimates.responses, self.floors, shapes)

    def _lost_radios(
        self,
        estimates: Estimates,
        purpose: Purpose,
        round_index: int,
        found_again: set[int],
        combs: Combs,
    ) -> list[int]:
        # Only the survey itself has to hear everyone: a round's pilots are shorter.
        odds = None if combs.silent > 1 or purpose == "sounding" else np.ones(combs.slots)
        if purpose == "sounding" and not self._array:
            self._fading.note(round_index, estimates, self.mean_gains)
        if self._array:
            odds = np.full(len(self._amplitudes), _NULL_ODDS)
        elif self._may_fade(purpose):
            sent = np.minimum(self._amplitudes, self._link.trims)
            needed = self._audible(estimates) / (sent * self.mean_reach)
            # A fade holds through its round, so a second silence in it is no further evidence.
            known = self._faded[1] & (self._faded[0] == round_index)
            odds = np.where(known, 1.0, 1 - exceedance(needed, self._fading.rician_k))
            self._faded = round_index, estimates.heard == 0
        return self.tracker.lost_radios(estimates, odds, found_again)

    def _audible(self, estimates: Estimates) -> float:
        """The least amplitude at which a round's pilots are heard."""
        elements = self._link.modem.sounding_symbols * self._link.ofdm.width
        return math.sqrt(HEARD_SNR * estimates.noise_power / elements)
