"""The emulator's sockets and thread, and the wiring between the radio's parts."""

import contextlib
import select
import socket
import struct
import threading
from functools import partial

from sim_backend.emulators.n210.clock import Clock
from sim_backend.emulators.n210.firmware import Firmware
from sim_backend.emulators.n210.receiver import Receiver
from sim_backend.emulators.n210.registers import (
    TIME_AT_ONCE,
    TIME_HIGH,
    TIME_LOW,
    TX_CLEAR,
    TX_DSP,
    Registers,
    bits,
)
from sim_backend.emulators.n210.transmitter import Transmitter
from sim_backend.emulators.real_time import Emission, FaultKind, RealTimeMedium, require_loopback
from testbed.core.errors import BenchError

_FIRMWARE_PORT, _TX_PORT, _REGISTER_PORT = 49152, 49157, 49159
_RX_PORTS = (49156, 49158)
_QUEUE_BYTES = 2**20
_PACKETS_AT_ONCE = 1024
_BUSY_POLL_S, _IDLE_POLL_S = 0.005, 0.1
_REGISTER_ANSWER = struct.Struct(">IIII")
_REGISTER_HEADER = 0x5000_0000 | _REGISTER_ANSWER.size // 4
_FPGA_VERSION = 11 << 16 | 1
_REFERENCE_LOCKED = 1 << 11
_SYNTHESIZERS_LOCKED = 1 << 16 | 1


class N210Emulator:
    """Serves on the N210's fixed UDP ports, so each emulator needs a 127.x address of its own."""

    def __init__(self, air: RealTimeMedium, station: int, host: str) -> None:
        require_loopback(host)
        self._air, self._host = air, host
        self._station = air.medium.stations[station]
        self._sockets = _bind(host)
        self._peers: dict[int, tuple[str, int]] = {}
        self._powered = True
        self._synthesizers_lock = True
        self._registers = Registers()
        self._clock = Clock(air, station)
        self._offset = self._clock.offset
        self._firmware = Firmware(host, self._clock, self._read_back)
        parts = (air, station, self._clock, self._registers)
        self._transmitter = Transmitter(*parts, partial(self._send, _TX_PORT))
        self._receivers = [
            Receiver(*parts, channel, partial(self._send, port))
            for channel, port in enumerate(_RX_PORTS)
        ]
        # The kernel's buffer stands in for the radio's, and counts each packet at about twice its
        # size. UHD's flow control must not send more than fits.
        granted = self._sockets[_TX_PORT].getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        self._window_bytes = min(_QUEUE_BYTES, granted // 3)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name=f"n210 {host}", daemon=True)
        self._thread.start()

    @property
    def address(self) -> str:
        return (
            f"type=usrp2,addr={self._host},recv_buff_size=2e6,send_buff_size={self._window_bytes}"
        )

    def inject(self, fault: FaultKind, amount: int = 1) -> None:
        """Strike the radio.

        - ``late``: the next ``amount`` bursts reach it too late.
        - ``slip``: its counter loses ``amount`` samples, until the host next sets the time.
        - ``stale``: old packets precede each of the next ``amount`` captures.
        - ``unlock``: the 10 MHz cable is pulled; an ``amount`` of 0 puts it back.
        - ``reject-frequency``: the synthesizers do not lock; an ``amount`` of 0 mends them.
        - ``vanish``: it loses power, for good.
        """
        with self._air.lock:
            match fault:
                case "late":
                    self._transmitter.bursts_to_delay = amount
                case "slip":
                    self._clock.offset -= amount * self._registers.dsp(TX_DSP).divider
                case "stale":
                    for receiver in self._receivers:
                        receiver.stale_captures = amount
                case "unlock":
                    self._clock.reference_present = not amount and self._air.bench.clock == "shared"
                case "reject-frequency":
                    self._synthesizers_lock = not amount
                case "vanish":
                    self._powered = False
                    self._transmitter.clear()

    def starve_bursts(self, count: int = 1) -> None:
        """The next bursts underflow half way."""
        self._transmitter.bursts_to_starve = count

    def lose_packets(self, count: int = 1) -> None:
        """Packets from within the next capture never reach the host."""
        self._receivers[0].packets_to_lose = count

    def unplug_pps(self) -> None:
        self._clock.pps_present = False

    def emission(self) -> Emission:
        with self._air.lock:
            return Emission(
                quiet=self._transmitter.quiet,
                attenuated=not self._powered or self._registers.tx_gain_db == 0,
                bursts=self._transmitter.radiated,
            )

    def close(self) -> None:
        self.inject("vanish")
        self._closing.set()
        self._thread.join()
        for udp in self._sockets.values():
            udp.close()

    def _serve(self) -> None:
        ports = {udp: port for port, udp in self._sockets.items()}
        while not self._closing.is_set():
            busy = self._transmitter.busy or any(receiver.busy for receiver in self._receivers)
            ready, _, _ = select.select(list(ports), [], [], _BUSY_POLL_S if busy else _IDLE_POLL_S)
            with self._air.lock:
                self._clock.advance()
                for udp in ready:
                    self._drain(ports[udp])
                if self._powered:
                    self._advance()

    def _drain(self, port: int) -> None:
        with contextlib.suppress(BlockingIOError):
            for _ in range(_PACKETS_AT_ONCE):
                packet, self._peers[port] = self._sockets[port].recvfrom(9000)
                if self._powered:
                    with contextlib.suppress(struct.error, IndexError, ValueError):
                        self._handle(port, packet)

    def _handle(self, port: int, packet: bytes) -> None:
        if port == _FIRMWARE_PORT:
            self._send(port, self._firmware.answer(packet))
        elif packet[4:8] == bytes(4):
            return  # A packet without a header only says where to send this port's stream.
        elif port == _TX_PORT:
            self._transmitter.accept(packet)
        elif port == _REGISTER_PORT:
            command, word = struct.unpack(">II", packet[-8:])
            if bits(command, 8, 1):
                self._write(bits(command, 0, 8), word)
            else:
                word = self._read_back(bits(command, 0, 8))
            self._send(port, _REGISTER_ANSWER.pack(_REGISTER_HEADER, 0, command, word))

    def _write(self, address: int, word: int) -> None:
        self._registers[address] = word
        if address == TIME_HIGH:
            at_once = self._registers[TIME_AT_ONCE]
            self._clock.set(word << 32 | self._registers[TIME_LOW], at_pps=not at_once)
            if at_once:
                for receiver in self._receivers:
                    receiver.time_jumped()
        elif address == TX_CLEAR:
            self._transmitter.clear()
        for receiver in self._receivers:
            receiver.written(address)

    def _read_back(self, address: int) -> int:
        now, at_pps = self._clock.now(), self._clock.at_last_pps
        words = {
            9: self._synthesizers_lock * _SYNTHESIZERS_LOCKED,
            10: now >> 32,
            11: now,
            12: _FPGA_VERSION,
            13: self._clock.locked * _REFERENCE_LOCKED,
            14: at_pps >> 32,
            15: at_pps,
        }
        return bits(words.get(address, 0), 0, 32)

    def _advance(self) -> None:
        tuning = self._registers.tx_tuning()
        if tuning != self._station.tx.tuning or self._offset != self._clock.offset:
            self._transmitter.take_back()
        self._offset = self._clock.offset
        self._station.tx.tune(tuning)
        self._station.rx.tune(self._registers.rx_tuning())
        self._transmitter.advance()
        for receiver in self._receivers:
            receiver.advance()

    def _send(self, port: int, packet: bytes) -> None:
        if port in self._peers:
            with contextlib.suppress(OSError):
                self._sockets[port].sendto(packet, self._peers[port])


def _bind(host: str) -> dict[int, socket.socket]:
    sockets = {}
    with contextlib.ExitStack() as opened:
        for port in (_TX_PORT, _REGISTER_PORT, _FIRMWARE_PORT, *_RX_PORTS):
            udp = opened.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * _QUEUE_BYTES)
            udp.setblocking(False)
            try:
                udp.bind((host, port))
            except OSError as error:
                raise BenchError(
                    f"cannot emulate an N210 on {host}, UDP port {port}: {error.strerror}; "
                    "stop the emulator that is there, or choose another 127.x address"
                ) from error
            sockets[port] = udp
        opened.pop_all()
    return sockets
