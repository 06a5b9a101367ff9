"""The devices' side of a shot: keep the symbols, and turn each part into a waveform."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from testbed.codings.encoder import Encoder
from testbed.core.errors import BenchError
from testbed.core.radio import Radio, Shot
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.core.seeds import generator
from testbed.core.units import Array
from testbed.learning.workloads import Workload
from testbed.modem.checks import CheckPilots
from testbed.modem.energy import EnergyLayout
from testbed.modem.ofdm import Ofdm, Placement
from testbed.modem.payload import Scrambler
from testbed.modem.preamble import beacon, preamble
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
        self._energies: list[float] = []
        self._staged: tuple[m.Send, list[Array]] | None = None
        self._leads: dict[int, m.Leads] = {}

    def prepare(self, work: Assignment) -> m.Prepared:
        """Compute and lay out now, so that little is left between sounding and sending."""
        self._grids = {}
        symbols, reports = self.encoder.prepare(work)
        rows, size = zip(self._hosted, symbols, strict=True), (self._ofdm.width, reports.length)
        if reports.access in ("coherent", "orthogonal"):
            per_symbol = self._config.experiment.link.values_per_symbol
            scrambler = Scrambler(*size, per_symbol, work.round, spare=True)
            self._grids = {device: scrambler.scramble(row) for device, row in rows}
        elif reports.access == "energy":
            layout = EnergyLayout(*size, work.round)
            self._grids = {device: layout.lay_out(row, device) for device, row in rows}
        return m.Prepared(reports)

    def send(self, command: m.Send) -> None:
        placements = [burst.placement for burst in command.bursts]
        self._transmit(command, self._build(command), placements)

    def stage(self, command: m.Send) -> None:
        """All but the last transform, which needs the fraction of a sample that the tick gives."""
        self._staged = command, list(self._build(command))

    def release(self, order: m.Release) -> None:
        staged, self._staged = self._staged, None
        if staged is None or staged[0].shot.id != order.shot_id:
            raise BenchError(f"shot {order.shot_id} has not been staged")
        self._transmit(*staged, order.placements)

    def collect(self) -> m.Sent:
        flags = {radio: self._radios[radio].wait_transmitted() for radio in self._sending}
        leads = {radio: m.Leads.of(self._radios[radio].capabilities) for radio in self._sending}
        changed = {radio: own for radio, own in leads.items() if own != self._leads.get(radio)}
        self._leads |= changed
        raised = {radio: own for radio, own in flags.items() if own.names()}
        return m.Sent(raised, changed, tuple(self._energies))

    def _build(self, command: m.Send) -> Iterator[Array]:
        """Each burst's samples ``[1, samples]``, or its symbols as ``_lay_out`` gives them."""
        frame = command.frame
        if isinstance(frame, m.RawFrame | m.RangingFrame):
            return (self._samples(command, burst) for burst in command.bursts)
        if isinstance(frame, m.DataFrame):
            build = self._data_builder(command, frame)
            return (self._lay_out(burst, build, lambda _slot: 0) for burst in command.bursts)
        combs = frame.layout

        def pilots(part: m.Part) -> Array:
            return combs.grid(self._ofdm, command.shot.id, part.slot) * part.amplitude

        return (self._lay_out(burst, pilots, combs.start) for burst in command.bursts)

    def _transmit(
        self, command: m.Send, built: Iterable[Array], placements: list[Placement]
    ) -> None:
        shot, ofdm = command.shot, ofdm_of(self._ofdm, command.frame)
        self._energies = []
        for burst, content, placement in zip(command.bursts, built, placements, strict=True):
            if shot.antenna_turns:
                content = _repeated(content, shot.antenna_samples // ofdm.symbol_samples, shot)
            samples = ofdm.modulate(content, placement) if content.ndim == 3 else content
            if any(part.dither for part in burst.parts):
                samples = samples + self._dither(shot, burst.radio, samples.shape)
            self._radios[burst.radio].transmit(shot, placement.tick, samples)
            self._energies += self._energies_of(burst, samples)
        self._sending = [burst.radio for burst in command.bursts]

    def _energies_of(self, burst: m.Burst, samples: Array) -> list[float]:
        hosted = self._devices[burst.radio]
        rows = (samples[hosted.index(part.device) % len(samples)] for part in burst.parts)
        return [float(np.vdot(row, row).real) / self._ofdm.full_power**2 for row in rows]

    def _samples(self, command: m.Send, burst: m.Burst) -> Array:
        if burst.samples is not None:
            return burst.samples[None]
        samples = preamble(self._ofdm, command.shot.id)
        if isinstance(command.frame, m.RangingFrame) and command.frame.beacon:
            samples = np.concatenate([samples, beacon(self._ofdm)])
        return samples[None] * burst.parts[0].amplitude

    def _dither(self, shot: Shot, radio: int, shape: tuple[int, ...]) -> Array:
        """Uniform over one step of each rail, which makes the rounding's mean exact."""
        rails = generator(shot.id, "dither", radio).random((*shape, 2), np.float32) - 0.5
        return rails.view(np.complex64)[..., 0] * self._radios[radio].capabilities.converter_step

    def _lay_out(self, burst: m.Burst, build: Builder, start_of: Callable[[int], int]) -> Array:
        """``[channels, symbols, subcarriers]``, with a channel for each of the radio's devices."""
        hosted = self._devices[burst.radio]
        grids = [build(part) for part in burst.parts]
        length = len(grids[0])
        starts = [start_of(part.slot) - start_of(burst.parts[0].slot) for part in burst.parts]
        result = np.zeros((len(hosted), starts[-1] + length, self._ofdm.width), np.complex64)
        for part, start, grid in zip(burst.parts, starts, grids, strict=True):
            result[hosted.index(part.device), start : start + length] = grid
        return result

    def _data_builder(self, command: m.Send, frame: m.DataFrame) -> Builder:
        checks = CheckPilots(self._ofdm, command.shot.id, frame.participants, frame.check_symbols)
        span = slice(frame.first_symbol, frame.first_symbol + frame.symbols)
        assert command.equalizers is not None
        slots = (part.slot for burst in command.bursts for part in burst.parts)
        equalizers = dict(zip(slots, command.equalizers, strict=True))

        def data(part: m.Part) -> Array:
            head, tail = checks.grids(part.slot) * part.check_amplitude
            payload = self._grids[part.device][span] * part.amplitude if frame.symbols else head[:0]
            return np.concatenate([head, payload, tail]) * equalizers[part.slot]

        return data


def _repeated(grids: Array, period: int, shot: Shot) -> Array:
    """Once for each antenna's turn. It is bent as one burst, so its carrier runs on."""
    gap = period - grids.shape[1]
    padded = np.pad(grids, [(0, 0), (0, gap), (0, 0)])
    return np.tile(padded, (1, len(shot.antenna_turns), 1))[:, : -gap or None]
