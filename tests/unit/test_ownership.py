"""The link's state has one owner."""

import ast
from pathlib import Path

import testbed

PACKAGE = Path(testbed.__file__).parent


def written_through_the_link(source):
    """Such as ``link.absent = ...`` or ``self._link.states[0] = ...``."""
    targets = (
        ast.unparse(node)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
    )
    return [target for target in targets if {"link", "_link"} & {*target.split(".")[:-1]}]


def test_only_its_own_methods_change_the_links_state():
    assert written_through_the_link(
        "self._link.states[0] = 1; link.absent |= x; self.link = 1"
    ) == [
        "self._link.states[0]",
        "link.absent",
    ]
    assert not [
        f"{path.name}: {target}"
        for path in PACKAGE.rglob("*.py")
        for target in written_through_the_link(path.read_text())
    ]
