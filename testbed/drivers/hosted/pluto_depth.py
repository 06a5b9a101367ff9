"""How deep a stream's queue is: as short as the computer's pauses allow. All is in samples."""

from collections.abc import Sequence
from typing import NamedTuple

_FIRST_MARGIN = 3.0
"""The first pauses are measured before any shot loads the computer."""
_MARGIN = 1.25
_MOST_STEPS_UP = 2
"""One long pause says little about the next."""
_BACKLOG_BLOCKS, _BACKLOGS_IN_A_ROW = 10, 4
_FIRST_QUIET_S, _LONGEST_QUIET_S = 4.0, 128.0


class Queue(NamedTuple):
    block: int
    buffers: int

    @property
    def samples(self) -> int:
        """The most that lies between a count and the antenna: the kernel's buffers and ours."""
        return (self.buffers + 1) * self.block

    @property
    def pause(self) -> int:
        """The longest that it outlasts."""
        return (self.buffers - 1) * self.block


class Depth:
    """A gap takes it up a ladder of queues, and a quiet time down to one that would do.

    A step down costs a shot and a ranging, so each doubles the quiet time that the next needs.
    A queue that ``receives`` also goes up if it keeps falling far behind: its short blocks then
    gain nothing, and only load the computer.
    """

    def __init__(self, ladder: Sequence[Queue], rate_hz: float, receives: bool = False) -> None:
        self.ladder = ladder
        self._rate_hz, self._receives = rate_hz, receives
        self._quiet_s = _FIRST_QUIET_S
        self._step = self._since = self._longest_pause = self._backlogs = 0

    @property
    def queue(self) -> Queue:
        return self.ladder[self._step]

    def start(self, pause: int) -> None:
        self._step = self._outlasting(_FIRST_MARGIN * pause)

    def watch_from(self, tick: int) -> None:
        self._since, self._longest_pause = tick, 0

    def note(self, tick: int, pause: int, gap: bool) -> None:
        """``pause`` is the longest since the last call."""
        self._longest_pause = max(self._longest_pause, pause)
        behind = self._receives and pause > self._bearable(self.queue)
        self._backlogs = self._backlogs + 1 if behind else 0
        if gap or self._backlogs == _BACKLOGS_IN_A_ROW:
            self._backlogs = 0
            steps = min(max(self._outlasting(pause) - self._step, 1), _MOST_STEPS_UP)
            self._step = min(self._step + steps, len(self.ladder) - 1)
        elif tick - self._since < self._quiet_s * self._rate_hz:
            return
        elif (step := self._outlasting(_MARGIN * self._longest_pause)) < self._step:
            self._step, self._quiet_s = step, min(2 * self._quiet_s, _LONGEST_QUIET_S)
        self.watch_from(tick)

    def _bearable(self, queue: Queue) -> int:
        return min(queue.pause, _BACKLOG_BLOCKS * queue.block) if self._receives else queue.pause

    def _outlasting(self, pause: float) -> int:
        enough = (step for step, queue in enumerate(self.ladder) if self._bearable(queue) >= pause)
        return next(enough, len(self.ladder) - 1)
