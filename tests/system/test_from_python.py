"""``testbed.run`` as a guest in a program or a notebook."""

import json
import math
import random
from functools import partial

import numpy as np
import pytest
import torch

import testbed
from tests.support import cli, cli_json, in_process

SCHEME = """
import numpy as np
from testbed import Plan

class First:
    transport = "coherent"
    senders = 3

    def __init__(self, link, senders=None):
        self.most = np.sqrt(link.dimension * link.symbol_energy_j) / link.gradient_bound
        self.senders = senders or self.senders

    def plan(self, knowledge):
        assert knowledge.norms.shape == knowledge.gains.shape
        chosen = np.arange(knowledge.gains.shape[-1]) < self.senders
        level = self.most * knowledge.gains[..., chosen].min(axis=-1)
        return Plan(chosen * level[..., None], level * self.senders)
"""
STILL = {"rounds": 2, "channel.fading": "none"}


def defined():
    names = {"__name__": "__main__"}
    exec(SCHEME, names)
    return names["First"]


def run(scheme, bench="ideal", **options):
    changes = STILL | {"scheme": scheme}
    return testbed.run(testbed.load_experiment("biased-ota", changes), in_process(bench), **options)


def senders(result):
    return np.count_nonzero(result.rounds["weights"][-1])


@pytest.mark.parametrize("bench", ["ideal", "sim"])
def test_a_class_runs_as_its_file_does(bench, tmp_path):
    (tmp_path / "first.py").write_text(SCHEME)
    given, named = run(defined(), bench), run(f"{tmp_path}/first.py:First", bench)
    assert senders(given) == 3 and given.summary["scheme"].endswith(":First")
    assert given.summary["model_sha256"] == named.summary["model_sha256"]


def test_the_very_object_runs():
    earlier, later = defined(), defined()
    kept = testbed.load_experiment("biased-ota", STILL | {"scheme": earlier})
    later.senders = 5
    assert senders(run(later)) == 5 and senders(testbed.run(kept, "ideal")) == 3
    assert senders(run(partial(earlier, senders=7))) == 7
    assert senders(testbed.run(kept.model_copy(update={"scheme": later}), "ideal")) == 5


def test_the_run_of_a_class_resumes_once_it_is_in_a_file(tmp_path):
    given = run(defined(), out=tmp_path / "run").summary["scheme"]
    file = tmp_path / "run" / "experiment.toml"
    file.write_text(file.read_text().replace("\nrounds = 2", "\nrounds = 3"))
    refusal = cli("resume", "run", cwd=tmp_path, process=True)
    assert refusal.returncode == 2 and 'scheme = "path/file.py:First"' in refusal.stderr
    (tmp_path / "run" / "first.py").write_text(SCHEME)
    file.write_text(file.read_text().replace(given, "first.py:First"))
    assert cli_json("resume", "run", cwd=tmp_path)["rounds"] == 3


def test_trials_give_a_scheme_the_norms(tmp_path):
    (tmp_path / "first.py").write_text(SCHEME)
    command = "run biased-ota --bench ideal --rounds 2 --trials 3 --scheme first.py:First"
    assert np.count_nonzero(cli_json(*command.split(), cwd=tmp_path)["participation"]) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scheme": object.__new__(defined())}, "give the class, and not an instance"),
        ({"learning.model": torch.nn.Linear}, "name it as 'path/file.py:name'"),
        ({"learning.model_options": {"bias": None}}, "leave out what is None"),
    ],
)
def test_an_object_that_cannot_serve_is_refused(changes, message):
    with pytest.raises(testbed.InputError, match=message):
        testbed.load_experiment("biased-ota", changes)


def test_a_table_that_holds_itself_is_refused():
    endless = {}
    endless["again"] = endless
    with pytest.raises(testbed.InputError, match="nested over"):
        testbed.load_bench("sim", {"stage.options": endless})


def test_options_reach_a_node_and_the_record_as_they_were_given(tmp_path):
    (tmp_path / "net.py").write_text(
        "import math, torch\n"
        "def net(*_, most, sizes, **__):\n"
        "    assert most == math.inf and sizes == [784, 10]\n"
        "    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(*sizes))\n"
    )
    options = {"most": math.inf, "sizes": np.array([784, 10])}
    changes = {"learning.model": f"{tmp_path}/net.py:net", "learning.model_options": options}
    experiment = testbed.load_experiment("biased-ota", changes | {"rounds": 1})
    testbed.run(experiment, in_process(), out=tmp_path / "run")
    assert testbed.load_experiment(tmp_path / "run" / "experiment.toml") == experiment
    assert cli_json("resume", tmp_path / "run")["rounds"] == 1


@pytest.fixture
def own_torch():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    torch.set_default_dtype(torch.float32)


def test_a_run_neither_changes_nor_follows_the_programs_torch(own_torch):
    def state():
        draws = torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())  # noqa: NPY002
        return torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled(), draws

    expected = run("zero-bias").summary["model_sha256"]
    torch.set_num_threads(3)
    torch.set_default_dtype(torch.float64)
    with torch.inference_mode():
        before = state()
        assert run("zero-bias").summary["model_sha256"] == expected
        with pytest.raises(testbed.InputError, match="ZeroDivisionError"):
            run(lambda link: 1 / 0)
        assert state() == before


def test_a_long_run_gives_the_columns_of_its_lines(tmp_path):
    first = run("zero-bias", out=tmp_path).rounds
    line = json.loads((tmp_path / "rounds.jsonl").read_text().splitlines()[0])
    late = {"positions_m": [0.1, 0.2], "events": ["a device came back"]}
    lines = [line | {"round": index, "positions_m": None} for index in range(1, 9000)]
    lines += [line | {"round": 9000} | late, {"round": 9001}]
    (tmp_path / "rounds.jsonl").write_text("".join(json.dumps(one) + "\n" for one in lines))
    rounds = testbed.load_run(tmp_path).rounds
    assert rounds["round"].tolist() == list(range(1, 9002))
    assert (rounds["weights"][:-1] == first["weights"][0]).all()
    assert np.isfinite(rounds["positions_m"]).all(axis=1).nonzero()[0].tolist() == [8999]
    assert rounds["events"][-3:].tolist() == [[], late["events"], None]
