"""Helpers that several test modules share."""

import json
import subprocess
import sys
from contextlib import contextmanager

from testbed.core import plugins
from testbed.experiment.catalog import assignments, load_bench, load_experiment

COMMAND = [sys.executable, "-m", "testbed"]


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
