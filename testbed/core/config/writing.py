"""Writing a configuration as TOML, with each setting's description as its comment."""

from collections.abc import Collection
from typing import Any

import tomli_w

from testbed.core.config.fields import Section


def commented_toml(
    section: Section, heading: str, base: str | None = None, inherited: Collection[str] = ()
) -> str:
    """The ``inherited`` keys are left to the built-in ``base``, and shown as comments."""
    top = [f"# {heading}", *([f"base = {_inline(base)}"] if base else [])]
    return "\n".join([*top, *_lines(section, "", inherited)]) + "\n"


def _lines(section: Section, prefix: str, inherited: Collection[str]) -> list[str]:
    values: list[str] = []
    tables: list[str] = []
    plain = section.model_dump(mode="json", exclude_none=True)
    for key, field in type(section).model_fields.items():
        value = getattr(section, key)
        if isinstance(value, Section):
            tables += ["", f"[{prefix}{key}]", *_lines(value, f"{prefix}{key}.", inherited)]
        else:
            line = f"# {key} =" if value is None else f"{key} = {_inline(plain[key])}"
            if value is not None and prefix + key in inherited:
                line = f"# {line}  # the base's, for as long as the task is the base's"
            values += ["", f"# {field.description}", line]
    return values + tables


def _inline(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(k)} = {_inline(v)}" for k, v in value.items()) + "}"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").strip()
