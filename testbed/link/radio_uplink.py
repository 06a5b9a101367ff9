"""The Uplink over radios. Every bench but ``ideal`` runs this same code."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Protocol

from testbed.antenna.steering import Steering
from testbed.codings.encoder import require_one_length
from testbed.core.coding import Access
from testbed.core.config.references import is_reference
from testbed.core.reports import Assignment, Evaluation, Reports, joined
from testbed.core.run_config import RunConfig
from testbed.core.scheme import LinkStatistics, PlanFor
from testbed.core.sums import Sum
from testbed.core.units import Array, db, in_tenths
from testbed.drivers.opening import permits
from testbed.link.diagnosis import explained
from testbed.link.dropouts import Dropouts, Loss
from testbed.link.lead import Lead
from testbed.link.levels import Scale
from testbed.link.rephasing import practise
from testbed.link.rig import RadioRig, require_array
from testbed.link.shots import Shots
from testbed.link.sounder import Sounder
from testbed.link.state import LinkState
from testbed.link.summing import Summing
from testbed.link.turns import Turns
from testbed.link.wiring import Wiring
from testbed.net import messages as m
from testbed.net.hub import open_hub
from testbed.net.marks import bench_key
from testbed.net.seam import Nodes
from testbed.node.in_process import open_in_process
from testbed.processes.watching import Watch

_PRACTICES = 16


class VirtualTime(Protocol):
    """What stands beneath simulated radios. Unlike a room, it can be wound back to a checkpoint."""

    def computed(self) -> None:
        """The devices have made their vectors."""

    def state(self) -> Any:
        """A mapping, with the time as ``time_s``."""

    def restore(self, state: Any) -> None: ...


class RadioUplink:
    def __init__(self, link: LinkState, virtual: VirtualTime | None = None) -> None:
        self.link, self.config = link, link.config
        self.shots = Shots(link)
        self._virtual = virtual
        self._origin_s = time.monotonic()
        self.sounder = Sounder(self.shots)
        self._summing = Summing(self.shots, self.sounder)
        turns = Turns(self.shots, self.sounder, self._summing)
        self._ways: dict[Access, Callable[[int, PlanFor, Reports], Sum]] = {
            "coherent": self._summing.sum,
            "energy": self._summing.sum,
            "orthogonal": turns.analog,
            "digital": turns.digital,
        }
        self._modelled_s = 0.0
        """Airtime that was counted and not sent, which no clock has seen."""
        self._rig = RadioRig(link, self.sounder) if link.config.experiment.array else None
        self.steering = Steering(link.config, self._rig) if self._rig else None
        self._dropouts = Dropouts(link, self.sounder.ranger, self._on_new_server)
        self._surveyed = False
        self._home()

    @property
    def radios(self) -> "RadioUplink":
        return self

    def survey(self) -> None:
        """Find the radios, their gains and their oscillators' grades, unless that has been done."""
        if not self._surveyed:
            with explained(self.shots):
                self.sounder.survey()
                practise(self.shots, self.sounder, _PRACTICES * self.sounder.tracker.free)
            self._surveyed = True

    def survey_again(self) -> None:
        """For a bench that someone is changing. Nothing searches for why a radio is not heard."""
        self.sounder.survey()
        if not self._surveyed:
            practise(self.shots, self.sounder, _PRACTICES * self.sounder.tracker.free)
        self._surveyed = True
        vars(self).pop("statistics", None)

    @cached_property
    def statistics(self) -> LinkStatistics:
        """Measured when first asked for; until then nothing has gone on the air."""
        link, scale = self.link, Scale.of(self.link)
        self.survey()
        if self.steering:
            statistics = link.config.statistics(*self.steering.start())
            link.aim(self.steering.beam)
        else:
            statistics = link.config.statistics((self.sounder.mean_reach / scale.per_gain) ** 2)
        self._start_up = self.shots.take_tally()
        noise_psd = scale.noise_psd_w_per_hz(self.sounder.noise_power)
        return replace(statistics, noise_psd_w_per_hz=noise_psd)

    @property
    def elapsed_s(self) -> float:
        if self._virtual:
            return self._virtual.state()["time_s"] + self._modelled_s
        unclocked_s = self._modelled_s + (self._rig.unclocked_s if self._rig else 0.0)
        return time.monotonic() - self._origin_s + unclocked_s

    @property
    def travel_s(self) -> float:
        return self._rig.travelled_s if self._rig else 0.0

    def describe(self) -> dict[str, Any]:
        link, wiring = self.link, self.link.wiring
        radios = [
            {"driver": radio.spec.driver, "address": radio.spec.address, "devices": radio.devices}
            | asdict(link.states[index].settings)
            for index, radio in enumerate(wiring.radios)
        ]
        server = {"driver": wiring.server.driver, "address": wiring.server.address}
        return {
            "channel": wiring.channel,
            "overlapping_radios": len(radios),
            "stage": self._rig.driver if self._rig else None,
            "measured_path_gains_db": [db(gain) for gain in self.statistics.path_gains],
            "start_up_airtime_s": self._start_up.airtime_s,
            "server": server | asdict(link.states[m.SERVER_RADIO].settings),
            "radios": radios,
        }

    def prepare(self, work: Assignment) -> Reports:
        link = self.link
        while True:
            self._dropouts.gather(work.round)
            try:
                replies = self._assign(work)
                break
            except Loss as loss:
                self._dropouts.drop(loss)
        if self._virtual:
            self._virtual.computed()
        parts = [(link.wiring.devices_of(node), one.reports) for node, one in replies.items()]
        require_one_length(work.coding.name, [reports.length for _, reports in parts])
        devices = len(link.radio_of)
        absent = tuple(sorted(set(range(devices)) - set(link.present_devices)))
        return replace(joined(parts, devices), absent=absent, events=self._dropouts.take_events())

    def keep_memory(self) -> None:
        with self._dropouts.watching():
            self.link.tell(self.link.wiring.device_nodes, m.KeepMemory())

    def evaluate(self, round_index: int, model: Array) -> tuple[Evaluation, ...]:
        link = self.link
        while True:
            try:
                replies = link.tell(link.wiring.device_nodes, m.Evaluate(round_index, model))
            except Loss as loss:
                self._dropouts.drop(loss)
            else:
                found = (one for reply in replies.values() for one in reply.evaluations)
                return tuple(sorted(found, key=lambda one: one.device))

    def sum(
        self, round_index: int, plan_for: PlanFor, reports: Reports, counts: Array | None = None
    ) -> Sum:
        details: dict[str, Any] = {}
        with self._dropouts.watching():
            if self.steering:
                aim = self.steering.aim(round_index, self.statistics, counts)
                self.link.aim(aim.beam)
                plan_for, details = aim.told_to(plan_for), aim.details
            result = self._ways[reports.access](round_index, plan_for, reports)
        tally = self.shots.take_tally()
        details = details | result.details | {"shots": tally.shots, "repeats": tally.repeats}
        details["phase_deg"] = in_tenths(tally.gauges.phases_deg)
        details["frequency_hz"] = in_tenths(self.sounder.tracker.offsets_hz)
        self._modelled_s += details.get("modelled_airtime_s", 0.0)
        energies_j = tally.energies * self.config.experiment.link.symbol_energy_j
        result = replace(result, energies_j=energies_j, responses=self.sounder.told_responses)
        spectrum = tally.gauges.spectrum
        return replace(result, airtime_s=tally.airtime_s, details=details, spectrum=spectrum)

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"last_shot": self.shots.last_id, "travel_s": self.travel_s}
        if not self._virtual:
            return state | {"elapsed_s": self.elapsed_s}
        levels = {
            "lead": asdict(self.shots.lead),
            "build_up": self._summing.build_up,
            "hidden_slips": list(self.shots.hidden_slips.items()),
        }
        state |= {
            "world": self._virtual.state(),
            "modelled_s": self._modelled_s,
            "shots": self.link.state() | levels,
            "sounder": self.sounder.state(),
        }
        if self._rig and self.steering:
            state |= {"stage": self._rig.sealed, "steering": self.steering.state()}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        """After start-up. Real radios keep what that has just measured: their phases are new.
        So their second start-up counts as time, too."""
        if not self._virtual:
            self.shots.restore(self.shots.last_id + state["last_shot"])
            self._origin_s -= state.get("elapsed_s", 0.0)
            if self._rig:
                self._rig.restore(None, self.travel_s + state.get("travel_s", 0.0))
            return
        if self._rig and self.steering:
            self._rig.restore(state["stage"], state.get("travel_s"))
            self.steering.restore(state["steering"])
            self.link.aim(self.steering.beam)
        self._virtual.restore(state["world"])
        self._modelled_s = state.get("modelled_s", 0.0)
        self.shots.restore(state["last_shot"])
        self.shots.lead = Lead(**state["shots"].get("lead", {}))
        for radio, samples in state["shots"].get("hidden_slips", ()):
            self.shots.note_hidden_slip(radio, samples)
        self.link.restore(state["shots"])
        self._summing.restore(state["shots"].get("build_up", 1.0))
        self.sounder.restore(state["sounder"])

    def _assign(self, work: Assignment) -> dict[str, Any]:
        """All nodes get the model. Of given vectors, each gets only those of its own devices."""
        link, wiring = self.link, self.link.wiring
        if self.config.payload != "given":
            return link.tell(wiring.device_nodes, m.Prepare(work))
        nodes = [node for node in wiring.device_nodes if node not in link.lost_nodes]
        rows = {node: work.model[wiring.devices_of(node)] for node in nodes}
        return link.hub.ask({node: m.Prepare(replace(work, model=rows[node])) for node in nodes})

    def _on_new_server(self) -> None:
        self.sounder.tracker.carriers.forget_time()
        self._home()

    def _home(self) -> None:
        if self._rig:
            self._rig.home()


def _open_nodes(
    config: RunConfig, wiring: Wiring, watch: Watch | None
) -> AbstractContextManager[Nodes]:
    if wiring.in_process:
        return open_in_process(wiring.nodes)
    experiment, bench = config.experiment, config.bench
    allow = experiment.data.references() + experiment.learning.references() + bench.references()
    allow += [permit for spec in (wiring.server, *bench.radios) for permit in permits(spec)]
    allow += filter(is_reference, (experiment.scheme, experiment.channel.fading))
    key = bench_key(bench, *bench.given.sources)
    return open_hub(bench.control, wiring.nodes, sorted(set(allow)), key, watch, config.vendor_logs)


@contextmanager
def open_radio_uplink(
    config: RunConfig,
    wiring: Wiring,
    virtual: VirtualTime | None = None,
    watch: Watch | None = None,
) -> Iterator[RadioUplink]:
    """Start the nodes, and have them open and configure their radios."""
    require_array(config, wiring)
    with _open_nodes(config, wiring, watch) as hub:
        yield RadioUplink(LinkState(hub, config, wiring), virtual)
