"""A rack of emulated radios in a process of its own."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sim_backend.emulators.rack import serve
from testbed.core.config.bench import Bench
from testbed.core.errors import BenchError, InputError, UserFacingError
from testbed.processes.children import child, end_with_parent
from testbed.processes.watching import Watch

_SWITCH_S = 0.0005
"""Radios do not wait for each other, but their threads here do, for 5 ms by default."""


@contextmanager
def running_rack(bench: Bench, seed: int, watch: Watch | None = None) -> Iterator[Bench]:
    """Start the rack's process, and give the bench that lists its radios."""
    if bench.simulation.faults:
        raise InputError("simulation.faults strike simulated radios only; use the bench 'sim'")
    with (
        child("sim_backend.emulators.process", str(seed), piped=True) as process,
        (watch or Watch(bench.control.lease_s)).over(process, "the emulated radios' process"),
    ):
        assert process.stdin and process.stdout
        print(bench.model_dump_json(), file=process.stdin, flush=True)
        answer = process.stdout.readline().strip()
        if not answer.startswith("{"):
            process.wait()
            raise BenchError(answer or "the emulators did not start")
        listed = Bench.model_validate_json(answer)
        listed.note(bench.given)
        yield listed


def _main() -> None:
    bench = Bench.model_validate_json(sys.stdin.readline())
    end_with_parent()
    sys.setswitchinterval(_SWITCH_S)
    try:
        with serve(bench, int(sys.argv[1])) as rack:
            print(rack.bench.model_dump_json(), flush=True)
            signal.pause()
    except UserFacingError as error:
        print(error, flush=True)


if __name__ == "__main__":
    _main()
