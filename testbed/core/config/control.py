"""The part of a bench that says how the controller reaches its nodes."""

import re
from ipaddress import IPv4Address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from testbed.core.config.fields import AnyCase, Name, Number, Section, Whole, setting

CONTROLLER = "controller"
"""The name of the controller's key, which no node may take."""
DEFAULT_LEASE_S = 10.0
MIN_LEASE_S, MAX_LEASE_S = 2.0, 3600.0


def node_name(name: str) -> str:
    """Names are also those of key files, and are shown in commands to copy."""
    if name == CONTROLLER or not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,62}", name):
        raise ValueError(
            f"{name!r:.70} cannot name a node; use up to 63 letters, digits, '.', '_' and '-', "
            f"and not '{CONTROLLER}'"
        )
    return name


def _ip_address(text: str) -> str:
    try:
        return str(IPv4Address("127.0.0.1" if text == "localhost" else text))
    except ValueError:
        raise ValueError(
            f"{text!r:.70} is not an IPv4 address; give one of this computer's, or 0.0.0.0 for all"
        ) from None


NodeName = Annotated[Name, AfterValidator(node_name)]


class NodeFault(Section):
    kind: Annotated[Literal["kill", "freeze"], AnyCase] = setting(
        ..., "Whether to 'kill' the node's process or to 'freeze' it."
    )
    node: NodeName = setting(..., "The node whose process it strikes, such as 'devices-0'.")
    round: Whole = setting(..., "The round in which it strikes.", ge=1)
    moment: Annotated[Literal["start", "armed"], AnyCase] = setting(
        "start", "It strikes at the round's 'start', or once the radios are 'armed' for its data."
    )
    duration_s: Number = setting(60.0, "How long a freeze lasts.", gt=0, le=86400)


class Control(Section):
    processes: Whole = setting(
        1,
        "How many node processes host the simulated devices. With 0, everything runs in the "
        "controller's process.",
        ge=0,
        le=64,
    )
    listen: Annotated[Name, AfterValidator(_ip_address)] = setting(
        "127.0.0.1",
        "The IPv4 address on which the controller listens, or 0.0.0.0 for all. Any address "
        "other than loopback needs keys.",
    )
    port: Whole = setting(
        0,
        "The controller's port. 0 picks a free one, but manual_nodes need a fixed port.",
        ge=0,
        le=65535,
    )
    keys: str | None = setting(None, "The folder that `testbed keys` wrote.", min_length=1)
    manual_nodes: tuple[NodeName, ...] = setting(
        (), "Nodes that you start with `testbed node`, such as ['server', 'devices-0']."
    )
    timeout_s: Number = setting(
        120.0,
        "How long a node may take to join or to answer, and how long a run waits for a lost "
        "server or for its last device.",
        gt=0,
        le=86400,
    )
    lease_s: Number = setting(
        DEFAULT_LEASE_S,
        "A node that is cut off from its controller falls silent within this time.",
        ge=MIN_LEASE_S,
        le=MAX_LEASE_S,
    )
    restarts: Whole = setting(
        10, "How often the controller restarts each of the nodes that it started.", ge=0
    )
    max_message_mb: Whole = setting(
        1024,
        "The largest message between controller and node. Larger ones are refused.",
        ge=1,
        le=16384,
    )
    faults: tuple[NodeFault, ...] = setting(
        (),
        "Node processes to kill or freeze as a rehearsal, such as [{kind = 'kill', node = "
        "'devices-0', round = 5}].",
    )

    @model_validator(mode="after")
    def _nodes_can_join(self) -> Self:
        if not self.processes and (self.manual_nodes or self.faults):
            raise ValueError("manual_nodes and faults need node processes; set processes above 0")
        if self.manual_nodes and not self.port:
            raise ValueError("manual_nodes need a fixed port to join; set control.port")
        if not self.keys and not IPv4Address(self.listen).is_loopback:
            raise ValueError(
                f"listen = '{self.listen}' is open to other computers, so it needs keys; "
                "run `testbed keys` and set control.keys to its folder"
            )
        return self

    @property
    def local_address(self) -> str:
        """Where a process on the controller's own computer finds it."""
        return "127.0.0.1" if IPv4Address(self.listen).is_unspecified else self.listen
