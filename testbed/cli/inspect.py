"""``testbed inspect``."""


def inspect() -> None:
    raise NotImplementedError
