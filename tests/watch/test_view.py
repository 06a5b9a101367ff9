"""What the page is told of a run's folder, and who may ask."""

import json
import signal
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import testbed
from testbed.records.run_folder import RunFolder
from testbed.watch.envelope import POINTS, Envelope
from testbed.watch.view import RunView
from tests.support import COMMAND, cli, cli_json, experiment
from tests.watch.folders import RELEASED, append, begun, served, settled


def get(url, path=None, **headers):
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request("GET", path or f"{parts.path}?{parts.query}", headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read(), reply.headers


@given(st.integers(1, 5000), st.integers(1, 900))
def test_an_envelope_holds_each_span_s_mean_least_and_most_however_it_is_fed(count, batch):
    rng = np.random.default_rng(count)
    values = np.where(rng.random((count, 2)) < 0.3, np.nan, rng.normal(size=(count, 2)))
    rounds, envelope = np.arange(1, count + 1), Envelope(2)
    for at in range(0, count, batch):
        envelope.add(rounds[at : at + batch], values[at : at + batch])
    drawn, span = envelope.drawn(), envelope.span
    assert min(count, POINTS // 2) <= len(drawn["rounds"]) <= POINTS
    spans = [values[at : at + span, 1] for at in range(0, count, span)]
    for name, fold in {"mean": np.mean, "low": np.min, "high": np.max}.items():
        expected = [fold(x[~np.isnan(x)]) if np.isfinite(x).any() else np.nan for x in spans]
        assert drawn.get(name, drawn["mean"])[1] == pytest.approx(expected, nan_ok=True)


def test_a_long_run_is_a_few_hundred_points_that_keep_a_single_bad_round(tmp_path):
    run = begun(tmp_path / "run")
    append(run, *({"round": k, "channel_nmse_db": -30 * (k != 77_777)} for k in range(1, 100_001)))
    view = RunView(run)
    curve = settled(view)["curves"]["channel_nmse_db"]
    worst = int(np.argmax(curve["high"][0]))
    assert len(curve["rounds"]) <= POINTS and curve["high"][0][worst] == 0
    assert curve["rounds"][worst] == pytest.approx(77_777, abs=128)
    latest = view.now(latest=True)["curves"]["channel_nmse_db"]
    assert latest["rounds"] == list(range(99_801, 100_001)) and "high" not in latest


def test_lines_count_once_and_only_when_they_are_whole(tmp_path):
    run = begun(tmp_path / "run")
    view = RunView(run)
    assert (view.now()["round"], view.now()["curves"]) == (0, {})
    append(run, {"round": 1, "loss": 3, "repeats": ["late"]}, '{"round": 2, "lo')
    assert view.now()["round"] == 1
    append(run, 'ss": 2}\r\n', "\n", "rubbish\n", {"round": 4, "loss": 1, "absent": [0]})
    state = view.now()
    assert state["curves"]["loss"] == {"rounds": [1, 2, 4], "mean": [[3, 2, 1]]}
    unreadable = "a line of rounds.jsonl is unreadable"
    assert state["notes"] == [(3, unreadable), (1, "shot repeated: late")]
    assert state["warnings"][0] == "Devices were left out of 1 of the rounds."
    assert "testbed resume" in state["warnings"][1]


def test_another_run_in_the_same_folder_is_read_from_its_start(tmp_path):
    run = begun(tmp_path / "run")
    append(run, {"round": 1, "loss": 3})
    view = RunView(run)
    view.now()
    (run / "rounds.jsonl").write_text("\ufeff")
    append(run, {"round": 1, "loss": 5}, {"round": 2, "loss": 4})
    assert view.now()["curves"]["loss"]["mean"] == [[5, 4]]


def test_a_crowd_is_drawn_ten_devices_at_a_time_and_listed_whole(tmp_path):
    run = begun(tmp_path / "run")
    append(run, {"round": 1, "level_db": list(range(1000)), "phase_deg": [None] * 1000})
    state = RunView(run).now(first_device=990)
    assert "phase_deg" not in state["curves"]
    assert state["curves"]["level_db"]["mean"] == [[level] for level in range(990, 1000)]
    assert [device["level_db"] for device in state["devices"]] == list(range(1000))


def test_a_run_is_running_then_failed_then_finished(tmp_path):
    seen, out = [], tmp_path / "run"

    def look(line):
        state = RunView(out).now()
        seen.append((state["status"], state["round"], state["rounds"]))
        if line["round"] == 2:
            raise testbed.BenchError("a cable fell out")

    with pytest.raises(testbed.BenchError):
        testbed.run(experiment("rounds=3"), "ideal", out=out, on_round=look)
    view = RunView(out)
    assert seen == [("running", 1, 3), ("running", 2, 3)]
    assert (view.now()["status"], view.now()["errors"]) == ("failed", ["a cable fell out"])
    summary, state = cli_json("resume", out), view.now()
    assert (state["status"], state["errors"]) == ("finished", [])
    assert state["curves"]["metrics.accuracy"]["mean"][0][-1] == summary["final_accuracy"]


def test_watching_changes_nothing_and_takes_no_lock(tmp_path, monkeypatch):
    run = begun(tmp_path / "run")
    with closing(RunFolder(run)) as folder:
        folder.reopen()
    before = {path: path.stat().st_mtime_ns for path in (run, *run.iterdir())}
    monkeypatch.delattr("fcntl.flock")
    assert RunView(run).now()["status"] == "stopped"
    assert before == {path: path.stat().st_mtime_ns for path in (run, *run.iterdir())}


@pytest.mark.parametrize(("name", "status"), [("on-ideal", "finished"), ("on-sim", "stopped")])
def test_the_first_release_s_runs_are_shown(name, status):
    state = RunView(RELEASED / name).now()
    assert state["status"] == status and state["rounds"] >= state["round"] > 0
    assert {"loss", "metrics.accuracy", "channel_nmse_db"} <= set(state["curves"])


def test_only_the_token_opens_the_page_and_nothing_but_the_page_is_served(tmp_path):
    with served(begun(tmp_path / "run")) as server, served(tmp_path / "run") as other:
        url, token = server.url, server.token
        assert len(token) >= 32 and token != other.token
        for path in ("/", "/state", "/page.js", f"/{other.token}/state", f"/{token[:-1]}/state"):
            status, body, _ = get(url, path)
            assert status == 403 and token.encode() not in body
        for name in ("run.json", "../run.json", "../server.py"):
            assert get(url, f"/{token}/{name}")[0] == 404
        assert get(url, f"/{token}")[2]["Location"] == f"/{token}/"
        assert get(url + "state?device=x")[0] == 400
        status, _, headers = get(url + "state")
        assert status == 200 and "default-src 'none'" in headers["Content-Security-Policy"]
        assert get(url + "state", **{"If-None-Match": headers["ETag"]})[0] == 304


def test_a_damaged_file_is_named_and_the_page_recovers(tmp_path):
    run = begun(tmp_path / "run")
    with served(run) as server:
        (run / "sample.json").write_text("{")
        assert "sample.json" in json.loads(get(server.url + "state")[1])["unreadable"]
        (run / "sample.json").unlink()
        assert json.loads(get(server.url + "state")[1])["status"] == "stopped"


def test_the_command_listens_on_loopback_alone_until_ctrl_c():
    command = [*COMMAND, "watch", RELEASED / "on-ideal", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            assert {x.laddr.ip for x in psutil.Process(process.pid).net_connections()} == {
                "127.0.0.1"
            }
            assert json.loads(get(url + "state")[1])["status"] == "finished"
            taken = cli("watch", RELEASED / "on-ideal", "--port", urlsplit(url).port)
            assert taken.returncode == 2 and "choose another" in taken.stderr
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.communicate(), process.returncode) == ((b"", b""), 130)


@pytest.mark.parametrize(
    ("path", "words"),
    [("sweep", "is a sweep"), ("none", "holds no run"), ("on-sim/run.json", "holds no run")],
)
def test_what_is_no_run_is_refused(path, words):
    result = cli("watch", RELEASED / path)
    assert result.returncode == 2 and words in result.stderr
