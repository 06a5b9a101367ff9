"""A run while it goes on, from Python and in TensorBoard."""

import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import testbed
from tests.manual.following import DOCS
from tests.support import cli, cli_json, experiment, rounds_of
from tests.watch.folders import RELEASED, append, begun

SHORT = experiment("rounds=4")


class Enough(Exception):
    pass


def stop_after_two(line):
    if line["round"] == 2:
        raise Enough


def scalars(folder, tag):
    files = (folder / "tensorboard").iterdir()
    events = [event for file in files for event in LegacyEventFileLoader(str(file)).Load()]
    return [(x.step, v.simple_value) for x in events for v in x.summary.value if v.tag == tag]


def test_on_round_gets_each_stored_line_and_cannot_change_the_run(tmp_path):
    seen = []

    def meddle(line):
        so_far = testbed.load_run(tmp_path, partial=True)
        assert not so_far.finished and so_far.summary["rounds"] == line["round"]
        assert so_far.rounds["loss"][-1] == line["loss"]
        seen.append(repr(line))
        line["metrics"].clear()
        line.clear()

    result = testbed.run(SHORT, "ideal", out=tmp_path, on_round=meddle)
    plain = testbed.run(SHORT, "ideal").summary
    assert seen == list(map(repr, rounds_of(tmp_path)))
    assert all(result.summary[key] == plain[key] for key in ("model_sha256", "final_accuracy"))
    whole = testbed.load_run(tmp_path, partial=True)
    assert whole.finished and whole.summary == result.summary and whole.model


def test_an_exception_in_on_round_ends_a_run_that_resumes_with_each_round_once_on_the_board(
    tmp_path,
):
    with pytest.raises(Enough):
        testbed.run(SHORT, "ideal", out=tmp_path, on_round=stop_after_two, tensorboard=True)
    assert "2 rounds so far" in repr(testbed.load_run(tmp_path, partial=True))
    with pytest.raises(testbed.InputError, match="partial=True"):
        testbed.load_run(tmp_path)
    cli_json("resume", tmp_path)
    for tag, key in (("learning/loss", "loss"), ("test/accuracy", "accuracy")):
        expected = [(line["round"], line[key]) for line in rounds_of(tmp_path)]
        assert np.array(scalars(tmp_path, tag)) == pytest.approx(np.array(expected))


def test_trials_write_their_means_to_the_board(tmp_path):
    command = "run", "biased-ota", "--bench", "ideal", "--rounds", 2, "--trials", 2
    summary = cli_json(*command, "--tensorboard", "--out", tmp_path)
    assert scalars(tmp_path, "learning/loss")[-1] == pytest.approx((2, summary["final_loss"]))


def test_a_missing_extra_is_said_before_the_run_begins(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    result = cli("run", "biased-ota", "--tensorboard", "--out", tmp_path / "run")
    assert result.returncode == 2 and "[tensorboard]" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "words"), [({"on_round": 3}, "on_round"), ({"tensorboard": True}, "out=")]
)
def test_bad_arguments_are_refused(options, words):
    with pytest.raises(testbed.InputError, match=words):
        testbed.run(SHORT, "ideal", **options)


def test_a_partial_run_has_its_whole_lines_and_damage_before_them_is_an_error(tmp_path):
    run = begun(tmp_path / "run")
    assert testbed.load_run(run, partial=True).rounds["loss"].size == 0
    append(run, {"round": 1, "loss": 2.0}, '{"round": 2, "loss": 1')
    assert testbed.load_run(run, partial=True).rounds["loss"].tolist() == [2.0]
    append(run, "\n", {"round": 3})
    with pytest.raises(testbed.InputError, match="line 2 is damaged"):
        testbed.load_run(run, partial=True)
    with pytest.raises(testbed.InputError, match="give a run's folder"):
        testbed.load_run(RELEASED / "sweep", partial=True)


def test_a_run_says_how_to_watch_it(tmp_path):
    command = "run", "biased-ota", "--bench", "ideal", "--rounds", 2, "--out", "my run"
    assert "testbed watch 'my run'\n" in cli(*command, cwd=tmp_path).stderr


def test_the_manual_s_program_follows_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    section, names = (DOCS / "python.md").read_text().partition("## Following a run")[2], {}
    exec(section.partition("```python")[2].partition("```")[0], names)
    assert names["losses"] == names["so_far"].rounds["loss"].tolist() and len(names["losses"]) == 5
