"""The options of the built-in schemes and their codings, as JSON schemas."""

import ast
import inspect
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from docs.generate.source import definition, definition_of
from testbed import plugins
from testbed.plugins.options import OPTION_TABLES, Options


def built_in_options() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each scheme's name, with the key and the schema of each option."""
    for scheme in plugins.names("schemes"):
        if not plugins.load("schemes", scheme).__module__.startswith("testbed."):
            continue
        for table in OPTION_TABLES:
            options = Options.of(scheme, table)
            for name in options.names:
                parameter = inspect.signature(options.make).parameters[name]
                schema = {"default": parameter.default, "description": _doc(options.make, name)}
                schema |= TypeAdapter(parameter.annotation).json_schema()
                yield scheme, f"{table}.{name}", schema


def _doc(make: type, option: str) -> str:
    """That of a data class's field, or else that of the option's type."""
    owner = definition_of(make)
    member = owner.members.get(option)
    if member and member.doc:
        return member.doc
    for node in ast.walk(owner.node):
        match node:
            case ast.arg(name, ast.Name(alias)) | ast.AnnAssign(ast.Name(name), ast.Name(alias)):
                if name == option and (found := definition(owner.module, alias)):
                    return found.doc
    return ""
