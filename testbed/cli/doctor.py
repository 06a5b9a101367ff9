"""``testbed doctor``."""


def doctor() -> None:
    raise NotImplementedError
