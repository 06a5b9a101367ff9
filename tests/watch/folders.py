"""Run folders that a test writes line by line, and the page's server beside it."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from testbed.watch.server import WatchServer
from testbed.watch.view import RunView

RELEASED = Path(__file__).parents[1] / "reference" / "released"


def begun(path, **described):
    """A stopped run of the first release, without its rounds."""
    shutil.copytree(RELEASED / "on-sim", path)
    description = json.loads((path / "run.json").read_text())
    (path / "run.json").write_text(json.dumps(description | described))
    (path / "rounds.jsonl").write_text("")
    return path


def append(path, *lines):
    with (path / "rounds.jsonl").open("a") as file:
        file.writelines(x if isinstance(x, str) else json.dumps(x) + "\n" for x in lines)


def settled(view, **asked):
    while (state := view.now(**asked))["share_read"] < 1:
        pass
    return state


@contextmanager
def served(path):
    with WatchServer(RunView(path)) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
