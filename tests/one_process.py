"""The simulated bench without its processes: the same agents and world, called directly."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from sim_backend import client, service
from sim_backend.backend import _Clockwork, sim_wiring
from sim_backend.world import World
from testbed.control import messages as m
from testbed.control.agent import Agent
from testbed.core import plugins
from testbed.uplink.radio_uplink import RadioUplink
from testbed.uplink.roster import set_up
from testbed.uplink.shots import Shots
from testbed.uplink.wiring import SERVER_NODE


class _DirectClient:
    def __init__(self, world):
        self._world = world

    def call(self, request):
        return service._answer(self._world, request)

    def close(self):
        pass


class _DirectHub:
    lost = ()

    def __init__(self, nodes, world, compute_s):
        self.agents = {node: Agent() for node in nodes}
        self._world, self._compute_s = world, compute_s

    def ask(self, commands):
        if self._compute_s and any(isinstance(each, m.Prepare) for each in commands.values()):
            self._world.elapse(self._compute_s)
        return {node: self.agents[node].handle(command) for node, command in commands.items()}

    def returned(self, _wait_s):
        return []

    def ask_one(self, node, command):
        return self.agents[node].handle(command)


@contextmanager
def in_one_process(job, resumable=False):
    """The uplink, and the world beneath it, whose truth a test may read or tamper with."""
    world = World(job.experiment, job.bench)
    wiring = sim_wiring(job, "direct")
    nodes = [SERVER_NODE, *wiring.device_nodes]
    clockwork = _Clockwork(job, _DirectClient(world)) if resumable else None
    hub = _DirectHub(nodes, world, 0 if clockwork else job.bench.simulation.compute_s)
    with ExitStack() as stack:
        for agent in hub.agents.values():
            stack.callback(agent.close)
        with patch.object(client, "Client", lambda *_: _DirectClient(world)):
            states = set_up(hub, job, wiring, nodes)
        yield RadioUplink(Shots(hub, job, wiring, states), clockwork), world


@contextmanager
def runs_in_one_process():
    """Runs on ``sim`` save the seconds in which their nodes would start. Also a decorator."""
    load = plugins.load

    @contextmanager
    def open_directly(job):
        with in_one_process(job, resumable=True) as (uplink, _):
            yield uplink

    def direct(*key):
        return open_directly if key == ("backends", "sim") else load(*key)

    with patch.object(plugins, "load", direct):
        yield
