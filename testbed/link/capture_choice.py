"""Which shots ``--capture`` asks for, and how much disk they may take."""

import re
from dataclasses import dataclass
from typing import get_args

from testbed.core.config.bench import Bench
from testbed.core.errors import InputError
from testbed.core.radio import Purpose, Shot

DEFAULT_LIMIT_BYTES = 10**9
_UNITS = {"mb": 10**6, "gb": 10**9}
_ROUNDS = re.compile(r"(\d{1,12})(?:-(\d{1,12}))?")
_SIZE = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([mg]b)")


@dataclass(frozen=True)
class CaptureChoice:
    text: str
    purposes: frozenset[str]
    """Empty for any purpose."""
    rounds: tuple[range, ...]
    """Empty for any round."""
    limit_bytes: int

    def wants(self, shot: Shot) -> bool:
        in_rounds = not self.rounds or any(shot.round in span for span in self.rounds)
        return in_rounds and (not self.purposes or shot.purpose in self.purposes)


def choose_captures(text: str | None, bench: Bench) -> CaptureChoice | None:
    """Parse words such as ``all``, ``data,1-5`` or ``sounding,20GB``."""
    if text is None:
        return None
    purposes, rounds, limit_bytes = set(), [], DEFAULT_LIMIT_BYTES
    for word in (part.strip() for part in text.lower().split(",")):
        if word in get_args(Purpose):
            purposes.add(word)
        elif (ends := _ROUNDS.fullmatch(word)) and int(ends[1]) <= int(ends[2] or ends[1]):
            rounds.append(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
        elif (size := _SIZE.fullmatch(word)) and float(size[1]):
            limit_bytes = round(float(size[1]) * _UNITS[size[2]])
        elif word != "all":
            raise InputError(
                f"--capture: {word!r:.40} chooses no shots; give 'all', or any of these with "
                f"commas between: a purpose ({', '.join(get_args(Purpose))}), rounds (3 or 1-5; "
                "0 is start-up), a limit on the disk used (500MB or 20GB)"
            )
    if not bench.has_radios:
        raise InputError(
            "--capture: this bench is equations and has no samples; use --bench sim, or radios"
        )
    return CaptureChoice(text, frozenset(purposes), tuple(rounds), limit_bytes)
