"""Errors that a user sees as a short message and an exit status, never as a traceback."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any


def abridged(items: Sequence[str], most: int) -> str:
    """The first few, and how many more there are."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for an unknown name."""
    choices = list(choices)
    close = get_close_matches(word.lower(), choices, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(choices)}"


def printable(text: str) -> str:
    """A peer's words, unable to steer a terminal."""
    return "\n".join(map(one_line, text.split("\n")))


def one_line(text: str) -> str:
    """A name, unable to steer a terminal or to pass for a line of ours."""
    return "".join(c if c.isprintable() else "?" for c in text)


class UserFacingError(Exception):
    exit_status = 1


class InputError(UserFacingError):
    """A file, flag or setting is wrong. The message names it and says what to change."""

    exit_status = 2


class BenchError(UserFacingError):
    """The bench or the run failed, or refused what was asked of it."""


class Infeasible(UserFacingError):
    """Nothing is broken, but these settings cannot be carried out together. A sweep skips them."""


class InfeasibleSettings(Infeasible, InputError):
    """Each may be right by itself, such as the number of antennas and the length of their rail."""


class InfeasibleLink(Infeasible, BenchError):
    """The bench works, and has found that it cannot carry this experiment."""


class NodesLost(BenchError):
    """These nodes failed or went silent, and can transmit no more. The others have answered."""

    def __init__(self, message: str, names: Sequence[str], replies: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.names = list(names)
        self.replies = dict(replies)
