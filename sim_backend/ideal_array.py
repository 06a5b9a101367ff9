"""The ``ideal`` bench's array: true channels, at fixed antennas or on a simulated stage."""

from typing import Any

import numpy as np

from sim_backend.channels.array import ArrayChannel
from sim_backend.stage import SimStage
from testbed.antenna.ageing import Ageing
from testbed.antenna.each_round import aims_each_round
from testbed.antenna.problem import Field
from testbed.antenna.steering import Steering
from testbed.core.array_rig import ArraySounding
from testbed.core.config.array import wavelength_m
from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.core.scheme import Trials
from testbed.core.units import Array
from testbed.plugins.declarations import declared_by


class IdealRig:
    def __init__(self, config: RunConfig) -> None:
        experiment, spec = config.experiment, config.bench.stage
        assert experiment.array is not None
        if not spec.simulated:
            raise InputError(
                f"stage.driver: bench '{config.bench.name}' has no antennas for a real stage to "
                "carry; use driver = 'sim'"
            )
        # An array that is aimed once is part of the deployment, which all trials share.
        self._deployment = ArrayChannel(experiment, config.carrier_hz)
        follows = declared_by(experiment.scheme).steers or aims_each_round(experiment)
        self.channel = ArrayChannel(experiment, config.carrier_hz, config.trial * follows)
        self._ageing = Ageing(experiment)
        self._wavelength_m = wavelength_m(config.carrier_hz)
        self._fixed_m = experiment.array.standing_m(config.carrier_hz)
        self.stage: SimStage | None = None
        if experiment.array.moves:
            self.stage = SimStage(spec, experiment.array.rail(config.carrier_hz), experiment.seed)
            self.stage.home()

    @property
    def positions_m(self) -> Array:
        return self.stage.positions_m if self.stage else self._fixed_m

    @property
    def travelled_s(self) -> float:
        return self.stage.elapsed_s if self.stage else 0.0

    def state(self) -> dict[str, Any] | None:
        return self.stage.state() if self.stage else None

    def restore(self, state: dict[str, Any] | None) -> None:
        if self.stage and state:
            self.stage.restore(state)

    def move_to(self, positions_m: Array) -> Array:
        assert self.stage
        return self.stage.move_to(positions_m)

    def travel_s(self, start_m: Array, end_m: Array) -> float:
        assert self.stage
        return self.stage.travel_s(start_m, end_m)

    def sound(self, round_index: int | None) -> ArraySounding:
        return self._sounded(self.channel, self._time(round_index))

    def sound_fade(self, index: int) -> ArraySounding:
        return self._sounded(self._deployment, self._ageing.at_fade(index))

    def field(self, round_index: int | None) -> Field:
        amplitudes = self.channel.amplitudes(self._time(round_index))[:, None]
        return Field(amplitudes, self.channel.cosines, self._wavelength_m)

    def through(self, beam: Array, round_index: int, trials: Trials) -> Array:
        """q^H h, complex ``[trials, devices]``."""
        by_path = self.channel.responses(self._true_positions_m) @ beam.conj()
        time = round_index + self._ageing.after(self.travelled_s)
        return np.sum(self.channel.of_trials(time, trials) * by_path, axis=-1)

    def aimed(self, steering: Steering, round_index: int, trials: Trials) -> Array:
        """Likewise, through the beam that each trial's own round would have."""
        if not (beams := steering.each_round):
            return self.through(steering.beam, round_index, trials)
        time = round_index + self._ageing.after(self.travelled_s)
        responses = self.channel.responses(self._true_positions_m)
        channels = np.einsum("tul,uln->tun", self.channel.of_trials(time, trials), responses)
        return np.einsum("tun,tn->tu", channels, beams.of(channels, round_index).conj())

    @property
    def _true_positions_m(self) -> Array:
        return self.stage.true_positions_m if self.stage else self._fixed_m

    def _time(self, round_index: int | None) -> float | None:
        return None if round_index is None else round_index + self._ageing.after(self.travelled_s)

    def _sounded(self, channel: ArrayChannel, time: float | None) -> ArraySounding:
        channels = channel.coefficients(time, self._true_positions_m)
        return ArraySounding(channels, np.zeros(len(channels)))
