"""Carrying vectors over radios: ranging, sounding, data shots and their checks."""
