"""``testbed keys``."""


def keys() -> None:
    raise NotImplementedError
