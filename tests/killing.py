"""Killing a run again and again, for a test and a benchmark."""

import random
import subprocess
import time

from tests.support import COMMAND, cli_json, rounds_of


def lines_in(folder):
    path = folder / "rounds.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def killed_and_resumed(folder, kills, *arguments):
    """Most kills come just after a random round. Every fourth strikes while the bench starts."""
    chance = random.Random(kills)
    command = ["run", *map(str, arguments), "--out", folder]
    for kill in range(kills):
        with subprocess.Popen([*COMMAND, *command], stderr=subprocess.DEVNULL) as process:
            if kill % 4 == 1:
                time.sleep(chance.uniform(0, 3))
            else:
                wanted = lines_in(folder) + chance.randint(1, 4)
                while process.poll() is None and lines_in(folder) < wanted:
                    time.sleep(0.005)
                time.sleep(chance.uniform(0, 0.05))
            assert process.poll() is None, "the run ended before it could be killed"
            process.kill()
        command = ["resume", folder]
    summary = cli_json(*command)
    assert [line["round"] for line in rounds_of(folder)] == list(range(1, summary["rounds"] + 1))
    return summary
