"""How a module says that some settings are read only under a condition."""

from typing import Literal, NamedTuple

from testbed.baselines import BASELINES

Use = Literal["run", "capture", "trials", "reproduce", "compare", "measure"]
"""``measure`` opens a bench and learns nothing, as a calibration does. ``compare`` runs the
experiment's scheme and all the built-in ones."""

BY_GAINS = (
    *("min-variance", "zero-bias", "optimized", "vanilla", "non-coherent", "error-free"),
    *BASELINES,
)
"""These neither aim an array nor schedule by distance. A user's own scheme may do both."""
BY_DISTANCE = ("bb-interior", "bb-alternating")
BACKEND, THE_COMMAND = "bench.backend", ""


class Condition(NamedTuple):
    met: bool
    keys: list[str]
    """The settings, or whole sections, that are read only if it is met."""
    switches: list[str]
    """The settings that decide it."""
    unless: str
    """Follows "has no effect"."""
    only_if_varied: bool = False
    even_the_default: bool = False
    """Another value holds in its place, so a change to the default must not pass in silence."""


def keys_of(section: str, names: str) -> list[str]:
    return [f"{section}.{name}" for name in names.split()]


def needs(met: bool, keys: list[str], switch: str, wanted: str) -> Condition:
    return Condition(met, keys, [switch], f"unless {switch} is {wanted}")
