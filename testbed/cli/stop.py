"""``testbed stop``."""


def stop() -> None:
    raise NotImplementedError
