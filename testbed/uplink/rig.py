"""The server's array, as steering sees it: a stage at the server's node, and pilots."""

import numpy as np

from testbed.control import messages as m
from testbed.core.array_rig import ArraySounding
from testbed.core.drive import Drive
from testbed.core.errors import BenchError, InputError
from testbed.core.units import Array
from testbed.core.uplink import Job
from testbed.uplink.levels import Scale
from testbed.uplink.shots import Shots
from testbed.uplink.sounder import Sounder
from testbed.uplink.wiring import SERVER_NODE, Wiring


def require_array(job: Job, wiring: Wiring) -> None:
    """Refuse, before any node starts, an array that this bench cannot stand for."""
    if job.experiment.array is None:
        return
    if wiring.channel == "overlay" and job.bench.clock == "free":
        raise InputError(
            "an overlaid array is sounded one antenna after another, which free clocks do not "
            "allow; use a bench with clock = 'shared'"
        )
    if (
        wiring.channel == "physical"
        and job.experiment.array.movable
        and job.bench.stage.driver == "sim"
    ):
        raise InputError(
            "a simulated stage moves no real antenna; set the bench's channel = 'overlay' or its "
            "stage.driver, or the experiment's array.movable = false"
        )


class RadioRig:
    def __init__(self, shots: Shots, sounder: Sounder) -> None:
        job = shots.job
        assert job.experiment.array is not None
        antennas = job.experiment.array.antennas
        channels = shots.states[m.SERVER_RADIO].capabilities.rx_channels
        if shots.wiring.channel != "overlay" and channels != antennas:
            raise InputError(
                f"array.antennas = {antennas}, but the server's radio has {channels} receive "
                "channels; make them agree, or set the bench's channel = 'overlay'"
            )
        self._shots = shots
        self._sounder = sounder
        self._drive = Drive(job.bench.stage, job.experiment.array.rail(job.carrier_hz))
        self.positions_m: Array = np.zeros(antennas)
        self.stage_json: str | None = None
        """A simulated stage's state, for a checkpoint."""

    def home(self) -> None:
        self._order(m.Move(None))

    def restore(self, stage_json: str | None) -> None:
        if stage_json:
            self._order(m.Move(None, stage_json))

    def move_to(self, positions_m: Array) -> Array:
        self._order(m.Move(np.array(positions_m, float)))
        return self.positions_m

    def travel_s(self, start_m: Array, end_m: Array) -> float:
        return self._drive.travel_s(start_m, end_m)

    def sound(self, round_index: int | None) -> ArraySounding:
        estimates = self._sounder.sound(round_index, each_antenna=True).estimates
        assert estimates.antennas is not None
        per_gain = Scale.of(self._shots).per_gain
        return ArraySounding(estimates.antennas / per_gain, estimates.error_powers / per_gain**2)

    def _order(self, move: m.Move) -> None:
        moved = self._shots.hub.ask_one(SERVER_NODE, move)
        if moved.halted:
            raise BenchError(f"{moved.halted}; clear the rail, and the next run or resume homes it")
        self.positions_m, self.stage_json = moved.positions_m, moved.stage_json
        if self._shots.wiring.channel != "physical":
            self._shots.instruct(m.Place(moved.pose))
