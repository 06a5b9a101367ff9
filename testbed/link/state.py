"""What the controller knows of its radios. Others read it; only its own methods change it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from testbed.core.errors import BenchError
from testbed.core.radio import OverlayLevels, RadioSettings, Ticks
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.drivers.corrected import Corrections
from testbed.link.alignment import Alignment
from testbed.link.echoes import Echoes
from testbed.link.wiring import SERVER_NODE, Wiring
from testbed.modem.ofdm import Ofdm
from testbed.modem.profile import Profile
from testbed.net import messages as m
from testbed.net.seam import Nodes


class LinkState:
    def __init__(self, hub: Nodes, config: RunConfig, wiring: Wiring) -> None:
        """The nodes open and configure their radios."""
        self.hub = hub
        self.config = config
        self.wiring = wiring
        self.modem = config.bench.modem
        self.radio_of = [index for index, radio in enumerate(wiring.radios) for _ in radio.devices]
        self.states: Mapping[int, m.RadioState] = _set_up(hub, config, wiring, wiring.nodes)
        server = self.states[m.SERVER_RADIO].settings
        self.sample_rate_hz = server.sample_rate_hz
        self.echoes = Echoes(self.modem)
        self.corrections: Mapping[int, Corrections] = {}
        self.overlay_levels: OverlayLevels | None = None
        """The server's, once ranging has measured them."""
        self.senders_noise = 0.0
        """The most that the senders' own noise has been seen to put in a symbol's guard."""
        self.beam: Array | None = None
        self.lost_nodes: frozenset[str] = frozenset()
        self.absent: frozenset[int] = frozenset()
        """The radios that are left out."""
        self.slipped: frozenset[int] = frozenset()
        """Radios to range again, since their stream or the server's has lost count of samples."""
        self._alignments = [Alignment(server.carrier_hz / self.sample_rate_hz)] * len(wiring.radios)
        self._instructions: dict[type, m.Command] = {}

    @property
    def ofdm(self) -> Ofdm:
        return self.echoes.ofdm

    @property
    def symbol_s(self) -> float:
        return self.ofdm.symbol_samples / self.sample_rate_hz

    @property
    def alignments(self) -> Sequence[Alignment]:
        return self._alignments

    @cached_property
    def trims(self) -> Array:
        """The amplitude that each device's transmit gain leaves it, as a share of full power."""
        if self.wiring.spare_gains_db is None:
            return np.ones(len(self.radio_of))
        turned_db = [
            round(self.states[index].settings.tx_gain_db - (radio.spec.tx_gain_db or 0))
            for index, radio in enumerate(self.wiring.radios)
        ]
        return (10 ** (np.subtract(turned_db, self.wiring.spare_gains_db) / 20))[self.radio_of]

    @cached_property
    def declares_free(self) -> bool:
        """Whether the bench, or a radio for itself, says that it is not on a shared clock."""
        clocks = {state.capabilities.clock for state in self.states.values()}
        return "free" in {self.config.bench.clock, *clocks}

    @cached_property
    def min_lead_s(self) -> float:
        return max(state.capabilities.min_lead_s for state in self.states.values())

    @property
    def present_radios(self) -> list[int]:
        return [radio for radio in range(len(self.alignments)) if radio not in self.absent]

    @property
    def present_devices(self) -> list[int]:
        return [device for device, radio in enumerate(self.radio_of) if radio not in self.absent]

    # Asking the nodes.

    def ask(self, node: str, command: m.Command) -> Any:
        return self.hub.ask({node: command})[node]

    def tell(self, nodes: Sequence[str], command: m.Command) -> dict[str, Any]:
        """Those of them that are not lost."""
        return self.hub.ask({node: command for node in nodes if node not in self.lost_nodes})

    def now(self, radio: int) -> Ticks:
        node = SERVER_NODE if radio == m.SERVER_RADIO else self.wiring.radios[radio].node
        clocked = self.ask(node, m.ReadClock(radio))
        self.note_leads({radio: clocked.leads})
        return clocked.ticks

    def note_leads(self, leads: Mapping[int, m.Leads]) -> None:
        changed = {}
        for radio, own in leads.items():
            if own != m.Leads.of((state := self.states[radio]).capabilities):
                capabilities = replace(state.capabilities, **msgspec.structs.asdict(own))
                changed[radio] = replace(state, capabilities=capabilities)
        if changed:
            self._note_states(changed)

    # Setting the radios.

    def instruct(self, command: m.Command) -> None:
        """Tell all nodes, and any that joins again."""
        self._instructions[type(command)] = command
        self.tell(self.wiring.nodes, command)

    def configure(self, settings: dict[int, RadioSettings]) -> None:
        """Retune these radios. That moves their phase, and may move a stream's count."""
        for reply in self.tell(self.wiring.nodes, m.Configure(settings)).values():
            self._note_states(reply.radios)

    def _note_states(self, states: Mapping[int, m.RadioState]) -> None:
        self.states = {**self.states, **states}
        for derived in ("trims", "min_lead_s"):
            vars(self).pop(derived, None)

    def correct(self, corrections: dict[int, Corrections]) -> None:
        self.corrections = known = {**self.corrections, **corrections}
        self.instruct(m.Correct(known))

    def level_overlay(self, levels: dict[int, OverlayLevels]) -> None:
        self.overlay_levels = levels[m.SERVER_RADIO]
        self.instruct(m.Level(levels))

    def aim(self, beam: Array) -> None:
        self.beam = beam

    # What ranging and tracking find.

    def note_echoes(self, profiles: dict[int, Profile], sounded: Profile | None = None) -> None:
        known = self.echoes
        self.echoes = Echoes(self.modem, {**known.profiles, **profiles}, sounded or known.sounded)

    def note_senders_noise(self, power: float) -> None:
        self.senders_noise = max(self.senders_noise, power)

    def align(self, radio: int, alignment: Alignment) -> None:
        self._alignments[radio] = alignment
        self.slipped -= {radio}

    def adjust(self, radio: int, tick: int, **changes: float) -> None:
        self._alignments[radio] = self._alignments[radio].adjusted(tick, **changes)

    def note_slip(self, radios: Iterable[int]) -> None:
        self.slipped = self.slipped.union(radios)

    # Dropouts.

    def leave_out(self, radios: Iterable[int], nodes: Iterable[str] = ()) -> None:
        self.absent, self.lost_nodes = self.absent.union(radios), self.lost_nodes.union(nodes)

    def set_up_again(self, node: str) -> None:
        self._note_states(_set_up(self.hub, self.config, self.wiring, [node]))
        for instruction in self._instructions.values():
            self.ask(node, instruction)
        self.lost_nodes -= {node}

    def take_back(self, radios: Iterable[int]) -> None:
        self.absent = self.absent.difference(radios)

    # Checkpoints.

    def state(self) -> dict[str, Any]:
        radios = range(len(self.alignments))
        return {
            "alignments": [dict(vars(alignment)) for alignment in self.alignments],
            "absent": sorted(self.absent),
            "tx_gains_db": [self.states[radio].settings.tx_gain_db for radio in radios],
            "profiles": msgspec.to_builtins(list(self.echoes.profiles.items())),
            "senders_noise": self.senders_noise,
            "sounded": msgspec.to_builtins(self.echoes.sounded),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._alignments = [Alignment(**fields) for fields in state["alignments"]]
        self.absent = frozenset(state["absent"])
        self.senders_noise = state.get("senders_noise", 0.0)
        profiles = msgspec.convert(state.get("profiles", []), list[tuple[int, Profile]])
        self.note_echoes(dict(profiles), msgspec.convert(state.get("sounded"), Profile | None))
        self.configure(
            {
                radio: replace(self.states[radio].settings, tx_gain_db=gain_db)
                for radio, gain_db in enumerate(state.get("tx_gains_db", ()))
            }
        )


def _set_up(
    hub: Nodes, config: RunConfig, wiring: Wiring, nodes: Sequence[str]
) -> dict[int, m.RadioState]:
    orders = {SERVER_NODE: [m.RadioOrder(m.SERVER_RADIO, wiring.server.model_dump_json(), [])]}
    for index, radio in enumerate(wiring.radios):
        order = m.RadioOrder(index, radio.spec.model_dump_json(), radio.devices)
        orders.setdefault(radio.node, []).append(order)
    files = config.experiment.model_dump_json(), config.bench.model_dump_json()
    common = *files, config.dimension, config.payload, wiring.channel == "overlay"
    folder = str(config.folder) if config.folder else None
    replies = hub.ask({node: m.Setup(*common, orders[node], folder) for node in nodes})
    states = {index: state for reply in replies.values() for index, state in reply.radios.items()}
    rates_hz = sorted({state.settings.sample_rate_hz for state in states.values()})
    if not math.isclose(rates_hz[0], rates_hz[-1], rel_tol=1e-7):
        raise BenchError(
            f"the radios run at different rates, {rates_hz[0]:.1f} and {rates_hz[-1]:.1f} S/s; "
            "set a sample_rate_hz that all of them can do exactly"
        )
    return states
