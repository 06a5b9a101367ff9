"""The part of a bench that says how the controller reaches its nodes."""

from typing import Self

from pydantic import model_validator

from testbed.core.config.fields import Name, Number, Section, Whole, setting


class Control(Section):
    processes: Whole = setting(1, "Processes that host the simulated devices.", ge=1, le=64)
    port: Whole = setting(0, "The controller's port on 127.0.0.1; 0 picks one.", ge=0, le=65535)
    manual_nodes: tuple[Name, ...] = setting(
        (), "Nodes that you start with `testbed node`, such as ['server', 'devices-0']."
    )
    timeout_s: Number = setting(120.0, "How long a node may take to answer.", gt=0, le=86400)

    @model_validator(mode="after")
    def _manual_nodes_know_the_port(self) -> Self:
        if self.manual_nodes and not self.port:
            raise ValueError("manual_nodes need a fixed port to join; set control.port")
        return self
