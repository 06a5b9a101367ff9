"""Servers that speak the radios' wire protocols, attached to the medium. Loopback only."""
