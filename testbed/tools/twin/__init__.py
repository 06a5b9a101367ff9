"""``testbed twin``: a simulated bench from a calibration's report, and from nothing else."""
