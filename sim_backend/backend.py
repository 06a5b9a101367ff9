"""The ``sim`` backend: a simulated radio for the server and for each device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from sim_backend import client, link_budget, service
from sim_backend.identity import identity
from sim_backend.world import FULL_SCALE_DBM, World
from testbed.core.config.bench import RadioSpec
from testbed.core.errors import InputError
from testbed.core.uplink import Job
from testbed.core.watching import Watch
from testbed.uplink.radio_uplink import RadioUplink, open_radio_uplink
from testbed.uplink.wiring import Wiring, spread


class _Clockwork:
    def __init__(self, job: Job, world: client.Client) -> None:
        self._compute_s = job.bench.simulation.compute_s
        self._world = world

    def computed(self) -> None:
        self._world.call(client.Elapse(self._compute_s))

    def state(self) -> Any:
        return self._world.call(client.State()).state

    def restore(self, state: Any) -> None:
        self._world.call(client.State(state))


def sim_wiring(job: Job, address: str) -> Wiring:
    tx_gain_db = link_budget.tx_full_scale_dbm(job) - FULL_SCALE_DBM
    rx_gain_db = FULL_SCALE_DBM - link_budget.converter_full_scale_dbm(job)
    spare_gains_db = link_budget.spare_gains_db(job)
    seed, devices = job.experiment.seed, job.experiment.devices
    server, *specs = (
        RadioSpec(
            driver="sim",
            address=address,
            tx_gain_db=tx_gain_db - spare_db,
            rx_gain_db=rx_gain_db,
            options={"index": index},
            identity=identity(seed, job.bench, index),
        )
        for index, spare_db in enumerate((0, *spare_gains_db), client.SERVER)
    )
    processes = job.bench.control.processes
    radios = spread(specs, devices, max(processes, 1))
    return Wiring(server, radios, "simulated", spare_gains_db, in_process=not processes)


@contextmanager
def open_sim(job: Job) -> Iterator[RadioUplink]:
    for fault in job.bench.simulation.faults:
        if fault.device >= job.experiment.devices:
            raise InputError(
                f"simulation.faults: there is no device {fault.device}; "
                f"choose from 0 to {job.experiment.devices - 1}"
            )
    watch = Watch(job.bench.control.lease_s)
    if job.bench.control.processes:
        world: AbstractContextManager[str] = service.running_world(job.experiment, job.bench, watch)
    else:
        world = service.world_in_process(World(job.experiment, job.bench))
    with world as address, open_on_world(job, address, watch) as uplink:
        yield uplink


@contextmanager
def open_on_world(job: Job, address: str, watch: Watch | None = None) -> Iterator[RadioUplink]:
    with (
        closing(client.Client(address, job.bench.control.timeout_s)) as world,
        open_radio_uplink(job, sim_wiring(job, address), _Clockwork(job, world), watch) as uplink,
    ):
        yield uplink
