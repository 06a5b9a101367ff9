"""The server's side of a move."""

import json
from typing import Any

from testbed.control import messages as m
from testbed.core.radio import Pose
from testbed.core.stage import NotHomed, Stage


class Mover:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._simulated: Any = stage if getattr(stage, "simulated", False) else None

    def move(self, command: m.Move) -> m.Moved:
        """A stall is an answer and not a failure, so that no restart homes the stage unasked."""
        stage, simulated, halted = self.stage, self._simulated, None
        if command.stage_json and simulated:
            simulated.restore(json.loads(command.stage_json))
        started_s = simulated.elapsed_s if simulated else 0.0
        try:
            if command.positions_m is not None:
                stage.move_to(command.positions_m)
            elif not command.stage_json:
                stage.home()
        except NotHomed as error:
            halted = str(error)
        if not simulated:
            return m.Moved(stage.positions_m, Pose(stage.positions_m, 0.0), halted, None)
        pose = Pose(simulated.true_positions_m, simulated.elapsed_s - started_s)
        return m.Moved(stage.positions_m, pose, halted, json.dumps(simulated.state()))
