"""An ADALM-Pluto on the simulated medium, as libiio sees one over the network."""

from sim_backend.emulators.pluto.emulator import PlutoEmulator
from sim_backend.emulators.pluto.unit import Unit

__all__ = ["PlutoEmulator", "Unit"]
