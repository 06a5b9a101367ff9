"""What a night in the lab may bring: kills, and random faults over many rounds."""

import random

import psutil

import testbed
from testbed.experiment.run import run_experiment
from tests.killing import killed_and_resumed
from tests.system.test_dropouts import CLEAR

ROUNDS = 10_000


def test_a_run_killed_20_times_ends_as_an_uninterrupted_one(tmp_path):
    whole = testbed.run("biased-ota").summary
    killed = killed_and_resumed(tmp_path, 20, "biased-ota")
    print(f"\nResumed after rounds {[again['after_round'] for again in killed['resumed']]}")
    assert killed["model_sha256"] == whole["model_sha256"]


def test_10000_rounds_with_random_faults(tmp_path):
    chance = random.Random(0)

    def sometime():
        return {"round": chance.randint(1, ROUNDS - 100)}

    radio_faults = [
        sometime()
        | {
            "kind": chance.choice(["slip", "phase-jump", "silence", "late"]),
            "device": chance.randrange(4),
            "samples": chance.choice([-900, -3, -1, 1, 2, 40, 5000]),
            "degrees": chance.uniform(20, 340),
        }
        for _ in range(400)
    ]
    for fault in radio_faults:
        fault["bursts"] = chance.choice([1, 3, 30] if fault["kind"] == "silence" else [1, 2])
    node_faults = [
        sometime()
        | {
            "kind": chance.choice(["kill", "freeze"]),
            "node": chance.choice(["server", "devices-0", "devices-1"]),
            "moment": chance.choice(["start", "armed"]),
        }
        for _ in range(12)
    ]
    changes = {"simulation.faults": radio_faults, "control.faults": node_faults}
    bench = testbed.load_bench("sim", changes | {"timing": "ranged", "control.processes": 2})
    settings = CLEAR | {
        "rounds": ROUNDS,
        "learning.step_size": 1e-7,
        "learning.accuracy_every": 500,
    }
    worst_db, events, megabytes = -300.0, [], {}

    def on_round(record):
        nonlocal worst_db
        worst_db = max(worst_db, record["aggregation_nmse_db"])
        events.extend(event.split(" device")[0] for event in record["events"])
        if record["round"] > 1000 and not record["absent"]:
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            if record["round"] // 1000 not in megabytes:
                megabytes[record["round"] // 1000] = sum(p.memory_info().rss for p in family) / 1e6

    summary = run_experiment(
        testbed.load_experiment("biased-ota", settings), bench, tmp_path, on_round
    )
    print(
        f"\n{summary['repeated_shots']} shots repeated, {events.count('left out')} dropouts, "
        f"{events.count('took back')} returns, worst sum {worst_db:.1f} dB, "
        f"MB at each thousand rounds {[round(size) for size in megabytes.values()]}"
    )
    assert summary["rounds"] == ROUNDS and events.count("took back") > 20
    assert worst_db < -20, "one wrong device among four gives -12 dB"
    assert max(megabytes.values()) < 1.03 * megabytes[1]
