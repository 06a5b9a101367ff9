"""``testbed doctor --bundle``: one file with which a fault can be reported and replayed."""
