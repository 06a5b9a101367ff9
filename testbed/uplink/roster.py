"""Who is there: setting nodes up, leaving out those that fail, and taking them back."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from testbed.control import messages as m
from testbed.control.nodes import Nodes
from testbed.core.errors import BenchError, NodesLost
from testbed.core.uplink import DevicesChanged, Job
from testbed.uplink.ranging import NotHeard, Ranger
from testbed.uplink.shots import Shots
from testbed.uplink.wiring import SERVER_NODE, Wiring

Loss = (NodesLost, NotHeard)
_WAIT_S = 0.5
_MAX_PAUSE_ROUNDS = 64


def set_up(hub: Nodes, job: Job, wiring: Wiring, nodes: Sequence[str]) -> dict[int, m.RadioState]:
    """Have these nodes open and configure their radios."""
    orders = {SERVER_NODE: [m.RadioOrder(m.SERVER_RADIO, wiring.server.model_dump_json(), [])]}
    for index, radio in enumerate(wiring.radios):
        order = m.RadioOrder(index, radio.spec.model_dump_json(), radio.devices)
        orders.setdefault(radio.node, []).append(order)
    files = job.experiment.model_dump_json(), job.bench.model_dump_json()
    common = *files, job.dimension, job.payload, wiring.channel == "overlay"
    folder = str(job.folder) if job.folder else None
    replies = hub.ask({node: m.Setup(*common, orders[node], folder) for node in nodes})
    states = {index: state for reply in replies.values() for index, state in reply.radios.items()}
    rates_hz = sorted({state.settings.sample_rate_hz for state in states.values()})
    if not math.isclose(rates_hz[0], rates_hz[-1], rel_tol=1e-7):
        raise BenchError(
            f"the radios run at different rates, {rates_hz[0]:.1f} and {rates_hz[-1]:.1f} S/s; "
            "set a sample_rate_hz that all of them can do exactly"
        )
    return states


class Roster:
    """A radio is absent once its node is lost or it is not heard, until it is ranged again."""

    def __init__(self, shots: Shots, ranger: Ranger, on_new_server: Callable[[], None]) -> None:
        self._shots = shots
        self._ranger = ranger
        self._on_new_server = on_new_server
        self._loss: BenchError | None = None
        self._failures: dict[str, int] = {}
        self._waiting: dict[str, int] = {}
        """Nodes that have joined again, and the round from which to try setting them up."""
        self.events: list[str] = []

    def take_events(self) -> tuple[str, ...]:
        events, self.events = tuple(self.events), []
        return events

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Whoever is lost meanwhile is left out, and the round has to be prepared again."""
        try:
            yield
        except Loss as loss:
            self.drop(loss)
            raise DevicesChanged(str(loss)) from loss

    def drop(self, loss: NodesLost | NotHeard) -> None:
        shots = self._shots
        if shots.job.bench.dropouts == "stop":
            raise loss
        self._loss = loss
        if isinstance(loss, NotHeard):
            radios = {loss.radio}
        else:
            shots.lost_nodes.update(loss.names)
            everyone = SERVER_NODE in loss.names  # A new server has new ticks.
            wired = enumerate(shots.wiring.radios)
            radios = {index for index, radio in wired if everyone or radio.node in loss.names}
        if radios - shots.absent:
            self.events.append(f"left out {self._labels(radios - shots.absent)}: {loss}")
        shots.absent |= radios

    def gather(self, round_index: int) -> None:
        """Take back whoever has returned. With the server or every device gone, wait for them."""
        shots = self._shots
        hub, deadline = shots.hub, time.monotonic() + shots.job.bench.control.timeout_s
        while shots.absent or hub.lost:
            causes = hub.lost
            returned = hub.returned(0.0 if shots.present_radios else _WAIT_S)
            for node in sorted({*causes, *returned} - shots.lost_nodes):
                self.drop(NodesLost(f"{node}: {causes.get(node, 'was restarted')}", [node], {}))
            for node in returned:
                pause = min(2 ** self._failures.get(node, 0) - 1, _MAX_PAUSE_ROUNDS)
                self._waiting[node] = round_index + pause
            try:
                self._take_back(round_index if shots.present_radios else math.inf)
            except NodesLost as loss:
                self.drop(loss)
            if shots.present_radios:
                return
            hopeless = SERVER_NODE in hub.gone or shots.lost_nodes <= hub.gone
            if hopeless or time.monotonic() > deadline:
                raise BenchError(f"the run cannot go on: {self._loss}")

    def _take_back(self, round_index: float) -> None:
        shots = self._shots
        for node in [node for node, due in self._waiting.items() if due <= round_index]:
            del self._waiting[node]
            self._failures[node] = self._failures.get(node, 0) + 1
            shots.states |= set_up(shots.hub, shots.job, shots.wiring, [node])
            for instruction in shots.instructions.values():
                shots.ask(node, instruction)
            shots.lost_nodes.discard(node)
            del self._failures[node]
            if node == SERVER_NODE:
                self._on_new_server()
        if SERVER_NODE in shots.lost_nodes:
            return
        # Going on without a device costs little, so then it gets one try a round.
        repeats = 0 if shots.present_radios else shots.modem.max_repeats
        back = set()
        try:
            for radio in sorted(shots.absent):
                hosted = shots.wiring.radios[radio].node not in shots.lost_nodes
                if hosted and self._ranger.finds(radio, repeats):
                    back.add(radio)
        finally:
            shots.absent -= back
            if back:
                self.events.append(f"took back {self._labels(back)}")

    def _labels(self, radios: set[int]) -> str:
        devices = [k for radio in sorted(radios) for k in self._shots.wiring.radios[radio].devices]
        if len(devices) > 2 and devices[-1] - devices[0] == len(devices) - 1:
            return f"devices {devices[0]} to {devices[-1]}"
        return f"device{'s' * (len(devices) > 1)} {', '.join(map(str, devices))}"
