"""An ADALM-Pluto on the simulated medium, as libiio sees one over the network."""

from sim_backend.emulators.pluto.emulator import PlutoEmulator

__all__ = ["PlutoEmulator"]
