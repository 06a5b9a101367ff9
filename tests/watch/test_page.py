"""The live page, in Chromium."""

import json
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import testbed
from tests.support import bench, experiment
from tests.watch.folders import append, begun, served

MARKUP = '<img src=x onerror="document.title=1"><a href="x">$\\x$ 实验</a>'
FLAGS = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATIENCE_MS = 240_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@contextmanager
def opened(browser, url):
    """The page may ask for nothing but its own server's files, and may raise no error."""
    with browser.new_page() as page:
        asked, errors = [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda said: "Content Security" in said.text and errors.append(said))
        page.goto(url)
        yield page
    assert not errors and all(one.startswith(url) for one in asked)


def shows_round(page, index):
    expect(page.locator("body")).to_have_attribute("data-round", str(index))


def traces(page, panel):
    plot = page.locator(f'[data-panel="{panel}"] .plot')
    assert plot.locator(".scatterlayer path").count()
    return plot.evaluate("plot => plot.data.map(({name, x, y}) => ({name, x, y}))")


def test_the_page_follows_a_run_with_an_array_to_its_end(browser, tmp_path):
    out, small = tmp_path / "run", ("rounds=3", "devices=3", "array.antennas=2")
    with ExitStack() as stack:
        pages = []

        def look(line):
            if not pages:
                url = stack.enter_context(served(out)).url
                pages.append(stack.enter_context(opened(browser, url)))
            shows_round(pages[0], line["round"])
            expect(pages[0].locator("#status")).to_have_text("running")

        chosen = experiment(*small, base="movable-antenna")
        rounds = testbed.run(chosen, bench(), out=out, on_round=look).rounds
        (page,) = pages
        expect(page.locator("#status")).to_have_text("finished")
        expect(page.locator('[data-panel="spectrum"] p')).to_contain_text("round 3")
        assert traces(page, "loss")[0]["y"] == rounds["loss"].tolist()
        errors = {trace["name"]: trace["y"] for trace in traces(page, "error")}
        assert errors["floor"] == rounds["floor_db"].tolist()
        assert errors["error"] == rounds["channel_nmse_db"].tolist()
        for panel, key in (("level_db", "level_db"), ("stage", "positions_m")):
            assert [trace["y"] for trace in traces(page, panel)] == rounds[key].T.tolist()
        assert len(traces(page, "phase_deg")) == len(traces(page, "frequency_hz")) == 3
        assert len(traces(page, "spectrum")[0]["y"]) == 256
        sample = json.loads((out / "sample.json").read_text())
        assert traces(page, "sample")[0]["x"] == sample["sent"]
        assert page.locator("#devices tr").count() == 3


def test_users_words_stay_text_and_a_lost_server_is_said(browser, tmp_path):
    words = dict.fromkeys(("experiment", "scheme", "bench"), MARKUP)
    run = begun(tmp_path / "run", start_up_warnings=[MARKUP], **words)
    append(run, {"round": 1, "metrics": {MARKUP: 0.5}, "events": [MARKUP], "repeats": [MARKUP]})
    (run / "error.txt").write_text(MARKUP)
    with ExitStack() as serving, opened(browser, serving.enter_context(served(run)).url) as page:
        shows_round(page, 1)
        for place in ("#title", "#subtitle", "#errors", "#warnings", "#tiles", "#notes", "main"):
            assert MARKUP in page.locator(place).inner_text()
        assert page.locator("img, a[href], a[*|href]").count() == 0
        assert page.title() == f"{MARKUP}: failed"
        serving.close()
        expect(page.locator("#trouble")).to_contain_text("does not answer")


def test_a_long_run_without_an_audit_has_bands_and_a_choice_of_rounds_and_devices(
    browser, tmp_path
):
    run, same = begun(tmp_path / "run"), {"checked_error_db": -20, "checked_floor_db": -25}
    append(run, *({"round": k, "level_db": list(range(12))} | same for k in range(1, 5001)))
    with served(run) as server, opened(browser, server.url) as page:
        shows_round(page, 5000)
        named = {one["name"]: set(one["y"]) for one in traces(page, "error") if one["name"]}
        assert named == {"error": {-20}, "floor": {-25}}
        expect(page.locator("#banded")).to_be_visible()
        expect(page.locator('[data-panel="sample"] p')).to_contain_text("audit")
        page.select_option("#span", "latest")
        page.select_option("#group", label="devices 10 to 11")
        expect(page.locator('[data-panel="level_db"] .legendtext')).to_have_text(["10", "11"])
        assert traces(page, "level_db")[1] == {
            "name": "11",
            "x": list(range(4801, 5001)),
            "y": [11] * 200,
        }
