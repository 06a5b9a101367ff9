"""Running experiments and link tests on any bench."""
