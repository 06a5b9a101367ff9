"""From typed text to values, within a limit on depth, and with a remedy for the usual slips."""

import re
import tomllib
import unicodedata
from typing import Any

from testbed.core.config.urls import without_logins
from testbed.core.errors import InputError

MAX_DEPTH = 32
"""Of tables and lists within each other, the document included."""

_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
# tomllib takes time and memory with the square of a key's parts, so it must not see such a key.
_LONG_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MAX_DEPTH}}}", re.MULTILINE)
_PLACE = re.compile(r"(.*?)(?: \(at (?:line (\d+), column (\d+)|end of document)\))?", re.DOTALL)
_SHOWN = 100
_PUNCTUATION = "check the quotes, brackets and commas here and on the line before"

_TYPED_FOR = {
    "a plain space": "\u00a0\u2002\u2003\u2007\u2009\u202f\u3000",
    'a straight quote (")': "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb\u00b4",
    "a plain minus (-)": "\u2010\u2011\u2012\u2013\u2014\u2212",
}
_SLIPS = {
    r"^\s*```": "remove the lines of backticks, which come from Markdown",
    r'=.*"[^"]*\\': "in double quotes a backslash starts an escape; use single quotes, or /",
    r"=\s*(?i:true|false|yes|no|on|off)\s*(#|$)": "write true or false, in lower case",
    r"=\s*((?i:none|null)\s*)?(#|$)": "give a value, or remove the line to have the default",
    r"^\s*(;|//|%)": "start a comment with #",
    r"^\s*[\w.-]+\s*:": "write it as key = value",
    r"=\s*[-+]?[\d.,][\w\s.,*^/%+-]*(#|$)": (
        "write a number as 0.5, 2400 or 2.4e9, without a unit or commas, a list as [1, 2], "
        "and text in quotes"
    ),
    r"""=[\s\[]*[A-Za-z/~.]""": 'put text in quotes, as in scheme = "vanilla"',
}


def parse_document(text: str, origin: str) -> dict[str, Any]:
    try:
        return _loads(text, origin)
    except ValueError as error:
        raise InputError(f"{origin}: not valid TOML{_diagnosis(text, error)}") from error


def parse_value(text: str, origin: str) -> Any:
    """From a command line, where text needs no quotes: what is not TOML stays as it is."""
    try:
        table = _loads(f"value = {text}", origin)
    except ValueError:
        return text
    return table["value"] if len(table) == 1 else text


def parse_values(text: str, origin: str) -> list[Any]:
    """``A,B,...`` from a command line. The commas within a TOML list or table do not part it."""
    values = parse_value(f"[{text}]", origin)
    if isinstance(values, list):
        return values
    return [parse_value(part.strip(), origin) for part in text.split(",")]


def require_shallow(value: Any, origin: str, room: int = MAX_DEPTH) -> None:
    if isinstance(value, dict | list | tuple):
        if not room:
            raise too_deep(origin)
        for inner in value.values() if isinstance(value, dict) else value:
            require_shallow(inner, origin, room - 1)


def too_deep(origin: str) -> InputError:
    return InputError(
        f"{origin}: tables, lists or dotted keys are nested over {MAX_DEPTH} deep; flatten them"
    )


def look_alike(text: str) -> str | None:
    """Name a character that a word processor or a PDF puts in place of the one that was meant."""
    for character in text:
        meant = next((name for name, alike in _TYPED_FOR.items() if character in alike), None)
        if meant or not (character.isprintable() or character in "\t\n"):
            name = unicodedata.name(character, "control character").lower()
            remedy = f"type {meant} in its place" if meant else "delete it"
            return f"it has a {name} (U+{ord(character):04X}); {remedy}"
    return None


def _loads(text: str, origin: str) -> dict[str, Any]:
    if key := _LONG_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise too_deep(f"{origin}, line {line}" if "\n" in text else origin)
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep(origin) from None
    require_shallow(table, origin)
    return table


def _diagnosis(text: str, error: ValueError) -> str:
    if not isinstance(error, tomllib.TOMLDecodeError):
        return ": a number has thousands of digits; shorten it"
    place = _PLACE.fullmatch(str(error))
    assert place
    lines = text.split("\n")
    number = int(place[2] or text.rstrip().count("\n") + 1)
    line, problem = lines[number - 1], place[1]
    column = int(place[3] or len(line))
    start = max(column - _SHOWN // 2, 0) if len(line) > _SHOWN else 0
    if problem.startswith(("Cannot", "Duplicate")):
        remedy = "this key or table is given twice; keep one, and move its settings together"
    elif problem.startswith("Unclosed") and not look_alike(line):
        remedy = _PUNCTUATION
    else:
        slips = (said for slip, said in _SLIPS.items() if re.search(slip, line[start:][:_SHOWN]))
        remedy = look_alike(line[column - 1 :].partition("#")[0]) or next(slips, _PUNCTUATION)
    shown = without_logins(line)[start:][:_SHOWN].strip(" \t")
    shown = "".join(c if c.isprintable() else f"<U+{ord(c):04X}>" for c in shown.expandtabs(1))
    return f" at line {number}, column {column} ({problem:.100}):\n    {shown}\n{remedy}"
