"""``testbed design array``."""


def array() -> None:
    raise NotImplementedError
