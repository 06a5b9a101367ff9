"""A USRP N210 with an SBX daughterboard, as libuhd sees it over UDP, on the simulated medium."""

from sim_backend.emulators.n210.server import N210Emulator

__all__ = ["N210Emulator"]
