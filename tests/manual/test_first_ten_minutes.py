import json
import re
from urllib.request import ProxyHandler, build_opener

import pytest

import testbed
from tests.manual.following import DOCS, followed

PAGE = "tutorials/first-ten-minutes.md"
SERVING = {"--rounds 5000": "Watch it with", "testbed watch": "Ctrl-C"}


def numbers(text):
    return [float(one) for one in re.findall(r"-?\d+(?:\.\d+)?", text)]


def test_the_first_ten_minutes_go_as_the_page_says(tmp_path):
    with followed(PAGE, tmp_path, ("make install", "activate"), SERVING) as said:
        url = re.search(r"http://\S+", said.by("testbed watch"))[0]
        with build_opener(ProxyHandler({})).open(url + "state") as reply:
            state = json.load(reply)
    assert state["status"] == "running" and "frequency_hz" in state["curves"]
    assert testbed.load_run(tmp_path / "runs/live", partial=True).summary["rounds"] > 0

    shown = re.findall(r"```text\n(.*?)\n", (DOCS / PAGE).read_text())
    for words, line in zip(("link-test", "runs/first", "runs/ideal"), shown, strict=True):
        printed = re.search(f"^{line.partition(':')[0]}.*", said.by(words), re.MULTILINE)[0]
        assert numbers(printed) == pytest.approx(numbers(line), rel=0.01)
    for scheme, accuracy in {"zero-bias": 0.74, "vanilla": 0.62}.items():
        summary = testbed.load_run(tmp_path / "runs" / scheme).summary
        assert summary["final_accuracy"] == pytest.approx(accuracy, abs=0.01)
    assert (tmp_path / "runs/first/plot.png").exists()
    assert "vanilla" in (tmp_path / "comparison/report.html").read_text()
