"""``api.md``: the signatures and docstrings of all public names."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

import testbed
import testbed.testing
from docs.generate.markup import document, fenced, prose
from docs.generate.source import Definition, definition, definition_of

_INTRODUCTION = """\
This page lists every public name, for when you [run experiments from Python](../python.md) or
[write a part of your own](../extending.md). Import the names from `testbed`, and the contract
suites from `testbed.testing`. `testbed.__version__` is the installed version. Nothing else is
public.

A *protocol* says which members your own class must have; it need not inherit from anything.
An array's shape is written as `[devices, dimension]`, and `...` stands for any leading axes."""

_SECTIONS = {
    "Running experiments": ("testbed.api.runs", "testbed.api.settings"),
    "Summing your own vectors": ("testbed.api.air",),
    "Schemes": ("testbed.core.scheme",),
    "Codings": ("testbed.core.coding",),
    "Tasks": ("testbed.core.task", "testbed.learning"),
    "Channels": ("testbed.core.channel",),
    "Array solvers": ("testbed.antenna",),
    "Radios": ("testbed.core.radio",),
    "Stages": ("testbed.core.stage", "testbed.core.drive", "testbed.core.config.stage"),
    "Errors": ("testbed.core.errors",),
    "Contract suites": ("testbed.testing",),
}
"""The modules whose names each section has. Any other's go into the first."""
_SETTINGS = {"Experiment": "experiment", "Bench": "bench", "StageSpec": "stage"}
_WIDTH = 88


def page() -> str:
    public = [
        definition_of(getattr(package, name))
        for package in (testbed, testbed.testing)
        for name in package.__all__
        if not name.startswith("_")
    ]
    blocks = [_INTRODUCTION]
    for title in _SECTIONS:
        blocks.append(f"## {title}")
        for one in sorted((one for one in public if _section(one) == title), key=_leading_first):
            blocks += [f"### `{one.name}`", *_entry(one)]
    blocks += ["## Types", "The signatures above use these abbreviations. They are not exported."]
    aliases = ((_code(one.node).replace(": TypeAlias", ""), one.doc) for one in _aliases(public))
    blocks.append(_list(aliases))
    return document("Python API", blocks)


def _section(one: Definition) -> str:
    titles = (title for title, modules in _SECTIONS.items() if one.module.startswith(modules))
    return next(titles, next(iter(_SECTIONS)))


def _leading_first(one: Definition) -> tuple[bool, bool, str, int]:
    leads = isinstance(one.node, ast.FunctionDef) or "Protocol" in _bases(one)
    return not leads, one.name in _SETTINGS, one.module, one.node.lineno


def _entry(one: Definition) -> Iterator[str]:
    if isinstance(one.node, ast.FunctionDef):
        yield from (fenced(_header(one.node), "python"), prose(one.doc))
    elif one.name in _SETTINGS:
        yield prose(one.doc)
        word = _SETTINGS[one.name]
        yield f"The [settings of the {word}](settings.md#{word}), as a frozen object's attributes."
    else:
        yield " ".join(filter(None, [_kind(one), prose(one.doc)]))
        if members := list(_shown(one)):
            yield from ("**Members**", _list((_declaration(m), m.doc) for m in members))
        tests = [member for member in one.members.values() if member.name.startswith("test_")]
        if tests:
            yield from ("**Tests**", _list((test.name, test.doc) for test in tests))


def _kind(one: Definition) -> str:
    if "Protocol" in _bases(one):
        return "*Protocol.*"
    if "dataclass" in _decorators(one):
        return "*Data class.*"
    return "*Exception.*" if any(base.endswith("Error") for base in _bases(one)) else ""


def _bases(one: Definition) -> list[str]:
    return list(map(ast.unparse, one.node.bases)) if isinstance(one.node, ast.ClassDef) else []


def _decorators(one: Definition) -> list[str]:
    found = one.node.decorator_list if isinstance(one.node, ast.ClassDef | ast.FunctionDef) else []
    return [ast.unparse(node).partition("(")[0] for node in found]


def _shown(one: Definition) -> Iterator[Definition]:
    """A constructor or a fixture is for users only if it has a docstring."""
    for member in one.members.values():
        if member.name in ("__init__", "__call__") or "pytest.fixture" in _decorators(member):
            if member.doc:
                yield member
        elif not member.name.startswith(("_", "test_")):
            yield member


def _declaration(member: Definition) -> str:
    node, decorators = member.node, _decorators(member)
    if isinstance(node, ast.FunctionDef):
        if "property" in decorators or "pytest.fixture" in decorators:
            return f"{member.name}: {_code(node.returns)}"
        return f"{member.name}({', '.join(_parameters(node))}) -> {_code(node.returns)}"
    if ast.unparse(node).startswith("self."):
        typed = isinstance(node, ast.AnnAssign)
        return _code(node).removeprefix("self.").partition(" = ")[0] if typed else member.name
    return re.sub(r"field\((?:default=(\w+))?.*", lambda found: found[1] or "...", _code(node))


def _list(items: Iterable[tuple[str, str]]) -> str:
    """Pieces of code, each with its docstring beneath it."""
    return "\n\n".join(
        f"- `{code}`" + "<br>\n" * bool(doc) + indent(prose(doc), "    ") for code, doc in items
    )


def _header(node: ast.FunctionDef) -> str:
    parameters, returns = _parameters(node), _code(node.returns)
    if "contextmanager" in map(ast.unparse, node.decorator_list):
        returns = returns.replace("Iterator", "ContextManager")
    line = f"{node.name}({', '.join(parameters)}) -> {returns}"
    rows = "".join(f"    {parameter},\n" for parameter in parameters)
    return line if len(line) <= _WIDTH else f"{node.name}(\n{rows}) -> {returns}"


def _parameters(node: ast.FunctionDef) -> list[str]:
    each = re.split(r", (?=\*|/|\w+: )", _code(node.args).replace("=", " = "))
    return [parameter for parameter in each if parameter not in ("self", "cls")]


def _code(node: ast.AST | None) -> str:
    """Without the quotes around names that only a type checker imports."""
    written = ast.unparse(node) if node else "None"
    return re.sub(r"'((?:\w+\.)*[A-Z]\w+)'", r"\1", written).replace("'", '"')


def _aliases(public: Sequence[Definition]) -> list[Definition]:
    """Those in the public signatures, and in each other."""
    waiting = [one for one in public if isinstance(one.node, ast.FunctionDef)]
    waiting += [member for one in public if one.name not in _SETTINGS for member in _shown(one)]
    texts = [(one.module, _declaration(one)) for one in waiting]
    found: dict[str, Definition] = {}
    for module, text in texts:
        for name in re.findall(r"\b[A-Z][a-z]\w*", text):
            meant = definition(module, name)
            if meant and isinstance(meant.node, ast.Assign | ast.AnnAssign) and name not in found:
                found[name] = meant
                texts.append((meant.module, _code(meant.node.value)))
    return [found[name] for name in sorted(found)]
