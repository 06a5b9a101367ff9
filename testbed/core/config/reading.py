"""Reading TOML into a schema, with errors that name the file, the field and the remedy."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from testbed.core.config.fields import Conflict, Section
from testbed.core.config.parsing import look_alike, parse_document, parse_value
from testbed.core.config.urls import without_logins
from testbed.core.errors import InfeasibleSettings, InputError, suggest

MAX_FILE_BYTES = 1_000_000
_MAX_PROBLEMS_SHOWN = 5
_MAX_TYPED = 120
_EXPECTED = {
    "model_type": "must be a table of settings",
    "tuple_type": "must be a list in square brackets",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "bool_type": "must be true or false",
    "string_type": "must be text in quotes",
}

Table = dict[str, Any]
S = TypeVar("S", bound=Section)


def read_toml(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than {MAX_FILE_BYTES:,} bytes; is it the right file?")
        table = parse_document(TextIOWrapper(BytesIO(content), "utf-8-sig").read(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a TOML file") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    if not table:
        raise InputError(
            f"{path}: it is empty, or has only comments; save or copy it again, "
            "or write a new one with `testbed init`"
        )
    return table


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Table:
    """``base`` with ``changes`` laid over it, table by table."""
    result = dict(base)
    for key, value in changes.items():
        below = result.get(key)
        both_tables = isinstance(value, dict) and isinstance(below, dict)
        result[key] = merged(result[key], value) if both_tables else value
    return result


def flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its dotted key. The tables of a list are numbered."""
    for key, value in table.items():
        if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def parse_assignment(text: str) -> Table:
    """``a.b=1`` as ``{"a": {"b": 1}}``. A value that is not TOML is taken as text."""
    key, equals, raw = (part.strip() for part in text.partition("="))
    origin = as_typed("--set", text)
    if not key or not equals:
        raise InputError(f"{origin}: write it as KEY=VALUE, such as learning.step_size=0.1")
    return nested(key, parse_value(raw, origin))


def as_typed(option: str, text: str) -> str:
    """An option for a message: without any login, and cut short."""
    text = without_logins(text)
    return f"{option} {text if len(text) <= _MAX_TYPED else text[:_MAX_TYPED] + '...'}"


def nested(key: str, value: Any) -> Table:
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def validate(schema: type[S], table: Table, origin: Callable[[Sequence[Any]], str]) -> S:
    """Check a table; ``origin`` says where the value at a location came from."""
    try:
        return schema.model_validate(table)
    except ValidationError as error:
        problems = error.errors()[:_MAX_PROBLEMS_SHOWN]
        lines = [f"{origin(problem['loc'])}: {_explain(schema, problem)}" for problem in problems]
        causes = (problem.get("ctx", {}).get("error") for problem in error.errors())
        conflicts = all(isinstance(cause, Conflict) for cause in causes)
        raise (InfeasibleSettings if conflicts else InputError)("\n".join(lines)) from error


def section_of(annotation: Any) -> type[Section] | None:
    """The section that a field holds, alone, optionally or in a list."""
    for candidate in (annotation, *get_args(annotation)):
        if isinstance(candidate, type) and issubclass(candidate, Section):
            return candidate
    return None


def _explain(schema: type[Section], problem: ErrorDetails) -> str:
    location, kind = problem["loc"], problem["type"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)[1:]
    if kind == "extra_forbidden":
        return f"{key:.200} is not a setting; {_nearest_key(schema, location)}"
    if kind == "missing":
        return f"{key} is missing; add it"
    if kind == "value_error":
        reason = problem["ctx"]["error"]
        return f"{key}: {reason}" if key else str(reason)
    if kind == "too_long":
        return f"{key} has too many entries; give at most {problem['ctx']['max_length']:,}"
    if kind == "too_short":
        return f"{key} has too few valid entries; give at least {problem['ctx']['min_length']}"
    if kind == "string_type" and callable(problem["input"]):
        return f"{key}: other processes must load it, so name it as 'path/file.py:name'"
    expected = _EXPECTED.get(kind, re.sub("^(Input|String) should", "must", problem["msg"]))
    given = problem["input"]
    said = f"{key} {expected}, not {given!r:.60}"
    if isinstance(given, str) and (odd := look_alike(given)):
        return f"{said}: {odd}"
    if isinstance(given, str) and kind in ("int_type", "float_type", "bool_type"):
        return f"{said}; write it without quotes or a unit, in lower case"
    return said


def _nearest_key(schema: type[Section], location: Sequence[Any]) -> str:
    *parents, word = location
    elsewhere = [key for key in _dotted_keys(schema) if key.endswith(f".{word}")]
    if elsewhere:
        return f"did you mean '{elsewhere[0]}'?"
    for part in parents:
        if isinstance(part, str):
            schema = section_of(schema.model_fields[part].annotation) or schema
    return suggest(str(word), schema.model_fields)


def _dotted_keys(schema: type[Section]) -> list[str]:
    keys = []
    for name, field in schema.model_fields.items():
        inner = section_of(field.annotation)
        keys += [f"{name}.{key}" for key in _dotted_keys(inner)] if inner else [name]
    return keys
