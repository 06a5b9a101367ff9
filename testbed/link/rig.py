"""The server's array, as steering sees it: a stage at the server's node, and pilots."""

import time

import numpy as np

from testbed.antenna.ageing import Ageing
from testbed.antenna.mounting import fixed_on_stage, stage_rail
from testbed.core.array_rig import ArraySounding
from testbed.core.drive import Drive
from testbed.core.errors import BenchError, InfeasibleSettings
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.link.levels import Scale
from testbed.link.sounder import Sounder
from testbed.link.state import LinkState
from testbed.link.wiring import SERVER_NODE, Wiring
from testbed.net import messages as m


def require_array(config: RunConfig, wiring: Wiring) -> None:
    """Refuse, before any node starts, an array that this bench cannot stand for."""
    array = config.experiment.array
    if array is None:
        return
    if wiring.channel == "physical" and array.moves and config.bench.stage.simulated:
        raise InfeasibleSettings(
            "a simulated stage moves no real antenna; set the bench's channel = 'overlay' or its "
            "stage.driver, or the experiment's array.movable = false"
        )
    if rail := stage_rail(config):
        if array.moves:
            Drive(config.bench.stage, rail)  # It refuses a rail that does not fit the stage.
        else:
            fixed_on_stage(config, rail)


class RadioRig:
    def __init__(self, link: LinkState, sounder: Sounder) -> None:
        config, array = link.config, link.config.experiment.array
        assert array is not None
        antennas = array.antennas
        channels = link.states[m.SERVER_RADIO].capabilities.rx_channels
        if link.wiring.channel != "overlay" and channels != antennas:
            plain = config.experiment.link.server_antennas
            raise InfeasibleSettings(
                f"{'link.server_antennas' if plain else 'array.antennas'} = {antennas}, but the "
                f"server's radio has {channels} receive channels; make them agree (a USRP takes "
                "server.options.rx_channels), or set the bench's channel = 'overlay'"
            )
        self._link = link
        self._sounder = sounder
        self._array = array
        self._ageing = Ageing(config.experiment)
        self._drive = (
            Drive(config.bench.stage, array.rail(config.carrier_hz)) if array.moves else None
        )
        self._rail = stage_rail(config)
        self.driver = config.bench.stage.driver if self._rail else None
        self.positions_m = array.standing_m(config.carrier_hz)
        self.sealed: str | None = None
        """A simulated stage's state, which the link stores and passes on, and never reads."""
        self.travelled_s = 0.0
        self.unclocked_s = 0.0
        """The part of that which a simulated stage took, and so no wall clock has seen."""

    def home(self) -> None:
        if not self._rail:
            return
        self._order(m.Move(None))
        if not self._array.moves:
            self.move_to(fixed_on_stage(self._link.config, self._rail))

    def restore(self, sealed: str | None, travelled_s: float | None) -> None:
        """Without ``travelled_s``, a simulated stage's own count stands for it."""
        if sealed and self._rail:
            self.travelled_s = 0.0
            self._order(m.Move(None, sealed))
        if travelled_s is not None:
            self.travelled_s = travelled_s
        self._age(self._ageing.after(self.travelled_s))

    def move_to(self, positions_m: Array) -> Array:
        self._order(m.Move(np.array(positions_m, float)))
        return self.positions_m

    def travel_s(self, start_m: Array, end_m: Array) -> float:
        assert self._drive
        return self._drive.travel_s(start_m, end_m)

    def sound(self, round_index: int | None) -> ArraySounding:
        if self._link.wiring.channel == "overlay" and self._link.declares_free:
            self._sounder.sound(round_index)  # Antennas that take turns need a fresh frequency.
        estimates = self._sounder.sound(round_index, each_antenna=True).estimates
        assert estimates.antennas is not None
        per_gain = Scale.of(self._link).per_gain
        return ArraySounding(estimates.antennas / per_gain, estimates.error_powers / per_gain**2)

    def sound_fade(self, index: int) -> ArraySounding:
        self._age(self._ageing.at_fade(index))
        sounding = self.sound(0)
        self._age(self._ageing.after(self.travelled_s))
        return sounding

    def _order(self, move: m.Move) -> None:
        link, start_m, started_s = self._link, self.positions_m, time.monotonic()
        moved = link.ask(SERVER_NODE, move)
        if moved.halted:
            raise BenchError(f"{moved.halted}; clear the rail, and the next run or resume homes it")
        if moved.virtual_s is not None:
            moved_s = moved.virtual_s
            self.unclocked_s += moved_s
        elif link.wiring.channel != "simulated":
            moved_s = time.monotonic() - started_s
        else:  # Virtual time stays reproducible: a real stage takes what its settings say.
            moved_s = 0.0 if move.positions_m is None else self.travel_s(start_m, moved.positions_m)
        self.positions_m, self.sealed = moved.positions_m, moved.sealed
        self.travelled_s += moved_s
        if link.wiring.channel == "overlay":  # Each node has its own, and no way to the stage.
            link.instruct(m.Place(moved.positions_m, moved.sealed))
        self._age(self._ageing.after(self.travelled_s), moved_s)

    def _age(self, rounds: float, moved_s: float = 0.0) -> None:
        """A node that joins again is told the age, and a move's time does not pass twice."""
        link = self._link
        if moved_s and link.wiring.channel == "simulated":
            link.ask(SERVER_NODE, m.Age(rounds, moved_s))
        if link.wiring.channel != "physical":
            link.instruct(m.Age(rounds))
