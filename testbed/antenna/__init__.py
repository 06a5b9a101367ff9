"""The server's antennas: the field response, solvers for positions and beam, and fitting."""
