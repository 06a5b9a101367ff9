"""A GRBL controller and its rail, behind a pseudo-terminal."""

from sim_backend.emulators.grbl.terminal import GrblEmulator

__all__ = ["GrblEmulator"]
