"""Three computers on one machine: network namespaces, joined by veth and impaired by nftables."""

import ctypes
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.control.rig import running

_TOOLS = ("unshare", "nsenter", "ip", "nft")


class Computer:
    """A namespace without a name. It lasts as long as the process that holds it."""

    def __init__(self, stack):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(
            running(["unshare", "--net", "sh", "-c", "echo; cat"], **pipes)
        )
        if not holder.stdout.readline():
            pytest.skip("this system does not let root make network namespaces")
        self.pid = holder.pid
        self._namespace = Path(f"/proc/{self.pid}/ns/net")
        self.inside = ["nsenter", f"--net={self._namespace}"]
        self.do("ip link set lo up")
        self.do("nft add table inet cable")
        self.do("nft add chain inet cable in '{ type filter hook input priority 0; }'")

    def do(self, command):
        return subprocess.check_output([*self.inside, "sh", "-c", command], text=True)

    def lose(self, **percents):
        """From now on, drop these shares of the packets that arrive on these cables."""
        rule = "add rule inet cable in iifname {} numgen random mod 100 <= {} counter drop"
        rules = [rule.format(wire, percent - 1) for wire, percent in percents.items()]
        self.do(f"nft 'flush chain inet cable in; {'; '.join(rules)}'")

    def call(self, function):
        """In a thread of the test's own that has moved to this computer. Returns a future."""

        def moved():
            with self._namespace.open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return function()

        pool = ThreadPoolExecutor(1)
        future = pool.submit(moved)
        pool.shutdown(wait=False)
        return future


@contextmanager
def three_computers():
    """The first is at 10.0.K.1 on its cable ``wireK`` to the K-th of the others."""
    if os.geteuid() or not all(map(shutil.which, _TOOLS)):
        pytest.skip(f"network namespaces need root, and {', '.join(_TOOLS)}")
    with ExitStack() as stack:
        centre, *others = computers = [Computer(stack) for _ in range(3)]
        for k, other in enumerate(others, 1):
            centre.do(f"ip link add name wire{k} type veth peer name wire{k} netns {other.pid}")
            for end, computer in enumerate((centre, other), 1):
                computer.do(f"ip addr add 10.0.{k}.{end}/24 dev wire{k}; ip link set wire{k} up")
        yield computers
