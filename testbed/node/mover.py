"""The server's side of a move. A simulated channel learns here where the antennas really are."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from testbed.core.radio import Scene
from testbed.core.stage import NotHomed, Stage
from testbed.core.units import Array
from testbed.net import messages as m

_TRUTH = "true_positions_m"


class Mover:
    def __init__(self, stage: Stage, simulated: bool, scenes: Sequence[Scene]) -> None:
        self.stage = stage
        self._simulated: Any = stage if simulated else None
        self._scenes = scenes

    def move(self, command: m.Move) -> m.Moved:
        """A stall is an answer and not a failure, so that no restart homes the stage unasked."""
        stage, simulated, halted = self.stage, self._simulated, None
        started_s = simulated.elapsed_s if simulated and not command.sealed else 0.0
        try:
            if command.sealed:
                simulated.restore(json.loads(command.sealed))
            elif command.positions_m is None:
                stage.home()
            else:
                stage.move_to(command.positions_m)
        except NotHomed as error:
            halted = str(error)
        moved = m.Moved(stage.positions_m, halted)
        if simulated:
            sealed = json.dumps(simulated.state() | {_TRUTH: simulated.true_positions_m.tolist()})
            moved = m.Moved(stage.positions_m, halted, simulated.elapsed_s - started_s, sealed)
        for scene in self._scenes:
            scene.place(true_positions_m(moved))
        return moved


def true_positions_m(told: m.Moved | m.Place) -> Array:
    return np.array(json.loads(told.sealed)[_TRUTH]) if told.sealed else told.positions_m
