"""The seam between the controller and its nodes: ZeroMQ in ``Hub``, or plain calls."""

from collections.abc import Mapping
from typing import Any, Protocol

from testbed.net.messages import Command


class Nodes(Protocol):
    @property
    def lost(self) -> Mapping[str, str]:
        """Each lost node's cause."""

    @property
    def gone(self) -> set[str]:
        """The lost nodes that cannot come back."""

    def ask(self, commands: Mapping[str, Command]) -> dict[str, Any]:
        """Have each node carry out its command once, and return their replies.

        Raises ``NodesLost`` if one fails and the others can go on.
        """

    def returned(self, wait_s: float = 0.0) -> list[str]:
        """Take back the lost nodes that have joined again; each awaits ``Setup``."""
