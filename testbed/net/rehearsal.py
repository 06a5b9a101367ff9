"""The faults of ``control.faults``. They are real: the node's process is killed or stopped."""

import os
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence

from testbed.core.config.control import NodeFault
from testbed.net import messages as m
from testbed.net.session import Rehearse

# It wakes its parent until that closes the pipe, or has died.
_WAKER = """
import os, select, signal, sys
wait_s = float(sys.argv[1])
while not select.select([0], [], [], wait_s)[0]:
    os.kill(int(sys.argv[2]), signal.SIGCONT)
    wait_s = 0.05
"""


class Schedule:
    """Each fault strikes once, also if its round is repeated."""

    def __init__(self, faults: Sequence[NodeFault]) -> None:
        self.waiting: dict[tuple[int, str], list[NodeFault]] = defaultdict(list)
        for fault in faults:
            self.waiting[fault.round, fault.moment].append(fault)

    def before(self, commands: Iterable[m.Command]) -> list[NodeFault]:
        rounds = [each.work.round for each in commands if isinstance(each, m.Prepare)]
        return self.waiting.pop((rounds[0], "start"), []) if rounds else []

    def after(self, commands: Iterable[m.Command]) -> list[NodeFault]:
        shots = [each.shot for each in commands if isinstance(each, m.Send | m.Listen)]
        rounds = [shot.round for shot in shots if shot.purpose == "data"]
        return self.waiting.pop((rounds[0], "armed"), []) if rounds else []


def suffer(fault: Rehearse) -> None:
    if fault.kind == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    waker = [sys.executable, "-I", "-S", "-c", _WAKER, str(fault.duration_s), str(os.getpid())]
    with subprocess.Popen(waker, stdin=subprocess.PIPE, start_new_session=True):
        signal.raise_signal(signal.SIGSTOP)
