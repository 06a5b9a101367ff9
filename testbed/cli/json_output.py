"""With ``--json``, stdout is one object, whatever a user's loader, model or scheme prints."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any, TextIO

_results: ContextVar[TextIO | None] = ContextVar("results", default=None)


def wants_json(arguments: Sequence[str]) -> bool:
    return "--json" in arguments and "--help" not in arguments


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result), file=_results.get(), flush=True)


@contextmanager
def only_json() -> Iterator[None]:
    """Within it, any other ``print`` goes to stderr."""
    token = _results.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _results.reset(token)
