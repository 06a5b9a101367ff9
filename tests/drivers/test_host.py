"""The flowgraph host, with a small program of the test's own in a real child process."""

import ctypes
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import psutil
import pytest
import zmq

from testbed.core.errors import BenchError
from testbed.drivers.host import INTERPRETER_VARIABLE, Host, failed_host, find_interpreter
from testbed.drivers.vendor_log import take_logs
from tests.drivers.waiting import eventually

PROGRAM = """
import ctypes, os, pathlib, signal, time
from .serve import Refusal, serve

class Service:
    def double(self, samples, label):
        print("vendor chatter")
        return {"samples": 2 * samples, "label": label}

    def refuse(self):
        raise Refusal("choose another frequency")

    def fail(self):
        print("the vendor's last words")
        raise RuntimeError("no route")

    def open(self):
        print("\\x1b[32m[INFO] [B200] Detected Device\\x1b[0m")
        print("\\x1b[33m[WARNING] [B200] Could not find path for image\\x1b[0m")
        raise Refusal("it was not found; fetch the images")

    def mistake(self):
        raise ValueError("no such antenna")

    def flood(self):
        print("first", "U" * 3_000_000, "last", sep="\\n")

    def crash(self):
        os._exit(7)

    def hang(self):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        ctypes.PyDLL(None).sleep(600)

    def interrupt(self):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(0.5)
        return {"label": "abandoned"}

    def close(self):
        pathlib.Path(os.environ["SILENCED"]).touch()

serve(Service())
"""


@pytest.fixture
def silenced(tmp_path, monkeypatch):
    """Adds the program to ``hosted`` in child processes; the file appears when it has closed."""
    (tmp_path / "example.py").write_text(PROGRAM)
    (tmp_path / "sitecustomize.py").write_text(
        "import contextlib\n"
        "with contextlib.suppress(ImportError):\n"
        f"    import hosted; hosted.__path__.append({str(tmp_path)!r})\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("SILENCED", str(tmp_path / "silenced"))
    return tmp_path / "silenced"


@pytest.fixture
def host(silenced):
    host = Host("radio", "example", timeout_s=2)
    yield host
    host.close()


@pytest.mark.radio_stack
def test_samples_cross_into_gnu_radios_interpreter_and_its_chatter_stays_there(silenced, capfd):
    host = Host("radio", "example", find_interpreter("uhd"))
    samples = (np.arange(6).reshape(2, 3) * (1 + 2j)).astype(np.complex64)
    reply = host.call("double", samples=samples, label=np.int64(3))
    host.close()
    np.testing.assert_array_equal(reply["samples"], 2 * samples)
    assert reply["label"] == 3
    assert capfd.readouterr() == ("", "")


def test_errors_name_the_radio_and_a_failure_shows_the_log(host):
    with pytest.raises(BenchError, match=r"(?s)radio: .*no route.*last words"):
        host.call("fail")
    with pytest.raises(BenchError, match=r"^radio: choose another frequency$"):
        host.call("refuse")


def test_a_refusal_shows_the_warnings_of_its_own_call(host):
    with pytest.raises(BenchError) as refusal:
        host.call("open")
    assert str(refusal.value).splitlines() == [
        "radio: it was not found; fetch the images",
        "  | [WARNING] [B200] Could not find path for image",
    ]


def test_only_a_radio_that_is_out_of_reach_has_its_cable_blamed(host):
    with pytest.raises(BenchError, match="power and cable"):
        host.call("fail")
    for method in ("mistake", "crash"):
        with pytest.raises(BenchError, match="doctor --bundle") as failure:
            host.call(method)
        assert "cable" not in str(failure.value)


def test_the_log_outlives_its_host(silenced):
    take_logs()
    host = Host("radio", "example")
    for method in ("open", "mistake"):
        with pytest.raises(BenchError):
            host.call(method)
    host.close()
    assert "[INFO] [B200] Detected Device\n" in host.log() and "in mistake" in host.log()
    assert take_logs() == {"radio": host.log()} and not take_logs()


def test_an_endless_log_keeps_its_start_and_its_end(host):
    host.call("flood")
    log = host.log()
    assert log.startswith("first") and log.endswith("last\n") and len(log) < 2**20 + 100


def test_a_crash_is_an_error(host):
    with pytest.raises(BenchError, match="status 7"):
        host.call("crash")
    with pytest.raises(BenchError, match="closed"):
        host.call("refuse")


def test_a_crash_just_as_a_call_is_sent_is_the_same_error(host, monkeypatch):
    send = zmq.Socket.send_multipart

    def send_too_late(socket, *arguments):
        os.kill(host.pid, signal.SIGKILL)
        eventually(lambda: not socket.poll(0, zmq.POLLOUT))
        send(socket, *arguments)

    monkeypatch.setattr(zmq.Socket, "send_multipart", send_too_late)
    with pytest.raises(BenchError, match="status -9"):
        host.call("refuse")


def test_a_program_that_cannot_start_shows_why():
    with pytest.raises(BenchError, match=r"No module named hosted\.absent"):
        Host("radio", "absent")


def test_the_watchdog_kills_a_call_that_hangs_in_native_code(host):
    with pytest.raises(BenchError, match="no answer to 'hang'"):
        host.call("hang")
    assert not psutil.pid_exists(host.pid)


def test_the_answer_to_an_interrupted_call_is_not_taken_for_the_next(host):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            host.call("interrupt")
    finally:
        signal.signal(signal.SIGINT, before)
    assert host.call("double", samples=1, label="next")["label"] == "next"


def test_closing_silences_the_radio_even_if_the_program_was_stopped(host, silenced):
    os.kill(host.pid, signal.SIGSTOP)
    host.close()
    assert silenced.exists()


def test_the_program_silences_its_radio_when_the_parent_is_killed(silenced):
    script = """
        import os
        from testbed.drivers.host import Host
        host = Host("radio", "example")
        os.kill(os.getpid(), 9)
    """
    parent = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], timeout=60)
    assert parent.returncode == -signal.SIGKILL
    eventually(silenced.exists)


def test_the_program_silences_its_radio_when_the_parent_is_frozen(silenced):
    script = """
        import signal
        from testbed.drivers.host import Host
        host = Host("radio", "example", lease_s=2)
        signal.raise_signal(signal.SIGSTOP)
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)]) as parent:
        try:
            eventually(silenced.exists, 60)
            assert psutil.Process(parent.pid).status() == psutil.STATUS_STOPPED
        finally:
            parent.kill()


@pytest.mark.parametrize(("ending", "problem"), [("SIGSTOP", "frozen"), ("SIGKILL", "status -9")])
def test_a_host_that_fails_between_calls_is_noticed(ending, problem, silenced):
    host = Host("radio", "example", lease_s=2)
    try:
        # A parent that is busy in native code is not taken for a frozen one.
        ctypes.PyDLL(None).usleep(1_500_000)
        assert host.alive and failed_host() is None
        os.kill(host.pid, signal.Signals[ending])
        eventually(failed_host)
        assert problem in failed_host() and not host.alive
    finally:
        host.close()
    assert failed_host() is None and silenced.exists() == (ending == "SIGSTOP")


def test_a_wrong_interpreter_is_named_with_the_setting_to_change(monkeypatch, tmp_path):
    with pytest.raises(BenchError, match=r"no such program.*options\.python"):
        find_interpreter("uhd", str(tmp_path / "python"))
    monkeypatch.setenv(INTERPRETER_VARIABLE, sys.executable)
    with pytest.raises(BenchError, match=f"No module named.*{INTERPRETER_VARIABLE}"):
        find_interpreter("absent")


def test_a_missing_stack_says_what_to_install(monkeypatch):
    monkeypatch.delenv(INTERPRETER_VARIABLE, raising=False)
    with pytest.raises(BenchError, match="make radio-stack"):
        find_interpreter("absent")
