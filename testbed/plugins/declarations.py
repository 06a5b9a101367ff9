"""What a scheme's class declares, read before any is made. The defaults are here alone."""

from dataclasses import dataclass

from testbed import plugins
from testbed.core.scheme import Transport


@dataclass(frozen=True)
class Declared:
    transport: Transport | None
    """None for a function, whose scheme has to be made to tell."""
    steers: bool
    """An array is aimed anew in every round, and devices count by their samples."""


def declared_by(scheme: str) -> Declared:
    factory = plugins.load("schemes", scheme)
    transport = getattr(factory, "transport", None)
    steers = bool(getattr(factory, "steers", False))
    return Declared(None if isinstance(transport, property) else transport, steers)
