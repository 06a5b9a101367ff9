"""The server's side of a shot: capture it, and reduce the samples to estimates or a sum."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from testbed.core.errors import BenchError
from testbed.core.radio import Capabilities, Capture, Radio, Shot
from testbed.core.run_config import RunConfig
from testbed.modem import sounding
from testbed.modem.checks import CheckPilots
from testbed.modem.ofdm import Ofdm
from testbed.modem.preamble import Search, find_bursts, find_by_beacon, noise_power, preamble
from testbed.modem.profile import profile_of
from testbed.net import messages as m

_FLOAT_STEP = 2.0**-23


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
            template = preamble(ofdm, shot.id)
            searches: list[Search] = [partial(find_bursts, any_offset=frame.any_offset)]
            searches += [find_by_beacon] * frame.beacon
            attempts = (
                [(one, channel) for channel in capture.samples for one in search(channel, template)]
                for search in searches
            )
            found = next(filter(None, attempts), None)
            if not found:
                return m.Ranged(None, noise_power(samples), flags=flags)
            best, channel = max(found, key=lambda pair: pair[0].match)
            profile = profile_of(ofdm, channel, template, best)
            return m.Ranged(best, noise_power(samples), profile, flags=flags)
        case m.SoundingFrame():
            known = shot.id, frame.layout, frame.amplitudes, converter_step**2 / 6
            if frame.each_antenna:
                grids = np.array([ofdm.demodulate(channel) for channel in capture.samples])
                estimates = sounding.estimate_antennas(ofdm, grids, *known)
            else:
                estimates = sounding.estimate(ofdm, ofdm.demodulate(samples), *known)
            return m.Sounded(estimates, flags=flags)
        case m.DataFrame():
            checks = CheckPilots(ofdm, shot.id, frame.participants, frame.check_symbols)
            return m.Summed(*checks.read(ofdm.demodulate(samples)), flags=flags)
