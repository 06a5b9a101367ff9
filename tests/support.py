"""Helpers that several test modules share."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

from sim_backend.backend import sim_wiring
from sim_backend.emulators.backend import running_rack
from sim_backend.service import running_world
from testbed.core import plugins
from testbed.experiment.catalog import assignments, load_bench, load_experiment
from testbed.uplink.lab import lab_wiring

COMMAND = [sys.executable, "-m", "testbed"]
PERFECT = {
    "phase_wander_deg": 0,
    "oscillator_ppm": 0,
    "max_delay_samples": 0,
    "gain_error_db": 0,
    "image_dbc": -300,
    "dc_dbc": -300,
    "converter_bits": 24,
}


def cli(*arguments, cwd=None, timeout=600):
    """Run the real command."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, timeout=timeout
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def cli_json(*arguments, **options):
    result = cli(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def sets(*settings):
    return [part for setting in settings for part in ("--set", setting)]


def experiment(*settings, base="biased-ota"):
    return load_experiment(base, assignments(settings)[0])


def bench(*settings, base="sim"):
    return load_bench(base, assignments([f"bench.{setting}" for setting in settings])[1])


@contextmanager
def opened(job):
    with plugins.load("backends", job.bench.backend)(job) as uplink:
        yield uplink


def rounds_of(folder):
    return [json.loads(line) for line in (folder / "rounds.jsonl").read_text().splitlines()]


def named_bench(name):
    """A bench as ``tests/conftest.py`` names them, such as ``sim:ranged``, or a user's file."""
    variants = {
        "sim:timed": "timing=timed",
        "sim:ranged": "timing=ranged",
        "emulated-pluto:gr-iio": "emulation.options.streaming=gr-iio",
        "emulated-pluto:pyadi": "emulation.options.streaming=pyadi",
    }
    return bench(variants[name], base=name.split(":")[0]) if name in variants else load_bench(name)


@contextmanager
def wired(job):
    """The job as its nodes would get it, and its radios, with whatever serves them running."""
    if job.bench.backend == "sim":
        with running_world(job.experiment, job.bench) as address:
            yield job, sim_wiring(job, address)
    elif job.bench.backend == "radios":
        yield job, lab_wiring(job)
    else:
        with running_rack(job.bench, job.experiment.seed) as listed:
            job = replace(job, bench=listed)
            yield job, lab_wiring(job)
