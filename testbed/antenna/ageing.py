"""What the stage's travel does to a simulated channel."""

import math

from testbed.core.config.experiment import Experiment
from testbed.plugins.declarations import declared_by


class Ageing:
    """How far a simulated channel runs ahead of the round's number, in rounds."""

    def __init__(self, experiment: Experiment) -> None:
        assert experiment.array is not None
        self._array, self._steers = experiment.array, declared_by(experiment.scheme).steers

    def after(self, travel_s: float) -> float:
        """An array that is aimed once starts on a whole round. Half a round more would put each
        fade between two draws, and so make independent rounds alike."""
        rounds = travel_s / self._array.round_s
        return rounds if self._steers else float(math.floor(rounds))

    def at_fade(self, index: int) -> float:
        """Before the first round."""
        return float(-(index + 1) * self._array.coherence_rounds)
