"""One emulated Pluto: its server, its faults, and what it does between a client's requests."""

import threading

from sim_backend.emulators.pluto.context import ADC, DAC
from sim_backend.emulators.pluto.iiod import Server
from sim_backend.emulators.pluto.transceiver import Transceiver
from sim_backend.emulators.real_time import Emission, FaultKind, RealTimeMedium, require_loopback

_HOUSEKEEPING_S = 0.05


class PlutoEmulator:
    """A Rev C with stock firmware, on a free port of a loopback host."""

    def __init__(self, air: RealTimeMedium, station: int, host: str) -> None:
        require_loopback(host)
        self._air = air
        with air.lock:
            self._device = device = Transceiver(air, station)
        self._server = Server(host, device, {DAC: device.transmitter, ADC: device.receiver})
        self._address = f"ip:{host}:{self._server.server_address[1]}"
        self._closed = threading.Event()
        threading.Thread(target=self._keep_house, daemon=True).start()

    @property
    def address(self) -> str:
        return self._address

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
                    device.rejects_frequency = True
                case "vanish":
                    device.power_off()

    def emission(self) -> Emission:
        with self._air.lock:
            quiet, bursts = self._device.transmitter.emission()
            return Emission(quiet, self._device.attenuated, bursts)

    def close(self) -> None:
        self._closed.set()
        self._server.close()
        with self._air.lock:
            self._device.power_off()

    def _keep_house(self) -> None:
        while not self._closed.wait(_HOUSEKEEPING_S):
            with self._air.lock:
                self._device.transmitter.advance()
                self._device.receiver.advance()
            self._air.forget()
