"""The live page on a long run, against reading its lines with ``json``."""

import json
import time

import msgspec

import testbed
from testbed.watch.view import RunView
from tests.support import bench, experiment, rounds_of
from tests.watch.folders import append, settled

REFRESHES = 20


def cpu_s(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def test_a_refresh_at_100_000_rounds_costs_what_one_at_1_000_does(tmp_path):
    testbed.run(experiment("rounds=20"), bench(base="sim-pluto"), out=tmp_path)
    lines, refresh_s = rounds_of(tmp_path), {}

    def grow(first, last):
        append(tmp_path, *(lines[k % 20] | {"round": k} for k in range(first, last + 1)))

    def refresh(view):
        return msgspec.json.encode(view.now())

    for rounds in (1_000, 100_000):
        grow(len(rounds_of(tmp_path)) + 1, rounds)
        view, refresh_s[rounds] = RunView(tmp_path), 0.0
        first_s = cpu_s(lambda view=view: settled(view))
        for index in range(rounds + 1, rounds + 1 + REFRESHES):
            grow(index, index)
            refresh_s[rounds] += cpu_s(lambda view=view: refresh(view)) / REFRESHES
        size_kb = len(refresh(view)) / 1e3
        print(
            f"\n{rounds} rounds: a refresh takes {1e3 * refresh_s[rounds]:.0f} ms, {size_kb:.0f} kB"
        )
    with (tmp_path / "rounds.jsonl").open() as file:
        plain_s = cpu_s(lambda: sum(len(json.loads(line)) for line in file))
    print(f"the first reading takes {first_s:.1f} s, and json alone {plain_s:.1f} s")
    assert refresh_s[100_000] < 2 * refresh_s[1_000] and first_s < 1.5 * plain_s
