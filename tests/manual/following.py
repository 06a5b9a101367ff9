"""Following a page of the manual as its reader would, in an empty folder."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
_BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
_PATIENCE_S = 900


class Said(dict):
    """What each command has printed, stderr too."""

    def by(self, words, index=0):
        """Of the first command that has these words, or of a later one."""
        return [output for command, output in self.items() if words in command[1]][index]


@contextmanager
def followed(page, folder, skip=(), serving=None, swap=None):
    """Save the page's titled blocks, and run each line of its ``sh`` blocks in a shell of its own.

    ``skip`` has words of the commands that cannot run here. ``serving`` maps words of a command
    that runs until it is stopped to what it prints once it is ready; it gets a Ctrl-C when the
    ``with`` ends. ``swap`` replaces text in commands and files, such as a radio's address.
    """
    serving, swap, said = serving or {}, swap or {}, Said()
    blocks = _BLOCK.findall((DOCS / page).read_text())
    for words in (*skip, *serving, *swap):
        assert any(words in text for _, _, text in blocks), f"{page} no longer has {words!r}"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = {"cwd": folder, "env": os.environ | {"PATH": path}, "stdin": subprocess.DEVNULL}
    with ExitStack() as stack:
        for language, title, text in blocks:
            for old, new in swap.items():
                text = text.replace(old, new)
            if title:
                (folder / title).write_text(text)
            elif language == "sh":
                for command in filter(str.strip, text.replace("\\\n", "").splitlines()):
                    if ready := next((serving[x] for x in serving if x in command), None):
                        log = folder / f".served-{len(said)}.log"
                        output = stack.enter_context(_served(command, ready, log, shell))
                    elif any(words in command for words in skip):
                        continue
                    else:
                        output = _run(command, shell)
                    said[len(said), command] = output
        yield said


def _run(command, shell):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(["bash", "-ec", command], timeout=_PATIENCE_S, **pipes, **shell)
    assert done.returncode == 0, f"{command}\n{done.stdout}"
    return done.stdout


@contextmanager
def _served(command, ready, log, shell):
    with log.open("w") as file:
        pipes = {"stdout": file, "stderr": file, "start_new_session": True}
        process = subprocess.Popen(["bash", "-ec", command], **pipes, **shell)
    try:
        deadline = time.monotonic() + _PATIENCE_S
        while ready not in (output := log.read_text()):
            assert process.poll() is None and time.monotonic() < deadline, f"{command}\n{output}"
            time.sleep(0.1)
        yield output
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert "Traceback" not in log.read_text(), log.read_text()
