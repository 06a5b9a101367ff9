"""Helpers that several test modules share."""

import json
import os
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pytest

import testbed
from sim_backend.backend import open_on_world, sim_wiring
from sim_backend.emulators.process import running_rack
from sim_backend.front_end import Tuning
from sim_backend.medium import Medium
from sim_backend.propagation import Frames, Link, Superposition, propagate
from sim_backend.service import running_world, world_in_process
from sim_backend.world import World
from testbed.cli import run_command
from testbed.codings.guarded import coding_at
from testbed.core.coding import CodingContext, CodingSource
from testbed.core.config.bench import Modem
from testbed.core.config.simulation import Simulation
from testbed.core.reports import Assignment
from testbed.drivers.host import find_interpreter
from testbed.link.lab import lab_wiring
from testbed.settings.catalog import assignments, load_bench, load_experiment

COMMAND = [sys.executable, "-m", "testbed"]
EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
IN_PROCESS = ["--set", "bench.control.processes=0"]
PERFECT = {
    "phase_wander_deg": 0,
    "oscillator_ppm": 0,
    "max_delay_samples": 0,
    "gain_error_db": 0,
    "image_dbc": -300,
    "dc_dbc": -300,
    "converter_bits": 24,
}


def cli(*arguments, cwd=None, process=False):
    """Run the command: here, or as a process of its own, which takes seconds to import torch."""
    arguments = list(map(str, arguments))
    if process:
        options = {"capture_output": True, "text": True, "cwd": cwd, "timeout": 600}
        result = subprocess.run([*COMMAND, *arguments], **options)
        assert "Traceback" not in result.stderr, result.stderr
        return result
    with (
        chdir(cwd or "."),
        redirect_stdout(StringIO()) as out,
        redirect_stderr(StringIO()) as err,
        pytest.raises(SystemExit) as ending,
    ):
        run_command(arguments)
    return subprocess.CompletedProcess(arguments, ending.value.code, out.getvalue(), err.getvalue())


def cli_json(*arguments, **options):
    result = cli(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def pytest_in(folder):
    """What pytest says of a user's tests. Other packages' plugins would only slow its start."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = {"capture_output": True, "text": True, "env": environment}
    return subprocess.run(command, cwd=folder, **options).stdout


def children_of(process):
    return psutil.Process(process.pid).children()


def sets(*settings):
    return [part for setting in settings for part in ("--set", setting)]


def experiment(*settings, base="biased-ota"):
    return load_experiment(base, assignments(settings)[0])


def bench(*settings, base="sim"):
    """Simulated radios stay in this process, unless a setting is about the control plane."""
    if base in ("sim", "sim-pluto", "sim-usrp-free") and not any(
        one.startswith("control.") for one in settings
    ):
        settings = ("control.processes=0", *settings)
    return load_bench(base, assignments([f"bench.{setting}" for setting in settings])[1])


def in_process(name="sim", changes=None):
    """As ``testbed.load_bench``."""
    return testbed.load_bench(bench(base=name), changes)


@contextmanager
def with_world(config):
    """The uplink of ``sim``, and the world beneath, whose truth a test may read or tamper with."""
    world = World(config.experiment, config.bench)
    config = replace(config, bench=testbed.load_bench(config.bench, {"control.processes": 0}))
    with world_in_process(world) as address, open_on_world(config, address) as uplink:
        yield uplink, world


class Carried(NamedTuple):
    estimate: np.ndarray
    vectors: np.ndarray
    plan: testbed.Plan
    airtime_s: float
    details: dict
    noise_error: float | None


def carried(uplink, index, scheme, model=()):
    """One sum through the scheme's built-in coding. ``model`` may be the vectors themselves."""
    source, model = CodingSource(scheme.transport), np.asarray(model, np.float32)
    reports = uplink.prepare(Assignment(index, model, True, source))
    result = uplink.sum(index, scheme.plan, reports)
    context = CodingContext(index, reports.vectors.shape[1], 0, Modem().subcarriers)
    estimate = coding_at(source).decode(result.received, result.plan.weights, context)
    rest = result.plan, result.airtime_s, result.details, result.noise_error
    return Carried(estimate, reports.vectors, *rest)


def rounds_of(folder):
    return [json.loads(line) for line in (folder / "rounds.jsonl").read_text().splitlines()]


def channel_excess_db(ours, ideal):
    """How much further from its plan the median sum is than on ``ideal``."""
    errors_db = ([line["channel_nmse_db"] for line in rounds_of(run)] for run in (ours, ideal))
    return float(np.nanmedian(np.subtract(*(np.array(one, float) for one in errors_db))))


def named_bench(name):
    """A bench as ``tests/conftest.py`` names them, such as ``sim:ranged``, or a user's file."""
    variants = {
        "sim:timed": "timing=timed",
        "sim:ranged": "timing=ranged",
        "sim:b210": "simulation.profile=b210",
        "emulated-pluto:gr-iio": "emulation.options.streaming=gr-iio",
        "emulated-pluto:pyadi": "emulation.options.streaming=pyadi",
    }
    changes = assignments([f"bench.{variants[name]}"])[1] if name in variants else ()
    return load_bench(name.split(":")[0] if changes else name, changes)


@contextmanager
def wired(config):
    """The config as its nodes would get it, and its radios, with whatever serves them running."""
    if config.bench.backend == "sim":
        with running_world(config.experiment, config.bench) as address:
            yield config, sim_wiring(config, address)
    elif config.bench.backend == "radios":
        yield config, lab_wiring(config)
    else:
        with running_rack(config.bench, config.experiment.seed) as listed:
            config = replace(config, bench=listed)
            yield config, lab_wiring(config)


def tuned_medium(
    noise_psd=0.0, clock="shared", gain=1.0, rx_dbm=0.0, radios=2, base=PERFECT, **changes
):
    simulation = Simulation(**base | changes)
    made = Medium(5, radios, clock, simulation, lambda *_: gain, noise_psd)
    for station in made.stations:
        station.tx.tune(Tuning(2.4e9, 1e6, 0.0))
        station.rx.tune(Tuning(2.4e9, 1e6, rx_dbm))
    return made


def propagated(samples, start, stretch, taps, offset=0.0):
    """One burst on the listener's ticks, as (first tick, samples). The offset is in turns."""
    grid = Frames(max(delay for delay, _ in taps))
    link = Link(samples, start, stretch, taps)
    (arrival,) = propagate(grid, [link], lambda places, _: offset * places)
    first, count = int(start) - 64, int(len(samples) * stretch) + grid.lead + 64
    antenna = Superposition(grid, first, count)
    antenna.add(arrival, 1)
    return first, antenna.onto(np.zeros(count, np.complex64))


def gnu_radio_channel(folder, samples, taps, offset, epsilon, links=1, noise=0.0):
    """The sum of ``links`` of GNU Radio's channel models, and the CPU seconds that it took."""
    samples.astype(np.complex64).tofile(folder / "in.c64")
    pairs = [(complex(tap).real, complex(tap).imag) for tap in taps]
    case = {"taps": pairs, "offset": offset, "epsilon": epsilon, "links": links, "noise": noise}
    script = Path(__file__).parent / "drivers" / "channel_model.py"
    command = [find_interpreter("channels"), script, folder, json.dumps(case)]
    seconds = float(subprocess.check_output(command, text=True).split()[-1])
    return np.fromfile(folder / "out.c64", np.complex64), seconds
