"""Protocols, configuration, units and errors: what every other layer may import."""
