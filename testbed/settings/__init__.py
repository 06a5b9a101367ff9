"""From names, files and flags to a checked experiment and bench."""
