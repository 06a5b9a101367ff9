"""One emulated Pluto: its server, its faults, and what it does between a client's requests."""

import hashlib
import threading

from sim_backend.emulators.pluto import names
from sim_backend.emulators.pluto.board import Board
from sim_backend.emulators.pluto.context import ADC, DAC, PHY
from sim_backend.emulators.pluto.iiod import Server
from sim_backend.emulators.pluto.names import Direction
from sim_backend.emulators.pluto.unit import Unit
from sim_backend.emulators.real_time import Emission, FaultKind, RealTimeMedium, require_loopback

_HOUSEKEEPING_S = 0.05
_SERIAL_DIGITS = 34


class PlutoEmulator:
    """Stock firmware, on a free port of a loopback host. The unit is drawn, if none is given."""

    def __init__(
        self, air: RealTimeMedium, station: int, host: str, unit: Unit | None = None
    ) -> None:
        require_loopback(host)
        self._air = air
        self._server = Server(host)
        self._address = f"ip:{host}:{self._server.server_address[1]}"
        self.unit = unit = unit or Unit.drawn(air.seed, station, air.bench.clock)
        digest = hashlib.sha256(f"{air.seed} {self._address}".encode()).hexdigest()
        self.serial = digest[:_SERIAL_DIGITS] if unit.serial is None else unit.serial
        with air.lock:
            self._device = device = Board(air, station, unit, self.serial)
        self._server.start(device, {DAC: device.transmitter, ADC: device.receiver})
        self._closed = threading.Event()
        threading.Thread(target=self._keep_house, daemon=True).start()

    @property
    def address(self) -> str:
        return self._address

    @property
    def writes(self) -> int:
        """How many attributes have been written since it was served."""
        return self._device.writes

    def read(self, file: str, device: str = PHY) -> str:
        """As another program would; ``names`` has the transceiver's files."""
        return self._device.read(device, file)

    def write(self, file: str, value: object, device: str = PHY) -> None:
        """As another program would, at any time. What the kernel refuses is an ``OSError``."""
        self._device.write(device, file, str(value))

    def power_down_lo(self, direction: Direction = "tx") -> None:
        """As programs that only receive leave the transmitter's."""
        self.write(names.POWERDOWN[direction], 1)

    def tune_lo(self, direction: Direction, carrier_hz: float) -> None:
        self.write(names.LO[direction], round(carrier_hz))

    def set_gain(self, direction: Direction, gain_db: float) -> None:
        self.write(names.GAIN[direction], gain_db)

    def inject(self, fault: FaultKind, amount: int = 1) -> None:
        """The first three act on the streams that are open; the others last.

        - ``late``: each stream's next transfer stalls for ``amount`` times what the kernel holds.
        - ``slip``: from now on a signal is ``amount`` samples later, and no status bit says so.
        - ``stale``: the kernel's last receive buffers are delivered ``amount`` more times.
        - ``unlock``: the radio runs from its own crystal, with its factory calibration.
        - ``reject-frequency``: every tuning is refused.
        - ``vanish``: the radio loses power, and open connections get no more answers.
        """
        device = self._device
        if fault == "vanish":
            self._server.fall_silent()
        with self._air.lock:
            match fault:
                case "late":
                    device.transmitter.stall(amount)
                    device.receiver.stall(amount)
                case "slip":
                    device.transmitter.slip(amount)
                    device.receiver.slip(amount)
                case "stale":
                    device.receiver.repeat_old_buffers(amount)
                case "unlock":
                    device.use_own_crystal()
                case "reject-frequency":
                    device.transceiver.rejects_frequency = True
                case "vanish":
                    device.power_off()

    def emission(self) -> Emission:
        with self._air.lock:
            return self._device.emission()

    def close(self) -> None:
        self._closed.set()
        self._server.close()
        with self._air.lock:
            self._device.power_off()

    def _keep_house(self) -> None:
        while not self._closed.wait(_HOUSEKEEPING_S):
            with self._air.lock:
                self._device.transmitter.advance()
                self._device.receiver.catch_up()
            self._air.forget()
