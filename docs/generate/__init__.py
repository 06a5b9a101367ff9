"""Writes the parts of the manual that come from the code. Run it with ``make reference``."""
