"""Writing a configuration as TOML, with each setting's description as its comment."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import tomli_w
from pydantic_core import to_jsonable_python

from testbed.core.config.fields import Section
from testbed.core.config.reading import section_of


def commented_toml(section: Section, heading: str) -> str:
    """Every setting that has a value, for a record."""
    return Layout().text(section, heading)


@dataclass(frozen=True)
class Layout:
    """A setting that is not in force is a comment, and holds once its ``# `` is removed."""

    base: str | None = None
    inherited: Collection[str] = ()
    """Dotted keys that are left to the built-in ``base``."""
    reference: bool = False
    """Also show the tables that are absent, and the keys of the tables in a list."""
    given_only: bool = False
    """Only what was given is in force, and the defaults are comments."""
    driver_options: Mapping[str, type[Section]] = field(default_factory=dict)
    """By driver, for the reference."""

    def text(self, section: Section, heading: str) -> str:
        top = [f"# {line}" for line in heading.splitlines()]
        top += [f"base = {inline_toml(self.base)}"] if self.base else []
        return "\n".join([*top, *self._lines(type(section), section, "")]) + "\n"

    def _lines(self, schema: type[Section], section: Section | None, prefix: str) -> list[str]:
        values: list[str] = []
        tables: list[str] = []
        plain = section.model_dump(mode="json", exclude_none=True) if section else {}
        for key, about in schema.model_fields.items():
            name, inner = prefix + key, section_of(about.annotation)
            is_list = isinstance(about.default, tuple)
            given = section is not None and (key in section.model_fields_set or not self.given_only)
            if inner and (not is_list or (self.reference and not prefix)):
                held = getattr(section, key) if given else None
                tables += self._tables(inner, held, name, about.description, is_list)
                continue
            values += ["", f"# {about.description}"]
            if self.reference and inner:
                values += _listed(inner)
            if self.reference and name == "server.options":
                values += self._driver_options(plain.get("driver"))
            # An empty table is a comment, so that the user can add it under a heading of its own.
            if not given or plain.get(key, {}) == {}:
                values.append(f"# {key} = {_default(schema, key)}".rstrip())
            elif name in self.inherited:
                remark = "the base's, for as long as the task is the base's"
                values.append(f"# {key} = {inline_toml(plain[key])}  # {remark}")
            else:
                values.append(f"{key} = {inline_toml(plain[key])}")
        added = (section.model_extra if section else None) or {}
        values += [f"{_key(key)} = {inline_toml(value)}" for key, value in added.items()]
        return values + tables

    def _tables(
        self, schema: type[Section], held: Any, name: str, description: str | None, is_list: bool
    ) -> Iterator[str]:
        sections = list(held or ()) if is_list else [held] if held else []
        if not sections and not self.reference:
            return
        header = f"[[{name}]]" if is_list else f"[{name}]"
        yield from ["", f"# {description}"] if description else [""]
        yield header if sections else f"# {header}"
        yield from self._lines(schema, sections[0] if sections else None, f"{name}.")
        for section in sections[1:]:
            plain = section.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
            yield from [
                "",
                header,
                *(f"{key} = {inline_toml(value)}" for key, value in plain.items()),
            ]

    def _driver_options(self, chosen: str | None) -> Iterator[str]:
        for driver, schema in self.driver_options.items():
            if chosen in (None, driver):
                yield f"# Those of any radio with driver = {inline_toml(driver)}:"
                yield from _listed(schema)


def _listed(schema: type[Section]) -> list[str]:
    return [
        f"#   {key}{f' ({default})' if (default := _default(schema, key)) else ''}: "
        f"{about.description}"
        for key, about in schema.model_fields.items()
    ]


def _default(schema: type[Section], key: str) -> str:
    about = schema.model_fields[key]
    absent = about.is_required() or about.default is None
    return "" if absent else inline_toml(to_jsonable_python(about.default))


def inline_toml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(inline_toml, value))}]"
    if isinstance(value, dict):
        pairs = (f"{_key(key)} = {inline_toml(inner)}" for key, inner in value.items())
        return "{" + ", ".join(pairs) + "}"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").strip()


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")
