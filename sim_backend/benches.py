"""The built-in simulated benches, as the tables that a bench file would hold."""

IDEAL = {"name": "ideal", "backend": "ideal"}
SIM = {"name": "sim", "backend": "sim"}
