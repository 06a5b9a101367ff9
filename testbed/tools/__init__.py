"""Measuring and designing, without learning: calibration, the doctor, recordings."""
