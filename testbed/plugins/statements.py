"""What a source file would import, read without running it."""

import ast
import warnings
from collections.abc import Iterator
from typing import NamedTuple

_NEVER_TRUE = "__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING"
_BY_NAME = "import_module", "importlib.import_module"


class Import(NamedTuple):
    """``from ..name import members``, with ``level`` dots."""

    name: str
    level: int = 0
    members: tuple[str, ...] = ()

    @classmethod
    def dotted(cls, text: str) -> "Import":
        """As ``import_module`` is given it."""
        name = text.lstrip(".")
        return cls(name, len(text) - len(name))


def imports_in(source: bytes, is_package: bool) -> Iterator[Import]:
    """Also those in functions. A file that does not parse has none, and fails when it is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            waiting: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):
        return
    while waiting:
        match node := waiting.pop():
            case ast.If(test, _, otherwise) if ast.unparse(test) in _NEVER_TRUE:
                waiting += otherwise
                continue
            case ast.Import(names):
                yield from (Import(alias.name) for alias in names)
            case ast.ImportFrom(module, names, level):
                yield Import(module or "", level, tuple(alias.name for alias in names))
            case ast.Call(function, [ast.Constant(str(text)), *_]):
                if ast.unparse(function) in _BY_NAME:
                    yield Import.dotted(text)
            case ast.Assign([ast.Name("__all__")], ast.List(items) | ast.Tuple(items)):
                if is_package:  # `from package import *` imports the modules that it lists.
                    listed = (item.value for item in items if isinstance(item, ast.Constant))
                    yield Import("", 1, tuple(map(str, listed)))
        waiting += ast.iter_child_nodes(node)
