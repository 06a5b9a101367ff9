"""``testbed reproduce``."""


def reproduce() -> None:
    raise NotImplementedError
