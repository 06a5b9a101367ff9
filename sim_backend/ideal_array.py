"""The ``ideal`` bench's array: true channels, on a simulated stage."""

import numpy as np

from sim_backend.array_channel import ArrayChannel
from sim_backend.stage import SimStage
from testbed.antenna.problem import Field
from testbed.core.array_rig import ArraySounding
from testbed.core.config.array import wavelength_m
from testbed.core.errors import InputError
from testbed.core.scheme import Trials
from testbed.core.units import Array
from testbed.core.uplink import Job


class IdealRig:
    def __init__(self, job: Job) -> None:
        experiment, spec = job.experiment, job.bench.stage
        assert experiment.array is not None
        if spec.driver != "sim":
            raise InputError(
                f"stage.driver: bench '{job.bench.name}' has no antennas for a real stage to "
                "carry; use driver = 'sim'"
            )
        self.channel = ArrayChannel(experiment, job.carrier_hz)
        self.stage = SimStage(spec, experiment.array.rail(job.carrier_hz), experiment.seed)
        self.stage.home()
        self._wavelength_m = wavelength_m(job.carrier_hz)

    @property
    def positions_m(self) -> Array:
        return self.stage.positions_m

    def move_to(self, positions_m: Array) -> Array:
        return self.stage.move_to(positions_m)

    def travel_s(self, start_m: Array, end_m: Array) -> float:
        return self.stage.travel_s(start_m, end_m)

    def sound(self, round_index: int | None) -> ArraySounding:
        channels = self.channel.coefficients(round_index, self.stage.true_positions_m)
        return ArraySounding(channels, np.zeros(len(channels)))

    def field(self, round_index: int | None) -> Field:
        amplitudes = self.channel.amplitudes(round_index)[:, None]
        return Field(amplitudes, self.channel.cosines, self._wavelength_m)

    def through(self, beam: Array, round_index: int, trials: Trials) -> Array:
        """q^H h, complex ``[trials, devices]``."""
        by_path = self.channel.responses(self.stage.true_positions_m) @ beam.conj()
        return np.sum(self.channel.of_trials(round_index, trials) * by_path, axis=-1)
