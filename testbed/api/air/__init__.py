"""One's own vectors over a bench, for a training loop that is not the testbed's."""

from testbed.api.air.handle import Air
from testbed.api.air.opening import open_air

__all__ = ["Air", "open_air"]
