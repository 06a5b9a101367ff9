"""Nodes in the controller's own process, for simulated radios in tests and notebooks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from testbed.net.messages import Command
from testbed.node.agent import Agent


class InProcessNodes:
    """None is ever lost: what a node raises reaches the caller, with its traceback."""

    def __init__(self, agents: Mapping[str, Agent]) -> None:
        self._agents = agents
        self.lost: dict[str, str] = {}
        self.gone: set[str] = set()

    def ask(self, commands: Mapping[str, Command]) -> dict[str, Any]:
        return {name: self._agents[name].handle(command) for name, command in commands.items()}

    def returned(self, wait_s: float = 0.0) -> list[str]:
        return []


@contextmanager
def open_in_process(names: Sequence[str]) -> Iterator[InProcessNodes]:
    with ExitStack() as stack:
        yield InProcessNodes({name: stack.enter_context(closing(Agent())) for name in names})
