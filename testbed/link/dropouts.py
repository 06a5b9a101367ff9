"""Who is there: leaving out the radios and nodes that fail, and taking them back."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from testbed.core.errors import BenchError, NodesLost
from testbed.core.sums import DevicesChanged
from testbed.link.ranging import Ranger
from testbed.link.state import LinkState
from testbed.link.unheard import NotHeard
from testbed.link.wiring import SERVER_NODE

Loss = (NodesLost, NotHeard)
_WAIT_S = 0.5
_MAX_PAUSE_ROUNDS = 64
_WIDE_EVERY_ROUNDS = 32
"""A radio may slip while it is left out, but a search for that takes twenty times as long."""


class Dropouts:
    """A radio is absent once its node is lost or it is not heard, until it is ranged again.

    While others are present it gets one try a round, within 4,096 samples of where it was. In
    every 32nd round that try is the wide search for a slip.
    """

    def __init__(self, link: LinkState, ranger: Ranger, on_new_server: Callable[[], None]) -> None:
        self._link = link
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
        link = self._link
        if link.config.bench.dropouts == "stop":
            raise loss
        self._loss = loss
        if isinstance(loss, NotHeard):
            radios, nodes = {loss.radio}, []
        else:
            nodes = loss.names
            everyone = SERVER_NODE in loss.names  # A new server has new ticks.
            wired = enumerate(link.wiring.radios)
            radios = {index for index, radio in wired if everyone or radio.node in loss.names}
        if radios - link.absent:
            self.events.append(f"left out {self._labels(radios - link.absent)}: {loss}")
        link.leave_out(radios, nodes)

    def gather(self, round_index: int) -> None:
        """Take back whoever has returned. With the server or every device gone, wait for them."""
        link = self._link
        hub, deadline = link.hub, time.monotonic() + link.config.bench.control.timeout_s
        while link.absent or hub.lost:
            causes = hub.lost
            returned = hub.returned(0.0 if link.present_radios else _WAIT_S)
            for node in sorted({*causes, *returned} - link.lost_nodes):
                self.drop(NodesLost(f"{node}: {causes.get(node, 'was restarted')}", [node], {}))
            for node in returned:
                pause = min(2 ** self._failures.get(node, 0) - 1, _MAX_PAUSE_ROUNDS)
                self._waiting[node] = round_index + pause
            try:
                self._take_back(round_index if link.present_radios else math.inf)
            except NodesLost as loss:
                self.drop(loss)
            if link.present_radios:
                return
            hopeless = SERVER_NODE in hub.gone or link.lost_nodes <= hub.gone
            if hopeless or time.monotonic() > deadline:
                raise BenchError(f"the run cannot go on: {self._loss}")

    def _take_back(self, round_index: float) -> None:
        link = self._link
        for node in [node for node, due in self._waiting.items() if due <= round_index]:
            del self._waiting[node]
            self._failures[node] = self._failures.get(node, 0) + 1
            link.set_up_again(node)
            del self._failures[node]
            if node == SERVER_NODE:
                self._on_new_server()
        if SERVER_NODE in link.lost_nodes:
            return
        # Going on without a device costs little, so then it gets one try a round.
        repeats = 0 if link.present_radios else link.modem.max_repeats
        wide = not repeats and round_index % _WIDE_EVERY_ROUNDS == 0
        back = set()
        try:
            for radio in sorted(link.absent):
                hosted = link.wiring.radios[radio].node not in link.lost_nodes
                if hosted and self._ranger.finds(radio, repeats, wide):
                    back.add(radio)
        finally:
            link.take_back(back)
            if back:
                self.events.append(f"took back {self._labels(back)}")

    def _labels(self, radios: set[int]) -> str:
        devices = [k for radio in sorted(radios) for k in self._link.wiring.radios[radio].devices]
        if len(devices) > 2 and devices[-1] - devices[0] == len(devices) - 1:
            return f"devices {devices[0]} to {devices[-1]}"
        return f"device{'s' * (len(devices) > 1)} {', '.join(map(str, devices))}"
