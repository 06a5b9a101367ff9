"""The server's side of a shot: capture it, and reduce the samples to estimates or a sum."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from testbed.core.errors import BenchError
from testbed.core.radio import Capabilities, Capture, Radio, Shot
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.modem import sounding
from testbed.modem.bending import with_bends
from testbed.modem.checks import CheckPilots
from testbed.modem.gaps import Gaps, gaps_of
from testbed.modem.mending import blanked, burst_samples, mend_pilots
from testbed.modem.ofdm import Ofdm
from testbed.modem.preamble import Search, find_bursts, find_by_beacon, noise_power, preamble
from testbed.modem.profile import profile_of
from testbed.modem.spectrum import spectrum_of
from testbed.net import messages as m

_FLOAT_STEP = 2.0**-23
_MOSTLY = 0.8


def step_of(capabilities: Capabilities, overlaid: bool) -> float:
    """The overlay lifts every shot clear of the converters, so their steps do not limit it."""
    return _FLOAT_STEP if overlaid else capabilities.converter_step


def ofdm_of(ofdm: Ofdm, frame: m.Frame) -> Ofdm:
    if isinstance(frame, m.SoundingFrame | m.DataFrame):
        return ofdm.with_prefix(frame.prefix)
    return ofdm


def frame_samples(ofdm: Ofdm, frame: m.Frame) -> int:
    ofdm = ofdm_of(ofdm, frame)
    match frame:
        case m.RawFrame() | m.RangingFrame():
            return frame.samples
        case m.SoundingFrame():
            return frame.layout.length * ofdm.symbol_samples
        case m.DataFrame():
            return (frame.symbols + 2 * frame.check_symbols) * ofdm.symbol_samples


class Receiver:
    def __init__(self, config: RunConfig, radio: Radio, overlaid: bool) -> None:
        self._ofdm = Ofdm(config.bench.modem)
        self._radio = radio
        self._overlaid = overlaid
        self._awaited: m.Listen | None = None

    def listen(self, command: m.Listen) -> None:
        self._radio.receive(command.shot, command.tick, frame_samples(self._ofdm, command.frame))
        self._awaited = command

    def collect(self) -> m.Heard:
        if self._awaited is None:
            raise BenchError("no shot is awaited")
        order, capture = self._awaited, self._radio.wait_received()
        step = step_of(self._radio.capabilities, self._overlaid)
        heard = reduce_capture(self._ofdm, order.shot, order.frame, capture, step)
        return replace(heard, samples=capture.samples) if order.keep_samples else heard


def reduce_capture(
    ofdm: Ofdm, shot: Shot, frame: m.Frame, capture: Capture, converter_step: float
) -> m.Heard:
    ofdm, samples, flags = ofdm_of(ofdm, frame), capture.samples[0], capture.flags
    if shot.beam is not None and len(capture.samples) > 1:
        samples = shot.beam.conj().astype(np.complex64) @ capture.samples
    match frame:
        case m.RawFrame():
            return m.Captured(flags=flags, samples=capture.samples)
        case m.RangingFrame():
            return _ranged(ofdm, shot, frame, capture, converter_step)
        case m.SoundingFrame():
            heard = capture.samples if frame.each_antenna else samples
            return m.Sounded(*_sounded(ofdm, shot, frame, heard, converter_step), flags=flags)
        case m.DataFrame():
            checks = CheckPilots(ofdm, shot.id, frame.participants, frame.check_symbols)
            read = checks.read(ofdm.demodulate(samples))
            return m.Summed(*read, gaps_of(ofdm, samples), spectrum_of(samples), flags=flags)


def _sounded(
    ofdm: Ofdm, shot: Shot, frame: m.SoundingFrame, samples: Array, converter_step: float
) -> tuple[sounding.Estimates, Gaps]:
    least_noise, combs, gaps = converter_step**2 / 6, frame.layout, gaps_of(ofdm, samples)
    known = shot.id, combs, frame.amplitudes
    if frame.each_antenna:
        grids = np.array([ofdm.demodulate(channel) for channel in samples])
        grids, gaps = mend_pilots(ofdm, grids, gaps, shot.id, combs, least_noise)
        return sounding.estimate_antennas(ofdm, grids, *known, least_noise), gaps
    grid, gaps = mend_pilots(ofdm, ofdm.demodulate(samples), gaps, shot.id, combs, least_noise)
    return with_bends(ofdm, grid, *known, sounding.estimate(ofdm, grid, *known, least_noise)), gaps


def _ranged(
    ofdm: Ofdm, shot: Shot, frame: m.RangingFrame, capture: Capture, converter_step: float
) -> m.Ranged:
    template, first = preamble(ofdm, shot.id), capture.samples[0]
    bursts = burst_samples(ofdm, first, converter_step)
    if bursts.mean() > _MOSTLY:
        return m.Ranged(None, noise_power(first), blanked=1.0, flags=capture.flags)
    channels, noise = blanked(capture.samples, bursts), noise_power(first[~bursts])
    searches: list[Search] = [partial(find_bursts, any_offset=frame.any_offset)]
    searches += [find_by_beacon] * frame.beacon
    attempts = (
        [(one, channel) for channel in channels for one in search(channel, template)]
        for search in searches
    )
    peak = float(np.abs([channels.real, channels.imag]).max()) if bursts.any() else 1.0
    flags = capture.flags
    if not (found := next(filter(None, attempts), None)):
        return m.Ranged(None, noise, None, float(bursts.mean()), peak, flags=flags)
    best, channel = max(found, key=lambda pair: pair[0].match)
    lost = float(bursts[max(round(best.start), 0) :][: len(template)].mean())
    return m.Ranged(best, noise, profile_of(ofdm, channel, template, best), lost, peak, flags=flags)
