"""Codings turn vectors into symbols and read their sum. They are the same on every bench."""
