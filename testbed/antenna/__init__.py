"""Movable antennas: the field response, solvers for positions and beam, and channel fitting."""
