"""Experiment and bench files: their schemas, reading and writing."""
