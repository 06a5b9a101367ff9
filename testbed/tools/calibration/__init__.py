"""Measurements of a bench's radios, stored results, and the preflight check."""
