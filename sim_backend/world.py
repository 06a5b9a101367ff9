"""Simulated radios on one medium, in virtual time.

Radio 0 is the server's, and radio m + 1 is device m's. Time moves only when a radio waits for its
burst or capture, or when ``elapse`` says so, so a run does not depend on how fast the computer is.
A burst that would leave its antenna less than a loop after the last capture's end is late.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from sim_backend.analog import compress
from sim_backend.burst_edges import BurstEdges
from sim_backend.channels.links import Channels
from sim_backend.client import SERVER
from sim_backend.faults import Faults
from sim_backend.front_end import Tuning
from sim_backend.medium import Medium
from sim_backend.profiles import profile_of
from sim_backend.reference_loop import ReferenceLoop
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import BenchError
from testbed.core.radio import Capabilities, Capture, Flags, RadioSettings, Shot, Ticks
from testbed.core.run_config import RunConfig
from testbed.core.seeds import generator
from testbed.core.units import Array, amplitude
from testbed.drivers.framing import Framing

_MAX_STREAM_ORIGIN = 2**24


@dataclass
class _Port:
    """What lies between a radio's user and its station."""

    origin: Ticks
    """The user's tick minus the station's."""
    hidden_s: tuple[float, float]
    """How far ``now`` is wrong, for transmit and receive."""
    configured: bool = False
    sent: tuple[Flags, float] | None = None
    """The scheduled burst's flags and the time at which it is over."""
    listening: tuple[int, int, bool] | None = None
    """The scheduled capture's tick and length, and whether it is late."""
    faults: Faults = field(default_factory=Faults)
    edges: tuple[BurstEdges, BurstEdges] | None = None
    """Of a USRP's bursts and captures."""


class World:
    def __init__(self, experiment: Experiment, bench: Bench) -> None:
        simulation = bench.simulation
        ranged = bench.timing == "ranged"
        uncertainty_s = simulation.stream_latency_s if ranged else 0.0
        self.time_s = 0.0
        self._profile = profile = profile_of(experiment, bench)
        steered = simulation.profile == "b200mini" and bench.clock == "shared"
        # On free clocks, generic timed radios count from when they were all switched on.
        in_step = not ranged and (
            bench.has_pps or (simulation.pps is None and not profile.filter_samples)
        )
        self._loop_s = simulation.loop_latency_s
        self.channels = Channels(RunConfig(experiment, bench, 1).channel_context)
        head_start_s = _head_start_s(experiment, bench, self.channels.channel.delays_s)
        self._capabilities = Capabilities(
            timing=bench.timing,
            clock="free" if steered else bench.clock,
            tx_channels=1,
            rx_channels=1,
            carrier_hz=profile.carrier_hz,
            sample_rate_hz=profile.sample_rate_hz,
            tx_gain_db=profile.tx_gain_db,
            rx_gain_db=profile.rx_gain_db,
            rx_full_scale_dbm=profile.rx_full_scale_dbm,
            converter_bits=simulation.converter_bits,
            min_lead_s=max(self._loop_s + head_start_s, 2.5 * uncertainty_s),
            tick_uncertainty_s=uncertainty_s,
            pps=in_step,
        )
        self.medium = Medium(
            experiment.seed,
            experiment.devices + 1,
            bench.clock,
            simulation,
            self._coupling,
            experiment.link.noise_psd_w_per_hz,
        )
        self.medium.stations[SERVER].add_receivers(
            experiment.array.antennas if experiment.array else simulation.rx_channels
        )
        self._seed = experiment.seed
        self._compression_dbm = experiment.link.compression_dbm
        self._loop_jitter_s = simulation.loop_jitter_s
        self._captures_from: dict[int, int] = {}
        self._ports = []
        for radio in range(experiment.devices + 1):
            rng = generator(experiment.seed, "streams", radio)
            tx, rx = ((not in_step) * rng.integers(_MAX_STREAM_ORIGIN, size=2)).tolist()
            hidden = uncertainty_s * rng.random(2)
            faults = Faults([fault for fault in simulation.faults if fault.device == radio - 1])
            port = _Port(Ticks(tx, rx if ranged else tx), (hidden[0], -hidden[1]), faults=faults)
            if held := profile.filter_samples:
                port.edges = BurstEdges(held), BurstEdges(held)
            if steered:
                self.medium.stations[radio].oscillator.loop = ReferenceLoop(experiment.seed, radio)
            self._ports.append(port)

    def capabilities(self, radio: int) -> Capabilities:
        station = self.medium.stations[radio]
        shift = station.tx.tuning.shift_hz / station.tx.tuning.sample_rate_hz
        return replace(
            self._capabilities, rx_channels=len(station.receivers), shift_turns=(shift, shift)
        )

    def elapse(self, seconds: float) -> None:
        self.time_s += seconds

    def state(self) -> dict[str, Any]:
        """Between rounds. All else follows from the seed, the settings and the time."""
        return {"time_s": self.time_s, "faults": [port.faults.state() for port in self._ports]}

    def restore(self, state: dict[str, Any]) -> None:
        self.medium.forget(math.inf)
        self.time_s = state["time_s"]
        for port, faults in zip(self._ports, state["faults"], strict=True):
            port.faults.restore(faults)

    def configure(self, radio: int, settings: RadioSettings) -> RadioSettings:
        self._capabilities.check(f"simulated radio {radio}", settings)
        profile, station = self._profile, self.medium.stations[radio]
        applied = profile.applied(settings)
        band, shift_hz = (
            (applied.carrier_hz, applied.sample_rate_hz),
            profile.shift_hz(applied.carrier_hz),
        )
        station.tx.tune(Tuning(*band, profile.tx_full_scale_dbm + applied.tx_gain_db, shift_hz))
        for chain in station.receivers:
            chain.tune(Tuning(*band, profile.rx_full_scale_dbm - applied.rx_gain_db, shift_hz))
        self._ports[radio].configured = True
        return applied

    def now(self, radio: int) -> Ticks:
        port, station = self._configured(radio), self.medium.stations[radio]
        tx = station.tick_at(station.tx, self.time_s + port.hidden_s[0])
        rx = station.tick_at(station.rx, self.time_s + port.hidden_s[1])
        if self._capabilities.timing == "ranged":
            tx -= port.faults.slip_samples  # The converter paces a stream, so its count slips too.
        return Ticks(port.origin.tx + math.ceil(tx), port.origin.rx + math.ceil(rx))

    def transmit(self, radio: int, shot: Shot, tick: int, samples: Array) -> None:
        port, station = self._configured(radio), self.medium.stations[radio]
        effect = port.faults.strike(shot)
        if effect.late or tick < self.now(radio).tx or self._within_the_loop(radio, tick):
            port.sent = (Flags(late=True), self.time_s)
            return
        tick += port.faults.slip_samples - port.origin.tx
        sent = samples[0] * effect.rotation
        if radio != SERVER and (limit_dbm := self._compression_dbm) is not None:
            sent = compress(sent, amplitude(limit_dbm - station.tx.tuning.full_scale_dbm))
        if port.edges:
            sent = port.edges[0].sent(sent, station.tx.tuning, tick)
        round_index = shot.round if shot.faded else None
        filtered = radio != SERVER and self.channels.filter
        air = partial(self._air, radio - 1, round_index) if filtered else None
        clipped = not effect.silent and self.medium.emit(radio, tick, sent, round_index, air)
        port.sent = (Flags(clipped=clipped), station.time_of(station.tx, tick + samples.shape[1]))

    def wait_transmitted(self, radio: int) -> Flags:
        port = self._configured(radio)
        if port.sent is None:
            raise BenchError(f"simulated radio {radio}: no burst is scheduled")
        (flags, end_s), port.sent = port.sent, None
        self.time_s = max(self.time_s, end_s)
        return flags

    def receive(self, radio: int, tick: int, count: int) -> None:
        port = self._configured(radio)
        self._forget_the_past()
        late = tick < self.now(radio).rx
        port.listening = (tick - port.origin.rx, count, late)
        self._captures_from[radio] = port.listening[0]

    def wait_received(self, radio: int) -> Capture:
        port, station = self._configured(radio), self.medium.stations[radio]
        if port.listening is None:
            raise BenchError(f"simulated radio {radio}: no capture is scheduled")
        (tick, count, late), port.listening = port.listening, None
        del self._captures_from[radio]
        if late:
            nothing = np.zeros((len(station.receivers), count), np.complex64)
            return Capture(nothing, Flags(late=True))
        rate_hz, antennas = station.rx.tuning.sample_rate_hz, len(station.receivers)
        interference = None
        if radio == SERVER:
            interference = self.channels.interference(tick, count, rate_hz, antennas)
        samples, clipped = self.medium.render_channels(radio, tick, count, interference)
        if port.edges:
            samples = port.edges[1].heard(samples, station.rx.tuning, tick)
        end_s = station.time_of(station.rx, tick + count) - port.hidden_s[1]
        if self._loop_jitter_s:
            end_s += self._loop_jitter_s * generator(self._seed, "loop", tick).random()
        self.time_s = max(self.time_s, end_s)
        return Capture(samples, Flags(clipped=clipped))

    def make_safe(self, radio: int) -> None:
        port = self._ports[radio]
        port.configured, port.sent, port.listening = False, None, None
        self._captures_from.pop(radio, None)
        self.medium.cancel(radio, self.time_s)

    def _within_the_loop(self, radio: int, tick: int) -> bool:
        """The server's stream has hidden part of the loop; the rest is the sender's lead."""
        port, station = self._ports[radio], self.medium.stations[radio]
        leaves_s = station.time_of(
            station.tx, tick + max(port.faults.slip_samples, 0) - port.origin.tx
        )
        return leaves_s < self.time_s + self._ports[SERVER].hidden_s[1] + self._loop_s

    def _configured(self, radio: int) -> _Port:
        if not self._ports[radio].configured:
            raise BenchError(f"simulated radio {radio} is not configured")
        return self._ports[radio]

    def _forget_the_past(self) -> None:
        horizon_s = self.time_s
        for radio, tick in self._captures_from.items():
            station = self.medium.stations[radio]
            horizon_s = min(horizon_s, station.time_of(station.rx, tick))
        self.medium.forget(horizon_s)

    def _air(
        self, device: int, round_index: int | None, samples: Array, start: int
    ) -> tuple[Array, int]:
        assert self.channels.filter
        fields = self.channels.through(samples, start, device, round_index, None)
        antennas = len(self.medium.stations[SERVER].receivers)
        return np.broadcast_to(fields, (antennas, fields.shape[1])), self.channels.filter.lead

    def _coupling(self, sender: int, listener: int, round_index: int | None) -> complex | Array:
        """Each device has a link with the server, the same both ways, and none with its peers."""
        if SERVER not in (sender, listener):
            return 0
        antennas = self.channels.taps(round_index)[max(sender, listener) - 1].sum(axis=-1)
        return antennas if listener == SERVER else antennas[0]


def _head_start_s(experiment: Experiment, bench: Bench, delays_s: Array) -> float:
    """How long before a shot's tick a burst may have to leave: for delays, echoes and a guard."""
    simulation, rate_hz = bench.simulation, RunConfig(experiment, bench, 1).sample_rate_hz
    held = profile_of(experiment, bench).filter_samples
    guard = Framing.of(rate_hz, (0, 0)).guard + 2 * held if held else 0
    echo_s = max((echo.delay_s for echo in simulation.echoes), default=0.0)
    echo_s += max(float(delays_s.max()), 0.0)
    delays = 2 * simulation.longest_delay_samples
    return (delays + bench.modem.cyclic_prefix + guard) / rate_hz + echo_s
