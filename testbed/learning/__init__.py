"""Data sets, partitions and tasks. Data sets and partitions need no torch."""
