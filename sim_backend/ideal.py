"""The ``ideal`` bench: the papers' equations, with perfect channel knowledge and no pilots."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sim_backend.channels.fading import BlockFading
from sim_backend.ideal_array import IdealRig
from sim_backend.ideal_sums import IdealSum, value_noise
from testbed.antenna.steering import Steering
from testbed.codings.encoder import Encoder
from testbed.core.reports import Assignment, Reports
from testbed.core.run_config import RunConfig
from testbed.core.scheme import (
    ChannelKnowledge,
    PlanFor,
    Trials,
    round_draw,
    round_draws,
)
from testbed.core.sums import Sum
from testbed.core.units import Array, db
from testbed.learning.workloads import workload_for


class IdealUplink:
    radios = None

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self._fading = BlockFading(config.experiment)
        self.round_airtime_s = config.symbols / config.experiment.link.bandwidth_hz
        self._symbols: Array = np.zeros((config.experiment.devices, 0), np.float32)
        self._airtime_s: float | None = 0.0
        """Unknown after a checkpoint that lacks it, until a round shows what each one takes."""
        self._rig = IdealRig(config) if config.experiment.array else None
        self.steering = self._rig and Steering(config, self._rig, known=self._rig.field)
        unsteered = (self._fading.path_gains, None)
        self.statistics = config.statistics(
            *(self.steering.start() if self.steering else unsteered)
        )

    @property
    def elapsed_s(self) -> float:
        """Airtime and travel: the equations take no time to sound, scan or compute."""
        return (self._airtime_s or 0.0) + self.travel_s

    @property
    def travel_s(self) -> float:
        return self._rig.travelled_s if self._rig else 0.0

    def describe(self) -> dict[str, Any]:
        return {
            "channel": "ideal",
            "overlapping_radios": 0,
            "true_path_gains_db": [db(gain) for gain in self._fading.path_gains],
        }

    def prepare(self, work: Assignment) -> Reports:
        self._symbols, reports = self._encoder.prepare(work)
        return reports

    def keep_memory(self) -> None:
        self._encoder.keep()

    def sum(
        self, round_index: int, plan_for: PlanFor, reports: Reports, counts: Array | None = None
    ) -> Sum:
        details: dict[str, Any] = {}
        if self.steering:
            aim = self.steering.aim(round_index, self.statistics, counts)
            plan_for, details = aim.told_to(plan_for), aim.details
        config = self.config
        channels = self._coefficients(round_index, Trials.up_to(config.trial))[-1]
        gains, draw = abs(channels), round_draw(config.experiment.seed, round_index, config.trial)
        flat = np.broadcast_to(gains[:, None], (len(gains), config.bench.modem.subcarriers))
        plan = plan_for(
            ChannelKnowledge(
                round_index, gains, draw, reports.planning_norms, subcarrier_gains=flat
            )
        )
        result = IdealSum(config, round_index, plan, channels, self._symbols, reports).carried()
        if self._airtime_s is None:
            self._airtime_s = (round_index - 1) * result.airtime_s
        self._airtime_s += result.airtime_s
        return replace(result, details=result.details | details)

    def realize(self, round_index: int, trials: Trials) -> tuple[ChannelKnowledge, Array]:
        if self._rig and self.steering:
            gains = np.abs(self._rig.aimed(self.steering, round_index, trials))
        else:
            gains = np.abs(self._coefficients(round_index, trials))
        draws = round_draws(self.config.experiment.seed, round_index, trials)
        rng = trials.generator(self.config.experiment.seed, "ideal noise", round_index)
        noise = value_noise(self.config, rng, trials.count, self.config.dimension)
        return ChannelKnowledge(round_index, gains, draws), noise

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"airtime_s": self._airtime_s}
        if self._rig and self.steering:
            state |= {"stage": self._rig.state(), "steering": self.steering.state()}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        self._airtime_s = state.get("airtime_s")
        if self._rig and self.steering:
            self._rig.restore(state["stage"])
            self.steering.restore(state["steering"])

    def _coefficients(self, round_index: int, trials: Trials) -> Array:
        """h, or behind an array q^H h: complex ``[trials, devices]``."""
        if self._rig and self.steering:
            return self._rig.through(self.steering.beam, round_index, trials)
        return self._fading.of_trials(round_index, trials)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(
            self.config, workload_for(self.config), range(self.config.experiment.devices)
        )


def open_ideal(config: RunConfig) -> AbstractContextManager[IdealUplink]:
    return nullcontext(IdealUplink(config))
