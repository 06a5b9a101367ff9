"""The B2xx's FPGA, between its USB port and its transceiver, and the thread that serves it."""

import cmath
import math
import threading
from collections import defaultdict
from functools import partial

from sim_backend.burst_edges import B2XX_FILTER_SAMPLES
from sim_backend.emulators.b2xx.bus import Bus
from sim_backend.emulators.b2xx.controller import Controller
from sim_backend.emulators.b2xx.packets import SEQUENCES, ChdrFramer, Packet, long_word, way_back
from sim_backend.emulators.b2xx.transceiver import Transceiver
from sim_backend.emulators.b2xx.usb_port import UsbPort
from sim_backend.emulators.real_time import RealTimeMedium
from sim_backend.emulators.usrp.clock import Clock
from sim_backend.emulators.usrp.converter import Converter, bits
from sim_backend.emulators.usrp.radio import OTHER_PORT_DB, UsrpEmulator
from sim_backend.front_end import Tuning
from sim_backend.identity import serial_number
from testbed.core.seeds import generator
from testbed.core.units import amplitude

TX_FULL_SCALE_DBM = -79.75
RX_FULL_SCALE_DBM = -10.0
"""Both at a gain of 0 dB. A B2xx gives about 10 dBm at its highest gain."""
_CONVERTER_BITS = 12
_INACTIVE_DB = 100.0
_LATE_NOISE_DBFS_PER_HZ = -122.0
_TRACKED_IMAGE_DBC = -30.0
"""How far the receiver's IQ tracker strays from one capture to the next. An assumption."""

_VENDOR_ID = 0x2500
_REBOOT_S = (0.5, 2.5)
"""UHD waits a second for a radio to come back with its firmware, and then looks for three."""
_BUSY_POLL_S, _IDLE_POLL_S = 0.005, 0.1
_DATA_OUT, _COMMANDS_OUT, _DATA_IN, _ANSWERS_IN = 0x02, 0x04, 0x86, 0x88
_BOARD, _RADIOS, _TX_STREAMS = 0x40, (0x10, 0x20), (0x50, 0x60)
_READ_BACK = 32
# The board's registers.
_SPI_SELECT, _SPI_DATA, _PINS, _TIME_SOURCE = 9, 10, 16, 48
_TRANSCEIVER, _REFERENCE_PLL = 1, 2
_OWN_PPS, _NO_GPSDO = 2, 0x83
# Each radio's.
_PINS_WHILE_RECEIVING, _TEST, _IDLE_SAMPLE, _TX_POLICY = 13, 21, 22, 64
_COMMAND, _START_HIGH, _START_LOW, _PACKET_SAMPLES, _RX_STREAM = 96, 97, 98, 100, 101
_TIME_HIGH, _TIME_LOW, _TIME_CONTROL = 128, 129, 130
_RX_CONVERTER, _TX_CONVERTER, _UNIT_SCALE = 144, 184, 2**16
_TO_TX_PORT_PIN = 4


class B2xxEmulator(UsrpEmulator):
    """The bench's ``simulation.profile`` says which. Half of them were just plugged in."""

    def __init__(
        self, air: RealTimeMedium, station: int, bus: Bus, cold: bool | None = None
    ) -> None:
        self._mini = air.bench.simulation.profile == "b200mini"
        self._rng = generator(air.seed, "b2xx", station)
        self._serial, self._bus = serial_number(air.seed, station), bus
        loaded = self._rng.random() < 0.5 if cold is None else not cold
        product = ("B200mini", 3) if self._mini else ("B210", 2)
        self._controller = Controller(*product, self._serial, loaded, self._reset)
        self._transceiver = Transceiver()
        self._port = UsbPort(self._controller.answer, self._take)
        radios = 1 if self._mini else 2
        air.medium.stations[station].add_receivers(radios)
        self._framers = [ChdrFramer(partial(self._port.send, _DATA_IN)) for _ in range(radios)]
        clock = Clock(air, station, 16e6, steered=self._mini)
        super().__init__(air, station, clock, B2XX_FILTER_SAMPLES, self._report, self._framers)
        for chain in (self._station.tx, *self._station.receivers):
            chain.bits = min(chain.bits, _CONVERTER_BITS)
        self._images = [chain.image for chain in self._station.receivers]
        self._words: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        self._spi_answer = self._sending = self._sequence = 0
        self._plug()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name=self.address, daemon=True)
        self._thread.start()

    @property
    def address(self) -> str:
        return f"type=b200,serial={self._serial}"

    def deny_access(self) -> None:
        """No udev rule lets the user open it."""
        self._port.permitted = False

    def close(self) -> None:
        self.inject("vanish")
        self._closing.set()
        self._thread.join()

    def _plug(self) -> None:
        self._port.plug(self._bus.devices, _VENDOR_ID, 0x0021 if self._mini else 0x0020)

    def _serve(self) -> None:
        while self._powered and not self._closing.is_set():
            ready = self._port.wait(_BUSY_POLL_S if self._busy else _IDLE_POLL_S)
            with self._air.lock:
                self._clock.advance()
                if self._powered:
                    self._port.read(ready)
                    self._follow_the_registers()
            self._port.flush()
            if self._controller.rebooting:
                self._port.unplug()
                self._closing.wait(self._rng.uniform(*_REBOOT_S))
                self._controller.loaded, self._controller.rebooting = True, False
                self._plug()
        self._port.unplug()

    def _reset(self) -> None:
        self._words.clear()
        self._transmitter.clear()
        for receiver in self._receivers:
            receiver.clear()

    def _take(self, endpoint: int, wire: bytes) -> None:
        if not self._controller.fpga_runs:
            return
        packet = Packet.read(wire)
        if endpoint == _DATA_OUT:
            self._sending = _TX_STREAMS.index(packet.stream)
            in_sequence = packet.sequence == self._sequence
            self._sequence = (packet.sequence + 1) % SEQUENCES
            self._transmitter.accept(packet.count, packet.rails, packet.last, in_sequence)
        elif endpoint == _COMMANDS_OUT:
            address, word = packet.words
            self._words[packet.stream][address] = word
            if address == _READ_BACK:
                word = self._read_back(packet.stream, word)
            elif packet.stream == _BOARD:
                self._board_written(address, word)
            else:
                self._radio_written(_RADIOS.index(packet.stream), address, word)
            answer = Packet(way_back(packet.stream), packet.sequence, long_word(word), context=True)
            self._port.send(_ANSWERS_IN, answer.wire())

    def _report(self, code: int, cycle: int) -> None:
        stream = way_back(_TX_STREAMS[self._sending])
        event = Packet(stream, 0, long_word(code << 32), cycle, context=True)
        self._port.send(_ANSWERS_IN, event.wire())

    def _board_written(self, address: int, word: int) -> None:
        chip = bits(self._words[_BOARD][_SPI_SELECT], 0, 24)
        if address == _SPI_DATA and chip == _TRANSCEIVER:
            self._spi_answer = self._transceiver.exchange(word >> 8, self._synthesizers_lock)
        elif address == _SPI_DATA and chip == _REFERENCE_PLL and bits(word, 8, 2) == 2:
            self._clock.external = not bits(word, 16, 1)  # Its charge pump is connected.
        elif address == _PINS and self._mini:
            self._clock.external = bool(bits(word, 0, 1))
        elif address == _TIME_SOURCE:
            self._clock.own_pps = bits(word, 0, 2) == _OWN_PPS

    def _radio_written(self, radio: int, address: int, word: int) -> None:
        """The two radios' counters are set together, so one stands for both."""
        words, framer = self._words[_RADIOS[radio]], self._framers[radio]
        if address == _TIME_CONTROL and not radio:
            self._set_time(words[_TIME_HIGH] << 32 | words[_TIME_LOW], bool(bits(word, 1, 1)))
        elif address == _TX_POLICY:
            self._transmitter.policy, self._sequence = word, 0
        elif address == _PACKET_SAMPLES:
            framer.packet_samples = word
        elif address == _RX_STREAM:
            framer.stream, framer.sequence = word, 0
        elif address == _START_LOW:
            self._receivers[radio].command(words[_COMMAND], words[_START_HIGH] << 32 | word)
            stray = cmath.rect(amplitude(_TRACKED_IMAGE_DBC), math.tau * self._rng.random())
            image = self._images[radio] + self._transceiver.tracks_iq * stray
            self._station.receivers[radio].image = image

    def _read_back(self, stream: int, index: int) -> int:
        if stream == _BOARD:
            image = 0xACE0BA5E << 32 | (7 if self._mini else 16) << 16
            status = (len(self._framers) << 8 | _NO_GPSDO) << 32 | self._clock.locked
            return (image, self._spi_answer, status, 0b11 * self._synthesizers_lock)[index]
        words = self._words[stream]
        looped = words[_IDLE_SAMPLE] << 32 | words[_IDLE_SAMPLE]
        return (words[_TEST], self._clock.now(), self._clock.at_last_pps, looped, 0)[index]

    def _follow_the_registers(self) -> None:
        if not self._transceiver.awake:
            return
        self._clock.set_rate(self._transceiver.clock_hz)
        radios = range(len(self._framers))
        self._attenuated = not any(self._transceiver.tx_gain_db(self._chain(k)) for k in radios)
        self._advance(self._tx(self._sending), [self._rx(radio) for radio in radios])

    def _chain(self, radio: int) -> int:
        """A B210's first radio has the transceiver's second chain."""
        return radio ^ bits(self._words[_BOARD][_PINS], 8, 1)

    def _tx(self, radio: int) -> tuple[Tuning, Converter]:
        converter = self._converter(radio, _TX_CONVERTER, 3)
        level_dbm = TX_FULL_SCALE_DBM + self._transceiver.tx_gain_db(self._chain(radio))
        level_dbm -= _INACTIVE_DB * (not self._transceiver.active)
        return self._tuning("tx", converter, +1, level_dbm, -math.inf), converter

    def _rx(self, radio: int) -> tuple[Tuning, Converter]:
        converter = self._converter(radio, _RX_CONVERTER, 4)
        level_dbm = RX_FULL_SCALE_DBM - self._transceiver.rx_gain_db(self._chain(radio))
        pins = self._words[_RADIOS[radio]][_PINS_WHILE_RECEIVING]
        level_dbm += OTHER_PORT_DB * bits(pins, _TO_TX_PORT_PIN, 1)
        level_dbm += _INACTIVE_DB * (not self._transceiver.active)
        return self._tuning("rx", converter, -1, level_dbm, _LATE_NOISE_DBFS_PER_HZ), converter

    def _converter(self, radio: int, base: int, cic_stages: int) -> Converter:
        words = self._words[_RADIOS[radio]]
        return Converter.of([words[base + k] for k in range(3)], cic_stages, _UNIT_SCALE)

    def _tuning(
        self, direction: str, converter: Converter, sign: int, level_dbm: float, noise: float
    ) -> Tuning:
        transceiver, clock_hz = self._transceiver, self._clock.cycles_per_s
        shift_hz = sign * converter.shift_turns * clock_hz
        carrier_hz = transceiver.oscillator_hz(direction) + shift_hz
        rate_hz, locks = clock_hz / converter.divider, transceiver.locks[direction]
        return Tuning(carrier_hz, rate_hz, level_dbm, shift_hz, locks, noise)
