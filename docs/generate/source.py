"""Definitions as written: only the source has aliases' names and attributes' docstrings."""

import ast
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module


@dataclass(frozen=True)
class Definition:
    name: str
    module: str
    node: ast.ClassDef | ast.FunctionDef | ast.Assign | ast.AnnAssign
    doc: str

    @property
    def members(self) -> dict[str, "Definition"]:
        """Of a class, with the attributes that ``__init__`` sets."""
        body = self.node.body if isinstance(self.node, ast.ClassDef) else []
        found = {}
        for member in _defined(body, self.module):
            found[member.name] = member
            if member.name == "__init__" and isinstance(member.node, ast.FunctionDef):
                found |= {one.name: one for one in _defined(member.node.body, self.module, "self.")}
        return found


def definition(module: str, name: str) -> Definition | None:
    """What a name means in a module, if the package defines it."""
    if not module.startswith("testbed"):
        return None
    tree = _parsed(module)
    for found in _defined(tree.body, module):
        if found.name == name:
            return found
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return definition(node.module or "", name)
    return None


def definition_of(value: type) -> Definition:
    found = definition(value.__module__, value.__name__)
    assert found, f"{value} is not defined at the top of a module of testbed"
    return found


@cache
def _parsed(module: str) -> ast.Module:
    return ast.parse(inspect.getsource(import_module(module)))


def _defined(body: Sequence[ast.stmt], module: str, prefix: str = "") -> Iterator[Definition]:
    for node, following in zip(body, [*body[1:], None], strict=False):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield Definition(node.name, module, node, ast.get_docstring(node) or "")
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            if target.startswith(prefix):
                yield Definition(target.removeprefix(prefix), module, node, _text_of(following))


def _text_of(statement: ast.stmt | None) -> str:
    match statement:
        case ast.Expr(ast.Constant(str(text))):
            return inspect.cleandoc(text)
    return ""
