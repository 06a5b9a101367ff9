"""The emulator's sockets and thread, and the wiring between the radio's parts."""

import contextlib
import select
import socket
import struct
import threading
from functools import partial

from sim_backend.burst_edges import N210_FILTER_SAMPLES
from sim_backend.emulators.n210 import packets
from sim_backend.emulators.n210.firmware import Firmware
from sim_backend.emulators.n210.registers import (
    CYCLES_PER_S,
    RX_CONTROL,
    TIME_AT_ONCE,
    TIME_HIGH,
    TIME_LOW,
    TX_CLEAR,
    TX_POLICY,
    Registers,
)
from sim_backend.emulators.real_time import RealTimeMedium, require_loopback
from sim_backend.emulators.usrp.clock import Clock
from sim_backend.emulators.usrp.converter import bits
from sim_backend.emulators.usrp.radio import UsrpEmulator
from sim_backend.identity import serial_number
from testbed.core.errors import BenchError

_FIRMWARE_PORT, _TX_PORT, _REGISTER_PORT = 49152, 49157, 49159
_RX_PORTS = (49156, 49158)
_QUEUE_BYTES = 2**20
_PACKETS_AT_ONCE = 1024
# UHD asks for credit at intervals that suit the radio's 1 MB queue, whatever its own window is.
_PACKETS_PER_CREDIT = 16
_COMMAND, _START_HIGH, _START_LOW, _RESET = 0, 1, 2, 8
_BUSY_POLL_S, _IDLE_POLL_S = 0.005, 0.1
_REGISTER_ANSWER = struct.Struct(">IIII")
_REGISTER_HEADER = 0x5000_0000 | _REGISTER_ANSWER.size // 4
_FPGA_VERSION = 11 << 16 | 1
_REFERENCE_LOCKED = 1 << 11
_SYNTHESIZERS_LOCKED = 1 << 16 | 1


class N210Emulator(UsrpEmulator):
    """Serves on the N210's fixed UDP ports, so each emulator needs a 127.x address of its own."""

    def __init__(self, air: RealTimeMedium, station: int, host: str) -> None:
        require_loopback(host)
        self._host = host
        self._sockets = _bind(host)
        self._peers: dict[int, tuple[str, int]] = {}
        self._registers = Registers()
        self._sequence = 0
        self._framers = [
            packets.VitaFramer(self._registers, base, partial(self._send, port))
            for base, port in zip(RX_CONTROL, _RX_PORTS, strict=True)
        ]
        clock = Clock(air, station, CYCLES_PER_S)
        super().__init__(air, station, clock, N210_FILTER_SAMPLES, self._report, self._framers)
        self._rx_dc = self._station.rx.dc
        self._firmware = Firmware(host, serial_number(air.seed, station), clock, self._read_back)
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

    def close(self) -> None:
        self.inject("vanish")
        self._closing.set()
        self._thread.join()
        for udp in self._sockets.values():
            udp.close()

    def _serve(self) -> None:
        ports = {udp: port for port, udp in self._sockets.items()}
        while not self._closing.is_set():
            wait_s = _BUSY_POLL_S if self._busy else _IDLE_POLL_S
            ready, _, _ = select.select(list(ports), [], [], wait_s)
            with self._air.lock:
                self._clock.advance()
                for udp in ready:
                    self._drain(ports[udp])
                if self._powered:
                    self._attenuated = self._registers.tx_gain_db == 0
                    self._station.rx.dc = 0 if self._registers.cancels_rx_dc else self._rx_dc
                    self._advance(self._registers.tx(), [self._registers.rx(k) for k in (0, 1)])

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
            self._accept(packet)
        elif port == _REGISTER_PORT:
            command, word = struct.unpack(">II", packet[-8:])
            if bits(command, 8, 1):
                self._write(bits(command, 0, 8), word)
            else:
                word = self._read_back(bits(command, 0, 8))
            self._send(port, _REGISTER_ANSWER.pack(_REGISTER_HEADER, 0, command, word))

    def _accept(self, packet: bytes) -> None:
        sequence, start, rails, last = packets.read_samples(packet)
        self._transmitter.accept(start, rails, last, in_sequence=sequence == self._sequence)
        self._sequence = (sequence + 1) % 2**32
        if sequence % _PACKETS_PER_CREDIT == 0:
            self._report(packets.FLOW_CONTROL, self._clock.now(), sequence)

    def _report(self, code: int, cycle: int, sequence: int = 0) -> None:
        self._send(_TX_PORT, packets.event(cycle, code, sequence))

    def _write(self, address: int, word: int) -> None:
        registers = self._registers
        registers[address] = word
        if address == TIME_HIGH:
            self._set_time(word << 32 | registers[TIME_LOW], at_pps=not registers[TIME_AT_ONCE])
        elif address == TX_CLEAR:
            self._transmitter.clear()
            self._sequence = 0
        elif address == TX_POLICY:
            self._transmitter.policy = word
        for base, receiver, framer in zip(RX_CONTROL, self._receivers, self._framers, strict=True):
            if address == base + _RESET:
                receiver.clear()
                framer.sequence = 0
            elif address == base + _START_LOW:
                start = registers[base + _START_HIGH] << 32 | word
                receiver.command(registers[base + _COMMAND], start)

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
