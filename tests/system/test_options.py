"""Options of schemes and codings: from a file, the command line and a sweep."""

import csv
import runpy
from contextlib import closing

import numpy as np
import pytest

import testbed
from testbed.codings.guarded import coding_at
from testbed.core.coding import CodingContext, CodingSource, Sender
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.net import messages as m
from testbed.node.agent import Agent
from testbed.node.grants import Grants
from testbed.plugins.imports import fingerprints
from tests.support import EXAMPLES, bench, cli, cli_json, experiment, in_process, sets, wired

PRIVATE = f"{EXAMPLES}/private_sum.py:PrivateSum"
BRIEFLY = "--bench", "ideal", "--rounds", 1
MINE = """
from __future__ import annotations
import functools
from typing import Literal
import numpy as np
from testbed import Plan

class Mine:
    transport = "control-plane"

    def __init__(
        self, link: Unimported, first: int, scale=1, copy: Unimported = False,
        side: Literal["a", "b"] = "a", most: float | None = None,
    ):
        self.weights = scale * (np.arange(len(link.path_gains)) < first)

    def plan(self, known):
        return Plan(self.weights + 0 * known.gains, np.ones(known.gains.shape[:-1]))

def anything(link, **options):
    return Mine(link, len(options))

@functools.wraps(Mine, updated=())
def wrapped(link):
    return Mine(link, 1)

bound = functools.update_wrapper(functools.partial(Mine, first=3), Mine)
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    text = 'devices = 3\nscheme = "mine.py:Mine"\n[scheme_options]\nfirst = 2\nscale = 0.25\n'
    (tmp_path / "e.toml").write_text(text)
    return tmp_path / "e.toml"


@pytest.mark.parametrize("trials", [(), ("--trials", 2)])
def test_a_users_scheme_gets_the_files_options_and_the_command_lines(mine, trials):
    def weights(*more):
        return cli_json("run", mine, *BRIEFLY, *trials, *more, cwd=mine.parent)["participation"]

    assert weights() == [0.25, 0.25, 0]
    assert weights(*sets("scheme_options.first=1e0", "scheme_options.copy=true")) == [0.25, 0, 0]
    assert weights("--scheme", "mine.py:anything", *sets("scheme_options.x=1")) == [1, 0, 0]
    assert weights("--scheme", "mine.py:wrapped") == [1, 0, 0]
    assert weights("--scheme", "mine.py:bound", *sets("scheme_options.scale=2")) == [2, 2, 2]
    assert weights("--scheme", "error-free") == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            sets("scheme_options.first=1.5"),
            "first=1.5: scheme_options.first must be a whole number",
        ),
        (sets("scheme_options.scale=big"), "scheme_options.scale must be a number"),
        (sets("scheme_options.scale=nan"), "scheme_options"),
        (sets("scheme_options.most=true"), "scheme_options.most must be a number"),
        (sets("scheme_options.copy=1"), "scheme_options.copy must be true or false"),
        (sets("scheme_options.side=c"), "scheme_options.side must be 'a' or 'b'"),
        (sets("scheme_options.frist=1"), "which takes first, scale, copy, side, most there"),
        (sets("coding_options.bits=1"), "which takes nothing there"),
        (sets("scheme_options=3"), "scheme_options must be"),
        (["--scheme", "cotaf", *sets("scheme_options.cutoff=-1")], "greater than or equal to 0"),
        (["--scheme", "cotaf", *sets("scheme_options.cutoff=true")], "must be a number"),
        (["--scheme", "cotaf", *sets("scheme_options.first=1")], "first has no effect"),
        (["--scheme", "digital", *sets("scheme_options.bits=2")], "it as coding_options.bits"),
        (["--scheme", "digital", *sets("coding_options.bits=0")], "coding_options.bits must be"),
        (["--scheme", "digital", *sets("link.values_per_symbol=2")], "has a layout of its own"),
        (["--scheme", PRIVATE, *sets("coding_options.clip=0")], "must be greater than 0"),
    ],
)
def test_a_bad_option_is_named_before_anything_runs(mine, arguments, message):
    shown = cli("run", mine, *BRIEFLY, *arguments, cwd=mine.parent)
    assert shown.returncode == 2 and message in shown.stderr
    assert not (mine.parent / "runs").exists()


@pytest.mark.parametrize("replaced", [(), ("--scheme", "cotaf")])
def test_a_files_misspelt_option_is_not_passed_over(mine, replaced):
    mine.write_text(mine.read_text().replace("scale", "skale"))
    shown = cli("run", mine, *BRIEFLY, *replaced, cwd=mine.parent)
    assert shown.returncode == 2 and f"{mine}: scheme_options.skale has no effect" in shown.stderr


def test_an_option_without_a_default_is_asked_for(mine):
    mine.write_text(mine.read_text().replace("first = 2", ""))
    assert "scheme_options.first is missing; add it" in cli("run", mine, cwd=mine.parent).stderr


def test_a_starting_file_takes_the_tables_of_options(tmp_path):
    cli_json("init", tmp_path, "--experiment", "baselines")
    path = tmp_path / "experiment.toml"
    path.write_text(path.read_text() + "[scheme_options]\ncutoff = 0.4\n[coding_options]\nbits = 3")
    chosen = testbed.load_experiment(path, {"scheme": "digital"})
    assert (chosen.scheme_options["cutoff"], chosen.coding_options) == (0.4, {"bits": 3})
    assert chosen.given.built_in == "baselines"


def test_a_scheme_with_options_has_no_fixed_design(mine):
    shown = cli("design", "prescalers", mine, "--scheme", f"{mine.parent}/mine.py:Mine")
    assert shown.returncode == 2 and "has no fixed pre-scalers" in shown.stderr


def test_a_run_keeps_a_built_ins_defaults_and_another_scheme_does_not_inherit_them(tmp_path):
    chosen = experiment("scheme=one-bit", "rounds=1", "scheme_options.cutoff=0.7")
    testbed.run(chosen, "ideal", out=tmp_path / "run")
    stored = tmp_path / "run" / "experiment.toml"
    assert "coding_options = {magnitude = " in stored.read_text()
    for source in (chosen, stored):
        other = testbed.load_experiment(source, {"scheme": "cotaf"})
        assert other == experiment("scheme=cotaf", "rounds=1")
    stored.write_text(stored.read_text().replace("cutoff = 0.7", "cutoff = 0.6"))
    assert "scheme_options.cutoff is 0.6, and the run began" in cli("resume", stored.parent).stderr


def test_options_are_swept_also_beside_a_scheme_that_lacks_them(tmp_path):
    vary = "--vary", "scheme=digital,vanilla", "--vary", "coding_options.bits=1,3"
    common = "sweep", "biased-ota", "--bench", "ideal", "--workers", 1, *sets("rounds=1")
    cli_json(*common, *vary, "--out", tmp_path / "out")
    with (tmp_path / "out" / "results.csv").open() as file:
        airtimes_s = [float(row["airtime_s"]) for row in csv.DictReader(file)]
    assert airtimes_s[1] / airtimes_s[0] == pytest.approx(3, rel=0.01)
    assert airtimes_s[2:] == [0.00785] * 2
    unread = cli(*common, "--vary", "coding_options.bits=1,3", "--out", tmp_path / "other")
    assert unread.returncode == 2 and "coding_options.bits has no effect" in unread.stderr


def test_the_private_example_clips_and_adds_the_gaussian_mechanisms_noise():
    kind = runpy.run_path(f"{EXAMPLES}/private_sum.py")["GaussianMechanism"]
    coding, context = kind(clip=2, noise_multiplier=3), CodingContext(1, 40_000, 0, 192)
    large, zero = (
        coding.encode(np.full(40_000, size, np.float32), Sender(0), context).symbols
        for size in (9, 0)
    )
    assert np.linalg.norm(large - zero) == pytest.approx(2, rel=1e-3)
    assert zero.std() == pytest.approx(2 * 3, rel=0.01)


def test_the_private_example_runs_alike_on_sim_and_less_privacy_gives_less_error():
    def errors(on, multiplier):
        changes = {"scheme": PRIVATE, "rounds": 2, "coding_options.noise_multiplier": multiplier}
        chosen = testbed.load_experiment("baselines", changes)
        return testbed.run(chosen, in_process(on)).rounds["bias_error"]

    np.testing.assert_allclose(errors("sim", 0.8), errors("ideal", 0.8), rtol=0.15)
    np.testing.assert_allclose(4 * errors("ideal", 0.4), errors("ideal", 0.8), rtol=0.02)


def test_the_private_example_learns():
    chosen = testbed.load_experiment("baselines", {"scheme": PRIVATE, "rounds": 40})
    assert testbed.run(chosen, "ideal").summary["final_accuracy"] > 0.7


@pytest.mark.parametrize("grants", [None, Grants()])
def test_a_node_started_by_hand_draws_what_its_controller_cannot(grants):
    config = RunConfig(experiment("devices=1"), bench(), 100)
    files = config.experiment.model_dump_json(), config.bench.model_dump_json()
    source = CodingSource(PRIVATE, fingerprints({"scheme": PRIVATE})["scheme"])
    prepare = m.Prepare(Assignment(1, np.zeros(1), True, source))
    with wired(config) as (_, wiring), closing(Agent(grants=grants)) as agent:
        order = m.RadioOrder(0, wiring.radios[0].spec.model_dump_json(), [0])
        agent.handle(m.Setup(*files, 100, "gaussian", False, [order]))
        first, again = (agent.handle(prepare).reports for _ in range(2))
    guess = coding_at(source).encode(first.vectors[0], Sender(0), config.context(1)).symbols
    known = [np.allclose(first.symbols[0], other) for other in (guess, again.symbols[0])]
    assert known == [grants is None] * 2
