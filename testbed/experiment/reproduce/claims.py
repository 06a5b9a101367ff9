"""What a paper says, beside what was measured."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from testbed.records.run_folder import FORMAT_VERSION, write_json

VERDICTS = {True: "holds", False: "fails", None: "not measured"}


@dataclass(frozen=True)
class Claim:
    claim: str
    """One sentence, with the setting and the rule by which it holds."""
    paper: float | str
    measured: float | str
    holds: bool | None
    """None if it could not be measured; ``measured`` then says why."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """More fields for the record."""

    @property
    def verdict(self) -> str:
        return VERDICTS[self.holds]

    def record(self) -> dict[str, Any]:
        return {
            "claim": self.claim,
            "paper": self.paper,
            "measured": self.measured,
            "holds": None if self.holds is None else bool(self.holds),
            "verdict": self.verdict,
            **self.details,
            "format_version": FORMAT_VERSION,
        }


def counts(claims: Sequence[Claim]) -> dict[str, int]:
    return {one: sum(claim.verdict == one for claim in claims) for one in VERDICTS.values()}


def write_claims(out: Path, claims: Iterable[Claim]) -> None:
    write_json(out / "claims.json", [claim.record() for claim in claims])
