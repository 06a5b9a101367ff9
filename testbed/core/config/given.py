"""Which of an experiment's or a bench's settings the user gave, and where."""

from dataclasses import dataclass, field
from typing import NamedTuple

RECORDED, IN_A_FILE = -1, 0


class Origin(NamedTuple):
    where: str
    rank: int
    """``RECORDED`` in a run's folder, ``IN_A_FILE``, or higher for each later set of changes."""


@dataclass(frozen=True)
class Given:
    """It is no setting, so it makes no two documents differ."""

    source: str = field(default="", compare=False)
    """The built-in's name or the file's path; empty for a document that was not loaded."""
    origins: dict[str, Origin] = field(default_factory=dict, compare=False)
    """By dotted key. What comes from a default or from a built-in is not among them."""
    first_source: str | None = field(default=None, compare=False)
    """Of a resumed run: the source from which it was started."""
    built_in: str | None = field(default=None, compare=False)
    """The one that it is, or that its file names as its base."""

    @property
    def sources(self) -> list[str]:
        return [self.source] if self.first_source is None else [self.source, self.first_source]
