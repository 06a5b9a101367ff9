"""The round loop, and the runs, trials, sweeps and reproductions that are built on it."""
