"""The Uplink over radios. Every bench but ``ideal`` runs this same code."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from testbed.control import messages as m
from testbed.control.hub import Hub, open_hub
from testbed.core.errors import BenchError
from testbed.core.scheme import LinkStatistics, Scheme
from testbed.core.units import Array, db
from testbed.core.uplink import Job, Reports, Sum
from testbed.uplink.coherent import CoherentSum
from testbed.uplink.levels import Scale
from testbed.uplink.shots import Shots
from testbed.uplink.sounder import Sounder
from testbed.uplink.wiring import SERVER_NODE, Wiring


class RadioUplink:
    def __init__(self, shots: Shots, after_compute: Callable[[], object] | None) -> None:
        self.shots = shots
        self._after_compute = after_compute
        # A room is taken to be still; only a simulated or overlaid channel has the declared fading.
        physical = shots.wiring.channel == "physical"
        self._rician_k = math.inf if physical else shots.job.experiment.channel.rician_k
        self.sounder = Sounder(shots, self._rician_k)
        self._norms = np.zeros(shots.job.experiment.devices)

    @cached_property
    def statistics(self) -> LinkStatistics:
        """Measured when first asked for; until then nothing has gone on the air."""
        shots, sounder = self.shots, self.sounder
        sounder.survey()
        self._start_up = shots.take_tally()
        scale = Scale.of(shots)
        self._coherent = CoherentSum(shots, sounder, scale)
        return replace(
            shots.job.statistics((sounder.mean_reach / scale.per_gain) ** 2, self._rician_k),
            noise_psd_w_per_hz=scale.noise_psd_w_per_hz(sounder.noise_power),
        )

    def describe(self) -> dict[str, Any]:
        shots, wiring = self.shots, self.shots.wiring
        radios = [
            {"driver": radio.spec.driver, "address": radio.spec.address, "devices": radio.devices}
            | asdict(shots.states[index].settings)
            for index, radio in enumerate(wiring.radios)
        ]
        server = {"driver": wiring.server.driver, "address": wiring.server.address}
        return {
            "channel": wiring.channel,
            "overlapping_radios": len(radios),
            "measured_path_gains_db": [db(gain) for gain in self.statistics.path_gains],
            "start_up_airtime_s": self._start_up.airtime_s,
            "server": server | asdict(shots.states[m.SERVER_RADIO].settings),
            "radios": radios,
        }

    def prepare(self, round_index: int, model: Array, collect: bool) -> Reports:
        command = m.Prepare(round_index, model, collect)
        replies = self.shots.hub.ask(dict.fromkeys(self.shots.wiring.device_nodes, command))
        if self._after_compute:
            self._after_compute()
        reports = [reply.reports for reply in replies.values()]
        self._norms = np.concatenate([report.norms for report in reports])
        return Reports(
            np.concatenate([report.losses for report in reports]),
            self._norms,
            np.concatenate([report.vectors for report in reports]) if collect else None,
        )

    def carry(self, round_index: int, scheme: Scheme) -> Sum:
        estimate, plan, details = self._coherent.carry(round_index, scheme, self._norms)
        tally = self.shots.take_tally()
        details |= {"shots": tally.shots, "repeats": tally.repeats}
        return Sum(estimate, plan, tally.airtime_s, details)


@contextmanager
def open_shots(job: Job, wiring: Wiring) -> Iterator[Shots]:
    """Start the nodes and have them open and configure their radios."""
    with open_hub(job.bench.control, [SERVER_NODE, *wiring.device_nodes]) as hub:
        yield Shots(hub, job, wiring, _set_up(hub, job, wiring))


@contextmanager
def open_radio_uplink(
    job: Job, wiring: Wiring, after_compute: Callable[[], object] | None = None
) -> Iterator[RadioUplink]:
    with open_shots(job, wiring) as shots:
        yield RadioUplink(shots, after_compute)


def _set_up(hub: Hub, job: Job, wiring: Wiring) -> dict[int, m.RadioState]:
    orders = {SERVER_NODE: [m.RadioOrder(m.SERVER_RADIO, wiring.server.model_dump_json(), [])]}
    for index, radio in enumerate(wiring.radios):
        order = m.RadioOrder(index, radio.spec.model_dump_json(), radio.devices)
        orders.setdefault(radio.node, []).append(order)
    files = job.experiment.model_dump_json(), job.bench.model_dump_json()
    overlay = wiring.channel == "overlay"
    replies = hub.ask(
        {
            node: m.Setup(*files, job.dimension, job.payload, overlay, radios)
            for node, radios in orders.items()
        }
    )
    states = {index: state for reply in replies.values() for index, state in reply.radios.items()}
    rates_hz = sorted({state.settings.sample_rate_hz for state in states.values()})
    if not math.isclose(rates_hz[0], rates_hz[-1], rel_tol=1e-7):
        raise BenchError(
            f"the radios run at different rates, {rates_hz[0]:.1f} and {rates_hz[-1]:.1f} S/s; "
            "set a sample_rate_hz that all of them can do exactly"
        )
    return states
