"""Which devices share a radio, and which node hosts it."""

from dataclasses import dataclass
from typing import Literal

from testbed.core.config.bench import RadioSpec

SERVER_NODE = "server"


@dataclass(frozen=True)
class DeviceRadio:
    spec: RadioSpec
    devices: list[int]
    node: str

    @property
    def label(self) -> str:
        if len(self.devices) == 1:
            return f"device {self.devices[0]}"
        return f"devices {self.devices[0]} to {self.devices[-1]}"


@dataclass(frozen=True)
class Wiring:
    server: RadioSpec
    radios: list[DeviceRadio]
    """In the order of their devices."""
    channel: Literal["simulated", "overlay", "physical"]
    spare_gains_db: tuple[int, ...] | None = None
    """If the link is to set the transmit gains: how far each radio starts below full power's."""
    in_process: bool = False
    """Whether the nodes are objects in the controller's process, and hold no lease."""

    @property
    def device_nodes(self) -> list[str]:
        return list(dict.fromkeys(radio.node for radio in self.radios))

    @property
    def nodes(self) -> list[str]:
        return [SERVER_NODE, *self.device_nodes]

    def devices_of(self, node: str) -> list[int]:
        return [device for radio in self.radios if radio.node == node for device in radio.devices]


def spread(specs: list[RadioSpec], devices: int, nodes: int) -> list[DeviceRadio]:
    """Deal devices to radios, and radios to nodes, in consecutive runs of nearly equal size.

    A radio that names its node stays with it.
    """
    specs = specs[:devices]
    nodes = min(nodes, len(specs))
    hosted: list[list[int]] = [[] for _ in specs]
    for device in range(devices):
        hosted[device * len(specs) // devices].append(device)
    return [
        DeviceRadio(spec, hosted[index], spec.node or f"devices-{index * nodes // len(specs)}")
        for index, spec in enumerate(specs)
    ]
