"""How much more than the radios' own lead a shot gets, on a computer that is sometimes late."""

from dataclasses import dataclass

_STEP = 1.5
_MOST = 8.0
_LEAST_PATIENCE, _MOST_PATIENCE = 4, 64


@dataclass
class Lead:
    """It grows a step with each late shot, and goes back a step after some that were on time.

    If going back makes a shot late, the next try waits twice as long.
    """

    factor: float = 1.0
    patience: int = _LEAST_PATIENCE
    on_time: int = 0
    on_trial: bool = False

    def note(self, late: bool) -> None:
        self.on_time += 1
        if late:
            self.patience = min(self.patience * (1 + self.on_trial), _MOST_PATIENCE)
            self.factor, self.on_time, self.on_trial = min(self.factor * _STEP, _MOST), 0, False
        elif self.on_time >= self.patience:
            if self.on_trial or self.factor == 1:
                self.patience = max(self.patience // 2, _LEAST_PATIENCE)
            self.on_time, self.on_trial = 0, self.factor > 1
            self.factor = max(self.factor / _STEP, 1.0)
