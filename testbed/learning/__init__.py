"""Data sets, partitions and tasks. Only ``task`` imports torch."""
