"""Keeping keys, passwords and tokens out of a file that is made to be sent away."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from testbed.core.config.bench import Bench
from testbed.drivers.pluto_options import PlutoOptions
from testbed.drivers.usrp_options import UsrpOptions
from testbed.net.keys import PUBLIC, SECRET

REMOVED = "REMOVED"

_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|cookie|private|psk|key(?!board)"
    r"|(?<![a-z])(pass|pw|pin|auth|authorization)(?![a-z])",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"(?<![^\s/=,'\"(])[^\s/=,'\"(:@]{1,200}:(?!//)([^\s/@]{1,200})@")
_URL_USER = re.compile(r"(?<=://)([^\s/@]{1,400})@")
_ASSIGNED = re.compile(
    r"(?:password|passwd|passphrase|secret|token|api[-_]?key|access[-_]?key|\bkey)['\"]?"
    r"\s?[=:]\s?['\"]?([^\s'\",;&]+)|bearer\s+([\w.~+/=-]{8,})",
    re.IGNORECASE,
)
_QUOTED_KEY = re.compile(r'"([^"\s]{40})"')
_OURS = {*PlutoOptions.model_fields, *UsrpOptions.model_fields}
_OUR_DRIVERS = ("pluto", "usrp", "grbl", "sim")
_PLAIN_PLACE = re.compile(r"[0-9.]+(:[0-9]+)?|/dev/[\w/.-]+")
_KEY_FILE_BYTES = 10_000
_SHORTEST = 4
_SHORTEST_UNNAMED = 8
_LONGEST_WORD = 11


class Secrets:
    """What the bench, its keys and the environment hold, to be removed wherever it turns up."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench.model_dump(mode="json", exclude_none=True)
        found = {*_keys(bench.control.keys), *_of_the_environment()}
        for table in self._tables():
            for name, value in _leaves(table.get("options", {})):
                if _is_foreign(table) or name not in _OURS:
                    found.update(_if_secret(name, value))
            for text in filter(None, (table.get("address"), table.get("port"))):
                found.update(_within(text))
                if _is_foreign(table) and not _PLAIN_PLACE.fullmatch(text):
                    found.add(text)
        # A log may hold a value as Python prints it.
        found |= {repr(text)[1:-1] for text in found}
        self._known = sorted((one for one in found if len(one) >= _SHORTEST), key=len, reverse=True)

    def bench(self) -> dict[str, Any]:
        """Any text that a user's own driver is given may be a secret, so none stays."""
        for table in self._tables():
            table["options"] = {
                name: value
                if name in _OURS and not _is_foreign(table)
                else _without_text(name, value)
                for name, value in table.get("options", {}).items()
            }
        if "keys" in self._bench["control"]:
            self._bench["control"]["keys"] = REMOVED
        return self.removed_from(self._bench)

    def read_back(self, values: Mapping[str, str]) -> dict[str, str]:
        return {name: REMOVED if _SECRET_NAME.search(name) else one for name, one in values.items()}

    def removed_from(self, value: Any) -> Any:
        """Text, or lists and tables of it. Before it is encoded, as that may escape a secret."""
        match value:
            case str():
                for secret in self._known:
                    value = value.replace(secret, REMOVED)
                for pattern in (_URL_USER, _LOGIN, _ASSIGNED):
                    value = pattern.sub(_blanked, value)
            case dict():
                return {self.removed_from(k): self.removed_from(one) for k, one in value.items()}
            case list() | tuple():
                return list(map(self.removed_from, value))
        return value

    def _tables(self) -> list[dict[str, Any]]:
        bench = self._bench
        radios = [bench["server"], *bench["radios"]] if "server" in bench else bench["radios"]
        return [*radios, bench["stage"], bench["emulation"]]


def _is_foreign(table: Mapping[str, Any]) -> bool:
    return table.get("driver", "sim") not in _OUR_DRIVERS


def _blanked(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + REMOVED + match.string[end : match.end()]


def _keys(folder: str | None) -> Iterator[str]:
    for ending in (PUBLIC, SECRET) if folder else ():
        for path in Path(folder or "").glob(f"*{ending}"):
            with suppress(OSError):
                if path.is_file() and path.stat().st_size <= _KEY_FILE_BYTES:
                    yield from _QUOTED_KEY.findall(path.read_text(errors="replace"))


def _of_the_environment() -> Iterator[str]:
    """None of it goes into a bundle, but a library may print some."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_UNNAMED:
            yield value


def _within(text: str) -> Iterator[str]:
    for pattern in (_URL_USER, _LOGIN, _ASSIGNED):
        yield from (match[match.lastindex or 0] for match in pattern.finditer(text))


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    match value:
        case dict():
            for key, inner in value.items():
                yield from _leaves(inner, f"{name}.{key}" if name else key)
        case list():
            for inner in value:
                yield from _leaves(inner, name)
        case _:
            yield name, value


def _if_secret(name: str, value: Any) -> Iterator[str]:
    """A short plain word, such as "external", would take much else out of the logs with it."""
    if value is True or value is False:
        return
    text = str(value)
    yield from _within(text)
    plain = len(text) < _SHORTEST_UNNAMED or (len(text) <= _LONGEST_WORD and text.isalpha())
    if _SECRET_NAME.search(name) or (text == value and not plain):
        yield text


def _without_text(name: str, value: Any) -> Any:
    match value:
        case _ if _SECRET_NAME.search(name):
            return REMOVED
        case str():
            return REMOVED
        case dict():
            return {key: _without_text(key, inner) for key, inner in value.items()}
        case list():
            return [_without_text(name, inner) for inner in value]
    return value
