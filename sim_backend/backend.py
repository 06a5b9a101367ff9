"""The ``sim`` backend: a simulated radio for the server and for each device."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from sim_backend import client, link_budget, service
from sim_backend.identity import identity
from sim_backend.profiles import profile_of
from sim_backend.world import World
from testbed.core.config.bench import RadioSpec
from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.link.radio_uplink import RadioUplink, open_radio_uplink
from testbed.link.wiring import Wiring, spread
from testbed.processes.watching import Watch


class _Clockwork:
    def __init__(self, config: RunConfig, world: client.Client) -> None:
        self._compute_s = config.bench.simulation.compute_s
        self._world = world

    def computed(self) -> None:
        self._world.call(client.Elapse(self._compute_s))

    def state(self) -> Any:
        return self._world.call(client.State()).state

    def restore(self, state: Any) -> None:
        self._world.call(client.State(state))


def sim_wiring(config: RunConfig, address: str) -> Wiring:
    profile = profile_of(config.experiment, config.bench)
    tx_gain_db = link_budget.tx_full_scale_dbm(config) - profile.tx_full_scale_dbm
    rx_gain_db = profile.rx_full_scale_dbm - link_budget.converter_full_scale_dbm(config)
    most_db = math.floor(tx_gain_db - profile.tx_gain_db[0])
    spare_gains_db = tuple(min(one, most_db) for one in link_budget.spare_gains_db(config))
    seed, devices = config.experiment.seed, config.experiment.devices
    server, *specs = (
        RadioSpec(
            driver="sim",
            address=address,
            tx_gain_db=tx_gain_db - spare_db,
            rx_gain_db=rx_gain_db,
            options={"index": index},
            identity=identity(seed, config.bench, index),
        )
        for index, spare_db in enumerate((0, *spare_gains_db), client.SERVER)
    )
    processes = config.bench.control.processes
    radios = spread(specs, devices, max(processes, 1))
    return Wiring(server, radios, "simulated", spare_gains_db, in_process=not processes)


@contextmanager
def open_sim(config: RunConfig) -> Iterator[RadioUplink]:
    for fault in config.bench.simulation.faults:
        if fault.device >= config.experiment.devices:
            raise InputError(
                f"simulation.faults: there is no device {fault.device}; "
                f"choose from 0 to {config.experiment.devices - 1}"
            )
    watch = Watch(config.bench.control.lease_s)
    if config.bench.control.processes:
        world: AbstractContextManager[str] = service.running_world(
            config.experiment, config.bench, watch
        )
    else:
        world = service.world_in_process(World(config.experiment, config.bench))
    with world as address, open_on_world(config, address, watch) as uplink:
        yield uplink


@contextmanager
def open_on_world(
    config: RunConfig, address: str, watch: Watch | None = None
) -> Iterator[RadioUplink]:
    with (
        closing(client.Client(address, config.bench.control.timeout_s)) as world,
        open_radio_uplink(
            config, sim_wiring(config, address), _Clockwork(config, world), watch
        ) as uplink,
    ):
        yield uplink
