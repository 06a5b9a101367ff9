"""State for schemes and memory for codings, as ``docs/examples`` use them."""

import shutil
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import testbed
from testbed.codings.memory import MemoryFolder
from testbed.core.coding import CodingContext
from testbed.experiment.run import StoredRun, run_experiment
from testbed.experiment.trials import run_trials
from testbed.learning.learner import Learner
from testbed.net.hub import Hub
from testbed.net.messages import Prepare
from testbed.net.wire import Codec
from testbed.records.checkpoint import Checkpoint
from tests.killing import killed_and_resumed
from tests.support import EXAMPLES, bench, cli_json, experiment, rounds_of, sets

FEEDBACK = f"{EXAMPLES}/error_feedback.py:InvertedQuarters"
AGES = f"{EXAMPLES}/oldest_first.py:OldestFirst"
BOTH = f"""
import runpy

class Both(runpy.run_path("{EXAMPLES}/oldest_first.py")["OldestFirst"]):
    transport = runpy.run_path("{EXAMPLES}/error_feedback.py")["RandomQuarter"]()
"""


def run(folder, scheme, *settings, on=None):
    chosen = experiment(f"scheme='{scheme}'", *settings)
    return run_experiment(chosen, on or bench(base="ideal"), folder, lambda _: None)


def resumed(folder, rounds, *edits):
    for name, old, new in (("experiment", "\nrounds = ", f"\nrounds = {rounds} #"), *edits):
        path = folder / f"{name}.toml"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
    with closing(StoredRun(folder)) as stored:
        return stored.finish(lambda _: None)


@pytest.fixture
def both(tmp_path):
    """The one example's scheme with the other's coding."""
    (tmp_path / "both.py").write_text(BOTH)
    return f"{tmp_path}/both.py:Both"


@pytest.mark.parametrize("scheme", [FEEDBACK, AGES], ids=["feedback", "ages"])
def test_the_examples_are_short_and_learn_on_sim_as_on_ideal(scheme, tmp_path):
    text = Path(scheme.rpartition(":")[0]).read_text()
    assert len(text.splitlines()) <= 45 and "from testbed." not in text
    ideal, sim = (
        run(tmp_path / on, scheme, "rounds=40", on=bench(base=on)) for on in ("ideal", "sim")
    )
    assert ideal["final_accuracy"] > 0.65
    assert sim["final_accuracy"] == pytest.approx(ideal["final_accuracy"], abs=0.03)
    share = 1963 / 7850 if scheme == FEEDBACK else 1
    assert ideal["airtime_s"] == pytest.approx(40 * 7850e-6 * share)


STILL = "devices=6", "learning.step_size=1e-9"
"""The model stays put, so each device's gradient is known without the run."""


def assert_no_state_is_lost(folder, without_a_node=()):
    """Ages and debts by their definitions. A device without a node makes no gradient."""
    lines, task = rounds_of(folder), Learner(testbed.load_experiment(folder / "experiment.toml"))
    checkpoint = Checkpoint.read(folder / "checkpoint.safetensors")
    for device in range(6):
        age, owed, before_sending = 0, 0, None
        for line in lines:
            age = 0 if line["weights"][device] else age + 1
            if device in without_a_node and device in line["absent"]:
                continue
            before_sending = owed + task.vector(device, 1, task.initial_model)[0]
            owed, context = before_sending.copy(), CodingContext(line["round"], 7850, 0, 192)
            owed[context.generator().permutation(7850)[::4]] *= not line["weights"][device]
        assert checkpoint.scheme["ages"][device] == age
        kept = MemoryFolder(folder, "").read(device, checkpoint.outcome["rounds"][device])
        np.testing.assert_allclose(kept["whole"], before_sending, atol=1e-5)


def test_a_silent_device_keeps_its_whole_update_and_grows_older(both, tmp_path):
    silence = "simulation.faults=[{kind='silence', device=2, round=2, bursts=11}]"
    run(tmp_path / "run", both, "rounds=8", *STILL, on=bench(silence))
    lines = rounds_of(tmp_path / "run")
    assert any(line["absent"] == [2] for line in lines) and lines[-1]["absent"] == []
    assert any("started again" in event for line in lines for event in line["events"])
    assert_no_state_is_lost(tmp_path / "run")
    assert len(list((tmp_path / "run" / "memory" / "device-0").iterdir())) == 2


def test_nodes_that_are_killed_come_back_to_their_memory(both, tmp_path):
    """One before it has encoded a round, and one whose memory of the round is stored already."""
    kills = [
        f"{{kind='kill', node='devices-{node}', round=3, moment='{moment}'}}"
        for node, moment in ((1, "start"), (2, "armed"))
    ]
    carrier = bench(
        f"control.faults=[{','.join(kills)}]", "control.processes=3", "control.lease_s=3"
    )

    def until_they_are_back(record):
        if record["absent"]:
            time.sleep(0.3)
        elif record["round"] > 3:
            raise StopIteration

    chosen = experiment(f"scheme='{both}'", "rounds=500", *STILL)
    with pytest.raises(StopIteration):
        run_experiment(chosen, carrier, tmp_path / "run", until_they_are_back)
    struck = rounds_of(tmp_path / "run")[2]
    assert {4, 5} <= {*struck["absent"]} and "left out devices 2, 3" in " ".join(struck["events"])
    assert_no_state_is_lost(tmp_path / "run", without_a_node=(2, 3, 4, 5))


def test_killed_and_resumed_it_gives_the_same_model(both, tmp_path):
    whole = run(tmp_path / "whole", both, "rounds=40", "devices=5", on=bench())
    arguments = ["biased-ota", "--scheme", both, "--rounds", 40, "--processes", 0]
    killed = killed_and_resumed(tmp_path / "killed", 1, *arguments, *sets("devices=5"))
    assert killed["model_sha256"] == whole["model_sha256"]


def test_other_processes_find_the_memory_and_it_never_crosses_zeromq(both, tmp_path, monkeypatch):
    sizes, ask, encode = [], Hub.ask, Codec(None).encode

    def measuring(hub, commands):
        replies = ask(hub, commands)
        for name in replies.keys() - {"server"}:
            down, up = (sum(map(len, encode(one[name]))) for one in (commands, replies))
            if sizes or isinstance(commands[name], Prepare):  # Start-up sends raw test signals.
                sizes.append((type(commands[name]).__name__, down, up))
        return replies

    monkeypatch.setattr(Hub, "ask", measuring)
    whole = run(tmp_path / "whole", both, "rounds=6", "devices=5", on=bench("audit=false"))
    run(tmp_path / "cut", both, "rounds=3", "devices=5", on=bench("audit=false"))
    moved = shutil.move(tmp_path / "cut", tmp_path / "moved")
    summary = resumed(moved, 6, ("bench", "processes = 0", "processes = 2"))
    assert summary["model_sha256"] == whole["model_sha256"]
    assert max(up for *_, up in sizes) < 7850 / 4
    assert {kind for kind, down, _ in sizes if down > 7850} == {"Prepare"}
    assert max(down for _, down, _ in sizes) < 4 * 7850 + 1000, "the model, and no more"


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (Path.unlink, "is missing, and with it what device 1's coding remembers of round 2"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"x"), "checksum"),
        (lambda path: shutil.copy(path.with_stem("round-1"), path), "another device or round"),
    ],
)
def test_memory_that_is_lost_stops_a_resume(harm, message, tmp_path):
    run(tmp_path, FEEDBACK, "rounds=2", "devices=2")
    harm(tmp_path / "memory" / "device-1" / "round-2.safetensors")
    with pytest.raises(testbed.InputError, match=message):
        resumed(tmp_path, 3)


def test_each_trial_has_its_own_state(tmp_path):
    """Without a bound, the trials are planned in groups by the one that each has fitted."""
    chosen = experiment(f"scheme='{AGES}'", "rounds=12", "learning.step_size=2")
    learning = chosen.learning.model_copy(update={"gradient_bound": None})
    chosen = chosen.model_copy(update={"learning": learning})
    plain = run_experiment(chosen, bench(base="ideal"), tmp_path / "plain", lambda _: None)
    run_trials(chosen, bench(base="ideal"), 16, tmp_path / "many", lambda _: None)
    first = (tmp_path / "many" / "trials.csv").read_text().splitlines()[1]
    assert float(first.split(",")[1]) == pytest.approx(plain["final_loss"], rel=0.01)


SCHEME = """
import threading
import numpy as np
from testbed import Plan

SHARED = {{}}

class Mine:
    transport = "coherent"

    def __init__(self, link):
        self.most = np.sqrt(link.dimension * link.symbol_energy_j) / link.gradient_bound
        self.own, self.rng, self.held = {{}}, np.random.default_rng(0), {held}

    def plan(self, known):
        {keeping}
        common = self.most * known.gains.min()
        return Plan(np.full(10, common * share), common * 10)
"""


def stateful(folder, keeping, held="None"):
    (folder / "mine.py").write_text(SCHEME.format(keeping=keeping, held=held))
    return f"{folder}/mine.py:Mine"


@pytest.mark.parametrize("held", ["None", "threading.Lock()"], ids=["copied", "made anew"])
@pytest.mark.parametrize(
    "keeping",
    [
        "self.own[known.round] = 1; share = 1 / len(self.own)",
        "share = 1 / self.own.setdefault('first', known.round)",
        "share = self.rng.random()",
        "share = np.random.default_rng().random()",
        "SHARED[len(SHARED)] = 1; share = 1 / len(SHARED)",
    ],
)
def test_a_scheme_that_keeps_state_on_itself_is_stopped_at_once(keeping, held, tmp_path):
    with pytest.raises(testbed.InputError, match=r"round [12]: it keeps state .*Plan\.state"):
        run(tmp_path / "run", stateful(tmp_path, keeping, held), "rounds=3")


@pytest.mark.parametrize(
    ("keeping", "held", "message"),
    [
        ("SHARED[known.round] = 1; share = 1 / max(len(SHARED), 4)", "None", "changed SHARED"),
        ("Mine.rounds = known.round; share = 1", "None", "changed rounds"),
        ("share = self.held", "np.random.default_rng().random()", "draws by itself"),
    ],
    ids=["in its module", "in its class", "drawn as it is made"],
)
def test_what_a_copy_shares_stops_the_resume_that_would_lose_it(keeping, held, message, tmp_path):
    run(tmp_path / "run", stateful(tmp_path, keeping, held), "rounds=3")
    shutil.copy(tmp_path / "mine.py", tmp_path / "as_in_a_new_process.py")
    with pytest.raises(testbed.InputError, match=f"{message}.* --force"):
        resumed(tmp_path / "run", 5, ("experiment", "mine.py", "as_in_a_new_process.py"))
    assert cli_json("resume", tmp_path / "run", "--force")["rounds"] == 5


def test_state_in_a_closure_is_state_on_itself():
    def make(link):
        seen = set()

        def plan(known):
            seen.add(known.round)
            return testbed.Plan(np.ones(10), np.array(10.0 * len(seen)))

        return SimpleNamespace(transport="control-plane", plan=plan)

    with pytest.raises(testbed.InputError, match="round 2: it keeps state"):
        testbed.run(testbed.load_experiment("biased-ota", {"scheme": make}), "ideal")


@pytest.mark.parametrize("held", ["None", "threading.Lock()"])
def test_a_cache_or_a_log_on_itself_is_no_state(held, tmp_path):
    caching = "u = known.draw; u /= 2; share = self.own.setdefault(known.round, u / known.round)"
    scheme = stateful(tmp_path, caching, held)
    run(tmp_path / "cut", scheme, "rounds=2")
    whole = run(tmp_path / "whole", scheme, "rounds=4")
    assert resumed(tmp_path / "cut", 4)["model_sha256"] == whole["model_sha256"]
