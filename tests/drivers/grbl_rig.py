"""An emulated GRBL controller, set up as a user would: by sending it our settings file."""

import re
from contextlib import closing, contextmanager

import numpy as np
import serial

from sim_backend.emulators.grbl import GrblEmulator
from sim_backend.emulators.grbl.mechanism import Mechanism
from testbed.core.config.stage import StageSpec
from testbed.core.stage import Rail
from testbed.drivers.grbl_settings import firmware_files
from testbed.drivers.opening import open_stage

CARRIAGES = {"grbl": 3, "grblhal": 8, "fluidnc": 4}


def ask(port, line):
    """The lines up to and with the answer."""
    port.write(f"{line}\n".encode())
    said = []
    while not said or not said[-1].startswith(("ok", "error", "ALARM")):
        reply = port.readline()
        assert reply, f"no answer to {line}"
        said.append(reply.decode().strip())
    return said


def terminal(emulator):
    return serial.Serial(emulator.port, 115200, timeout=20)


def configure(emulator, spec, flavour):
    files = firmware_files(spec)
    if flavour == "fluidnc":
        emulator.firmware.merge(files["fluidnc.yaml"])
    else:
        with terminal(emulator) as port:
            for_both, for_grblhal = files["grbl.txt"].split("; The rest is for grblHAL")
            for line in for_both.splitlines():
                assert ask(port, line)[-1] == "ok", line
            for line in re.findall(r"^\$.*", for_grblhal, re.M):
                assert ask(port, line)[-1] == ("ok" if flavour == "grblhal" else "error:3"), line
    with emulator.lock:
        emulator.firmware.power_on()


@contextmanager
def controller(flavour="grbl", configured=True, used=True, **changes):
    """The emulator, with carriages left anywhere, and the bench's section for it."""
    section = {"carriages": CARRIAGES.get(flavour, 3), "homing_speed_m_s": 0.2} | changes
    start_mm = np.linspace(13.37, 431.9, section["carriages"])
    mechanism = Mechanism(start_mm, length_mm=600, pitch_mm=40)
    with closing(GrblEmulator(flavour, mechanism, speedup=200, used=used)) as emulator:
        spec = StageSpec(
            driver="grbl", port=emulator.port, length_m=0.6, home_pitch_m=0.04, **section
        )
        if configured:
            configure(emulator, spec, flavour)
        yield emulator, spec


def opened(spec):
    return closing(open_stage(spec, Rail(spec.carriages, 0.6, 0.0625), 0))


@contextmanager
def grbl_stage(flavour="grbl", **changes):
    with controller(flavour, **changes) as (emulator, spec), opened(spec) as stage:
        yield emulator, stage
