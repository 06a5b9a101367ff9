"""The ``ideal`` bench: the papers' equations, with perfect channel knowledge and no pilots."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sim_backend.channels.fading import BlockFading
from sim_backend.ideal_array import IdealRig
from sim_backend.ideal_drawn import DrawnChannel, DrawnRig
from sim_backend.ideal_equalizers import Equalized
from sim_backend.ideal_sums import IdealSum, value_noise
from testbed.antenna.steering import Steering
from testbed.codings.encoder import Encoder
from testbed.core.reports import Assignment, Evaluation, Reports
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
from testbed.modem.equalizer import reach_at


class IdealUplink:
    radios = None

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self._fading = BlockFading(config.experiment)
        self.round_airtime_s = config.symbols / config.experiment.link.bandwidth_hz
        self._symbols: Array = np.zeros((config.experiment.devices, 0), np.float32)
        self._airtime_s: float | None = 0.0
        """Unknown after a checkpoint that lacks it, until a round shows what each one takes."""
        self._drawn: DrawnChannel | None = None
        self._rig: IdealRig | None = None
        self.steering: Steering | None = None
        array, channel = config.experiment.array, config.experiment.channel
        self._path_gains = gains = self._fading.path_gains
        if array and channel.by_formula:
            self._rig = IdealRig(config)
            self.steering = Steering(config, self._rig, known=self._rig.field)
        elif not channel.in_blocks:
            self._drawn = drawn = DrawnChannel(config)
            self._path_gains = drawn.channels.channel.path_gains
            gains = gains if channel.by_formula else drawn.channels.law.reach_gains
            if array:
                self._rig = DrawnRig(config, drawn)
                self.steering = Steering(config, self._rig)
        self.statistics = config.statistics(
            *(self.steering.start() if self.steering else (gains, None))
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
            "true_path_gains_db": [db(gain) for gain in self._path_gains],
        }

    def prepare(self, work: Assignment) -> Reports:
        self._symbols, reports = self._encoder.prepare(work)
        return reports

    def evaluate(self, round_index: int, model: Array) -> tuple[Evaluation, ...]:
        return self._encoder.evaluate(round_index, model)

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
        responses, factors = self._responses(round_index), None
        channels, selective = responses[:, 0], responses.shape[1] > 1
        floors = self._drawn.channels.law.floors if self._drawn and selective else np.zeros(0)
        gains = reach_at(responses, floors) * responses.any(axis=1) if selective else abs(channels)
        draw = round_draw(config.experiment.seed, round_index, config.trial)
        each = np.broadcast_to(abs(responses), (len(gains), config.bench.modem.subcarriers))
        plan = plan_for(
            ChannelKnowledge(
                round_index, gains, draw, reports.planning_norms, subcarrier_gains=each
            )
        )
        if selective:
            energy_j = config.experiment.link.symbol_energy_j
            equalized = Equalized.of(responses, floors, plan, reports, energy_j)
            channels, factors = equalized.reach, equalized.factors
        sent = self._symbols, reports, factors
        result = IdealSum(config, round_index, plan, channels, *sent).carried()
        if self._airtime_s is None:
            self._airtime_s = (round_index - 1) * result.airtime_s
        self._airtime_s += result.airtime_s
        return replace(result, details=result.details | details, responses=responses)

    def realize(self, round_index: int, trials: Trials) -> tuple[ChannelKnowledge, Array]:
        assert self._drawn is None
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

    def _responses(self, round_index: int) -> Array:
        """complex ``[devices, subcarriers]``, or ``[devices, 1]`` of a flat channel."""
        if self._drawn is None:
            return self._coefficients(round_index, Trials.up_to(self.config.trial))[-1, :, None]
        responses = self._drawn.responses(round_index)
        return self.steering.beam.conj() @ responses if self.steering else responses[:, 0]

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
