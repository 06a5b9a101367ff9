"""A USRP B210 or B200mini, as libuhd sees it over USB, on the simulated medium."""

from sim_backend.emulators.b2xx.bus import Bus, emulated_bus
from sim_backend.emulators.b2xx.emulator import B2xxEmulator

__all__ = ["B2xxEmulator", "Bus", "emulated_bus"]
