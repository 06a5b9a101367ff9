"""The devices' side of a shot: keep the symbols, and turn each part into a waveform."""

from collections.abc import Callable, Mapping

import numpy as np

from testbed.codings.encoder import Encoder
from testbed.core.radio import Radio, Shot
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.core.seeds import generator
from testbed.core.units import Array
from testbed.learning.workloads import Workload
from testbed.modem.checks import CheckPilots
from testbed.modem.energy import EnergyLayout
from testbed.modem.ofdm import Ofdm
from testbed.modem.payload import Scrambler
from testbed.modem.preamble import preamble
from testbed.modem.sounding import slot_pilots
from testbed.net import messages as m
from testbed.node.receiver import ofdm_of

Builder = Callable[[m.Part], Array]
"""Makes one device's ``[symbols, subcarriers]``."""


class Transmitter:
    def __init__(
        self,
        config: RunConfig,
        workload: Workload,
        radios: Mapping[int, Radio],
        devices: Mapping[int, list[int]],
    ) -> None:
        self._config = config
        self._ofdm = Ofdm(config.bench.modem)
        self._radios = radios
        self._devices = devices
        self._hosted = sorted(device for hosted in devices.values() for device in hosted)
        self.encoder = Encoder(config, workload, self._hosted)
        self._grids: dict[int, Array] = {}
        self._sending: list[int] = []

    def prepare(self, work: Assignment) -> m.Prepared:
        """Compute and lay out now, so that little is left between sounding and sending."""
        self._grids = {}
        symbols, reports = self.encoder.prepare(work)
        rows, size = zip(self._hosted, symbols, strict=True), (self._ofdm.width, reports.length)
        if reports.access == "coherent":
            per_symbol = self._config.experiment.link.values_per_symbol
            scrambler = Scrambler(*size, per_symbol, work.round, spare=True)
            self._grids = {device: scrambler.scramble(row) for device, row in rows}
        elif reports.access == "energy":
            layout = EnergyLayout(*size, work.round)
            self._grids = {device: layout.lay_out(row, device) for device, row in rows}
        return m.Prepared(reports)

    def send(self, command: m.Send) -> None:
        shot, frame = command.shot, command.frame
        build = self._builder(command)
        for burst in command.bursts:
            if burst.samples is not None:
                samples = burst.samples[None]
            elif build is None:
                samples = (preamble(self._ofdm, shot.id) * burst.parts[0].amplitude)[None]
            else:
                grids = self._lay_out(burst, build, in_turn=isinstance(frame, m.SoundingFrame))
                samples = ofdm_of(self._ofdm, frame).modulate(grids, burst.placement)
            if any(part.dither for part in burst.parts):
                samples = samples + self._dither(shot, burst.radio, samples.shape)
            self._radios[burst.radio].transmit(shot, burst.placement.tick, samples)
        self._sending = [burst.radio for burst in command.bursts]

    def collect(self) -> m.Sent:
        flags = {radio: self._radios[radio].wait_transmitted() for radio in self._sending}
        return m.Sent({radio: own for radio, own in flags.items() if own.names()})

    def _dither(self, shot: Shot, radio: int, shape: tuple[int, ...]) -> Array:
        """Uniform over one step of each rail, which makes the rounding's mean exact."""
        rails = generator(shot.id, "dither", radio).random((*shape, 2), np.float32) - 0.5
        return rails.view(np.complex64)[..., 0] * self._radios[radio].capabilities.converter_step

    def _lay_out(self, burst: m.Burst, build: Builder, in_turn: bool) -> Array:
        """``[channels, symbols, subcarriers]``, with a channel for each of the radio's devices."""
        hosted = self._devices[burst.radio]
        grids = [build(part) for part in burst.parts]
        length = len(grids[0])
        starts = [in_turn * length * (part.slot - burst.parts[0].slot) for part in burst.parts]
        result = np.zeros((len(hosted), starts[-1] + length, self._ofdm.width), np.complex64)
        for part, start, grid in zip(burst.parts, starts, grids, strict=True):
            result[hosted.index(part.device), start : start + length] = grid
        return result

    def _builder(self, command: m.Send) -> Builder | None:
        ofdm, shot, frame = self._ofdm, command.shot, command.frame
        if isinstance(frame, m.RawFrame | m.RangingFrame):
            return None
        if isinstance(frame, m.SoundingFrame):
            symbols = frame.symbols
            return lambda part: slot_pilots(ofdm, shot.id, part.slot, symbols) * part.amplitude
        checks = CheckPilots(ofdm, shot.id, frame.participants, frame.check_symbols)
        span = slice(frame.first_symbol, frame.first_symbol + frame.symbols)
        assert command.equalizers is not None
        slots = (part.slot for burst in command.bursts for part in burst.parts)
        equalizers = dict(zip(slots, command.equalizers, strict=True))

        def data(part: m.Part) -> Array:
            head, tail = checks.grids(part.slot) * part.check_amplitude
            payload = self._grids[part.device][span] * part.amplitude
            return np.concatenate([head, payload, tail]) * equalizers[part.slot]

        return data
