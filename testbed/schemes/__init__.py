"""Schemes plan a round from channel knowledge. Pure arithmetic, the same on every bench."""
