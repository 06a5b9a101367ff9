"""How long an emulated radio stays turned up after one of a run's processes is struck."""

import signal
import time

import psutil

from sim_backend.emulators.rack import serve
from testbed.core.config.writing import commented_toml
from tests.control.rig import running
from tests.drivers.waiting import ended, eventually
from tests.support import COMMAND, bench


def silent(emulator):
    emission = emulator.emission()
    return emission.quiet and emission.attenuated


def seconds_to_silence(name, victim, ending, folder):
    """Also sees that the run then ends by itself, and that no process is left."""
    with serve(bench("emulation.radios=1", "control.restarts=0", base=name), 0) as rack:
        (folder / "lab.toml").write_text(commented_toml(rack.bench, "Emulated."))
        transmitter = rack.emulators[1]
        test = ["link-test", "--bench", folder / "lab.toml", "--devices", 1, "--shots", 9999]
        with running([*COMMAND, *test]) as run:
            eventually(lambda: run.poll() or transmitter.emission().bursts >= 3, 300)
            assert not transmitter.emission().attenuated
            controller = psutil.Process(run.pid)
            family = controller.children(recursive=True)
            (node,) = [each for each in controller.children() if "devices-0" in each.cmdline()]
            target = {"controller": controller, "node": node, "host": node.children()[0]}[victim]
            target.send_signal(signal.Signals[ending])
            struck_at = time.monotonic()
            eventually(lambda: silent(transmitter), 60)
            seconds = time.monotonic() - struck_at
            run.send_signal(signal.SIGCONT)
            assert run.wait(120) in (1, -signal.SIGKILL)
        eventually(lambda: all(map(ended, family)), 60)
        assert silent(transmitter)
    return seconds
