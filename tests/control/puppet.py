"""A real node process whose agent only writes down what it does, and misbehaves on request.

``ReadClock(n)`` is the command numbered n. The negative numbers below are the misbehaviours.
"""

import ctypes
import signal
import sys
import time
from pathlib import Path

from testbed.core.errors import BenchError, InputError
from testbed.core.radio import Ticks
from testbed.net import messages as m
from testbed.net.connection import Address
from testbed.net.keys import ClientKeys
from testbed.node.process import serve
from testbed.processes.children import unwind_on_termination

LEASE_S = 3.0
FAIL, BAD_INPUT, BUG, THINK, HANG, STICK = range(-6, 0)


def hold_the_interpreter(seconds):
    """As a native solver does: no other Python thread runs meanwhile."""
    ctypes.PyDLL(None).usleep(round(1e6 * seconds))


class Puppet:
    def __init__(self, diary):
        self.diary = diary
        self.note("fresh")

    def note(self, event):
        with self.diary.open("a") as file:
            print(time.monotonic(), event, file=file)

    def handle(self, command):
        if isinstance(command, m.Prepare):
            return m.Clocked(
                Ticks(command.work.model.size, int(command.work.model.sum())), m.Leads(0, 0)
            )
        self.note(command.radio)
        if command.radio == FAIL:
            raise BenchError("the radio is gone")
        if command.radio == BAD_INPUT:
            raise InputError("there is no such file")
        if command.radio == BUG:
            raise KeyError("oops")
        if command.radio == THINK:
            hold_the_interpreter(1.4 * LEASE_S)
        if command.radio == STICK:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        if command.radio in (HANG, STICK):
            time.sleep(600)
        return m.Clocked(Ticks(command.radio, 0), m.Leads(0, 0))

    def make_safe(self):
        self.note("safe")

    def close(self):
        self.note("closed")


if __name__ == "__main__":
    diary, name, endpoint, keys, stay = sys.argv[1:]
    unwind_on_termination()
    address = Address.checked(endpoint, ClientKeys.read(Path(keys), name) if keys else None)
    try:
        serve(name, address, lambda: Puppet(Path(diary)), stay=bool(stay))
    except BenchError as error:
        sys.exit(str(error))
