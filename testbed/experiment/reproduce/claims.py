"""What a paper says, beside what was measured."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed.records.run_folder import FORMAT_VERSION, write_json


@dataclass(frozen=True)
class Claim:
    claim: str
    """One sentence, with the setting and the rule by which it holds."""
    paper: float | str
    measured: float | str
    holds: bool

    def record(self) -> dict[str, Any]:
        return {
            "claim": self.claim,
            "paper": self.paper,
            "measured": self.measured,
            "holds": bool(self.holds),
            "format_version": FORMAT_VERSION,
        }


def write_claims(out: Path, claims: Iterable[Claim]) -> None:
    write_json(out / "claims.json", [claim.record() for claim in claims])
