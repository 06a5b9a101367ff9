"""A sum: sound, plan, send pre-equalised, check, and repeat what fails the check."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.control import messages as m
from testbed.core.errors import BenchError
from testbed.core.scheme import ChannelKnowledge, Scheme, round_draw
from testbed.core.units import Array, db
from testbed.core.uplink import Sum
from testbed.modem.checks import judge, symbols_needed
from testbed.modem.sounding import Estimates
from testbed.uplink.codings import Amplitudes, Coding, Energies
from testbed.uplink.levels import Scale, below_one_step, data_noise_psd_w_per_hz
from testbed.uplink.shots import LATE_REMEDY, Attempts, Shots
from testbed.uplink.sounder import Sounder
from testbed.uplink.tracking import Sounding, tracks_frequency

_POWER_SLACK = math.sqrt(2)
"""A plan survives a new estimate of the same channel unless it then needs twice full power."""
TRACKING_GAIN = 0.3
_CHECK_REMEDY = (
    "the radios do not hold their phase and timing from sounding to data: "
    "share a reference clock, shorten the loop, or use --scheme non-coherent"
)


@dataclass(frozen=True)
class _Segment:
    grid: Array
    problems: list[str]
    remedy: str
    misalignment: float
    below_one_step: list[int]
    level: float = 0.0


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
        attempts = Attempts(shots, "data")
        replans = Attempts(shots, "planning")
        segments: list[_Segment] = []
        while len(segments) < len(spans):
            sounding = self._sounder.sound(round_index)
            reach = sounding.estimates.reach
            if not segments:
                draw = round_draw(job.experiment.seed, round_index)
                plan = scheme.plan(
                    ChannelKnowledge(round_index, reach / scale.per_gain, draw, norms)
                )
                amplitudes = coding.amplitudes(plan)
            weak = (amplitudes > 0) & (amplitudes * coding.rms >= _POWER_SLACK * reach)
            if weak.any():
                self._cannot_afford(np.flatnonzero(weak).tolist(), replans if segments else None)
                segments = []
                continue
            segment = self._send(round_index, spans[len(segments)], sounding, amplitudes, coding)
            if segment.problems and not (attempts.exhausted and job.keep_failed_shots):
                attempts.failed(segment.problems, segment.remedy)
                if coding.coherent:
                    self._sounder.refine_frequencies()
                continue
            segments.append(segment)
            attempts = Attempts(shots, "data")

        link = job.experiment.link
        level = segments[-1].level
        noise_psd = data_noise_psd_w_per_hz(shots, sounding.estimates.noise_power, level)
        details = {
            "verified": not any(segment.problems for segment in segments),
            "misalignment_db": db(max(segment.misalignment for segment in segments)),
            "excess_noise_db": db(noise_psd / link.noise_psd_w_per_hz),
            "below_one_step": segments[-1].below_one_step,
        }
        noise = job.dimension * noise_psd * link.values_per_symbol / 2 / float(plan.postscaler) ** 2
        estimate = coding.decode(np.concatenate([segment.grid for segment in segments]), plan)
        return Sum(estimate, plan, 0.0, details, noise if coding.coherent else None)

    def _spans(self, symbols: int) -> list[range]:
        """Cut the symbols into equal shots that each fit in the coherence time."""
        shots = self._shots
        fitting = shots.modem.coherence_s * shots.sample_rate_hz // shots.ofdm.symbol_samples
        size = math.ceil(symbols / math.ceil(symbols / max(fitting, 1)))
        return [range(start, min(start + size, symbols)) for start in range(0, symbols, size)]

    @staticmethod
    def _cannot_afford(devices: list[int], replans: Attempts | None) -> None:
        if replans is None:
            raise BenchError(
                f"device {devices[0]} would need more than its full power to arrive as planned; "
                "ask for less, or raise the gains"
            )
        replans.failed(
            [f"device {device} faded between the shots of a round" for device in devices],
            "the channel changes faster than a round lasts; use a smaller model or a higher rate",
        )

    def _send(
        self, round_index: int, span: range, sounding: Sounding, amplitudes: Array, coding: Coding
    ) -> _Segment:
        shots, estimates = self._shots, sounding.estimates
        devices = np.flatnonzero(amplitudes)
        if not len(devices):
            return _Segment(np.zeros((len(span), shots.ofdm.width)), [], "", 0.0, [])
        reach, arriving = estimates.reach[devices], (amplitudes * coding.rms)[devices]
        if not coding.coherent:  # No phase is at stake, so this sounding's news is used at once.
            self._sounder.tracker.follow(frequency_only=True)

        # Checks all arrive at one level, so that a strong device's distortion hides no weak one.
        root = math.sqrt(len(devices))
        check = float(min(reach.min(), self._sounder.pilot_level, shots.ofdm.full_power / root))
        check_snr = check**2 / estimates.noise_power
        symbols = symbols_needed(shots.ofdm, len(devices), check_snr)
        frame = m.DataFrame(len(devices), symbols, span.start, len(span), coding.coherent)
        equalizers = self._equalizers(estimates, devices)
        parts = [
            m.Part(int(device), slot, float(amplitudes[device]), check, equalizers[slot])
            for slot, device in enumerate(devices)
        ]
        level = max(float(arriving.sum()), check * root)
        fired = shots.fire("data", round_index, level, frame, shots.aligned_bursts(parts))

        checks = (fired.heard.checks if coding.coherent else abs(fired.heard.checks)) / check
        error_powers = estimates.error_powers[devices] / reach**2
        error_powers += 1 / (check_snr * symbols * shots.ofdm.width)
        verdict = judge(checks, error_powers, shots.modem.check_tolerance)
        problems = [f"device {devices[slot]} was {what}" for slot, what in verdict.faults.items()]
        remedy = _CHECK_REMEDY
        if fired.trouble:
            problems, remedy = fired.trouble, LATE_REMEDY
        elif fired.clipped:
            problems = [f"{who} clipped" for who in fired.clipped]
            remedy = "lower the server's rx_gain_db, or raise modem.backoff_db"
        elif not problems and coding.coherent and tracks_frequency(shots):
            self._track(devices, checks[0], fired.tick - sounding.ticks[devices], fired.tick)
        faint = below_one_step(shots, devices, arriving / reach)
        return _Segment(fired.heard.grid, problems, remedy, verdict.misalignment, faint, level)

    def _equalizers(self, estimates: Estimates, devices: Array) -> Array:
        """1 / response for each device, less the corrections that are switched off."""
        responses, corrections = estimates.responses[devices], self._shots.modem.corrections
        delays = self._shots.ofdm.delay_ramp(estimates.delays_samples[devices])
        if "channel" not in corrections:
            responses = estimates.reach[devices, None] * delays
        if "timing" not in corrections:
            responses = responses * delays.conj()
        return (1 / responses).astype(np.complex64)

    def _track(self, devices: Array, checks: Array, elapsed: Array, tick: int) -> None:
        """The phase that a device gained since its sounding is its remaining frequency offset."""
        radios = np.array(self._shots.radio_of)[devices]
        slopes = np.angle(checks) / math.tau / elapsed
        for radio in np.unique(radios):
            turns = TRACKING_GAIN * float(slopes[radios == radio].mean())
            self._shots.alignments[radio].adjust(tick, turns=turns)
