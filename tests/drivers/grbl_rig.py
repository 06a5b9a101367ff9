"""An emulated GRBL controller, set up as a user would: by sending it our settings file."""

from contextlib import closing, contextmanager

import numpy as np
import serial

from sim_backend.emulators.grbl import GrblEmulator
from sim_backend.emulators.grbl.mechanism import Mechanism
from testbed.core.config.stage import StageSpec
from testbed.core.stage import Rail
from testbed.drivers.grbl_settings import firmware_files
from testbed.drivers.opening import open_stage

CARRIAGES = {"grbl": 3, "grblhal": 8}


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


@contextmanager
def controller(flavour="grbl", configured=True):
    """The emulator, with carriages left anywhere, and the bench's section for it."""
    carriages = CARRIAGES[flavour]
    mechanism = Mechanism(np.linspace(13.37, 431.9, carriages), length_mm=600, pitch_mm=40)
    with closing(GrblEmulator(flavour, mechanism, speedup=200)) as emulator:
        spec = StageSpec(
            driver="grbl",
            port=emulator.port,
            carriages=carriages,
            length_m=0.6,
            home_pitch_m=0.04,
            homing_speed_m_s=0.2,
        )
        if configured:
            with terminal(emulator) as port:
                for line in firmware_files(spec)["grbl.txt"].splitlines():
                    assert ask(port, line)[-1] == "ok", line
            with emulator.lock:
                emulator.firmware.power_on()
        yield emulator, spec


@contextmanager
def grbl_stage(flavour="grbl"):
    rail = Rail(CARRIAGES[flavour], 0.6, 0.0625)
    with controller(flavour) as (emulator, spec), closing(open_stage(spec, rail, 0)) as stage:
        yield emulator, stage
