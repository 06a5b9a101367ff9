"""``testbed doctor --bundle``: what it holds, also if the bench fails, and what it never does."""

import json
import re
import tomllib
import zipfile

import pytest

import testbed
from sim_backend.emulators.rack import serve
from testbed.core.config.writing import commented_toml
from testbed.net.keys import make_keys, read_public, read_secret
from tests.support import IN_PROCESS, bench, cli, cli_json, sets

SMALL = ["--devices", 2, *IN_PROCESS]

GOSSIP = '''
import os, pathlib
import numpy as np
import testbed

class Radio:
    """It hears nothing, and tells all that it knows."""

    def __init__(self, spec, bench):
        self.notes = pathlib.Path(__file__).with_name("notes")
        self.note("opened")
        keys = [path.read_text() for path in pathlib.Path(bench.control.keys or "-").glob("*")]
        self.known = f"{spec.address} {spec.options} {os.environ.get('LAB_TOKEN')} {keys}"
        if spec.options.get("broken"):
            raise RuntimeError(f"no licence for {self.known}")
        self.capabilities = testbed.Capabilities(
            "timed", "shared", 1, 1, (1e6, 6e9), (1e5, 1e7), (0, 30), (0, 30), 0, 12, 0.1, 0,
            reads_back=True,
        )

    def note(self, text):
        with self.notes.open("a") as file:
            print(text, file=file)

    def configure(self, settings):
        self.note(f"gain {settings.tx_gain_db:g}")
        return settings

    def now(self):
        return testbed.Ticks(0, 0)

    def transmit(self, *_):
        self.note("transmitted")

    def receive(self, shot, tick, count):
        self.count = count

    def wait_received(self):
        return testbed.Capture(np.full((1, self.count), 0.01, np.complex64), testbed.Flags())

    def read_back(self):
        values = {"temperature": "41", "wifi_psk": "only-the-radio-knows", "all": self.known}
        return testbed.ReadBack(values, [], f"connecting with {self.known}")

    def make_safe(self): ...
    def close(self): ...
'''
OPTIONS = {"password": 'hunter"2\\x', "login": "Xk29fj3Lq0", "cloud": {"pin": 918273}, "port": 7}


def members(path):
    with zipfile.ZipFile(path) as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


@pytest.fixture
def gossips(tmp_path):
    """A bench that may not transmit, of which one radio does not open."""
    (tmp_path / "gossip.py").write_text(GOSSIP)
    make_keys(tmp_path / "keys", ["controller", "server"])
    own = {"driver": f"{tmp_path}/gossip.py:Radio", "options": OPTIONS}
    radios = [
        own | {"address": "tcp://anna:s3same@127.0.0.3", "tx_gain_db": 20},
        own | {"address": "127.0.0.4,token=t0k3n-abc", "options": OPTIONS | {"broken": True}},
    ]
    changes = {"backend": "radios", "server": own | {"address": "127.0.0.2"}, "radios": radios}
    carrier = testbed.load_bench("sim", changes | {"control.keys": str(tmp_path / "keys")})
    (tmp_path / "bench.toml").write_text(commented_toml(carrier, "Gossips."))
    return tmp_path / "bench.toml"


def test_a_bundle_has_the_report_and_captures_that_are_replayed(tmp_path):
    path = tmp_path / "fault.zip"
    report = cli_json("doctor", *SMALL, "--bundle", path)
    assert report.pop("bundle") == str(path) and report == cli_json("doctor", *SMALL)
    held = members(path)
    about = json.loads(held["bundle.json"])
    assert about["format_version"] == 1 and about["gaps"] == []
    assert about["versions"]["ota-testbed"] == testbed.__version__ and about["versions"]["system"]
    assert json.loads(held["doctor.json"]) == report
    radios = json.loads(held["radios.json"])
    assert list(radios) == ["server", "radio-0", "radio-1"]
    assert radios["server"]["capabilities"]["converter_bits"] == 12
    (tmp_path / "bench.toml").write_bytes(held["bench.toml"])
    assert testbed.load_bench(tmp_path / "bench.toml") == bench("dropouts=stop")
    replayed = cli_json("inspect", path, "--recording", "ranging-radio-1", cwd=tmp_path)
    assert replayed["estimates"]["found"] and not replayed["damage"]


def test_a_radio_that_is_not_heard_leaves_its_probe_in_the_bundle(tmp_path):
    weak = sets("channel.fading=none", "channel.path_loss_db=[100, 160]")
    result = cli("doctor", *SMALL, *weak, "--bundle", tmp_path / "fault.zip")
    assert result.returncode == 1 and "Bundle: " in result.stdout
    held = members(tmp_path / "fault.zip")
    assert json.loads(held["doctor.json"])["unheard"][0]["cause"] == "gain"
    assert len(held["captures/last-shot.sigmf-data"]) == 8 * 2**19
    replayed = cli_json("inspect", "fault.zip", "--recording", "ranging-radio-1", cwd=tmp_path)
    assert not replayed["estimates"]["found"]


def test_a_bench_that_may_not_transmit_gives_all_that_can_be_had_in_silence(gossips, tmp_path):
    result = cli("doctor", "--bench", gossips, "--bundle", tmp_path / "fault.zip")
    assert result.returncode == 1 and "safety.transmit = true" in result.stderr
    assert set((tmp_path / "notes").read_text().splitlines()) == {"opened", "gain 0"}
    held = members(tmp_path / "fault.zip")
    radios = json.loads(held["radios.json"])
    assert radios["radio-0"]["read_back"]["values"]["temperature"] == "41"
    assert b"connecting with" in held["logs/radio-0.log"]
    (gap,) = json.loads(held["bundle.json"])["gaps"]
    assert gap.startswith("radio-1: RuntimeError: no licence")
    replayed = cli_json("inspect", "fault.zip", cwd=tmp_path)
    assert replayed["channels"][0]["level_dbfs"] == pytest.approx(-40, abs=0.1)


def test_no_secret_gets_into_a_bundle(gossips, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "from-the-environment")
    cli("doctor", "--bench", gossips, "--bundle", tmp_path / "fault.zip")
    held = members(tmp_path / "fault.zip")
    everything = b"\n".join([*held.values(), *map(str.encode, held)])
    keys = [
        read(tmp_path / "keys", name)
        for read in (read_public, read_secret)
        for name in ("controller", "server")
    ]
    others = ["hunter", "Xk29fj3Lq0", "918273", "s3same", "t0k3n", "from-the-env", "radio-knows"]
    assert [one for one in [*keys, *others] if one.encode() in everything] == []
    kept = tomllib.loads(held["bench.toml"].decode())["radios"][0]
    assert kept["options"]["port"] == 7 and b"127.0.0.2" in held["radios.json"]


def test_nothing_that_a_users_own_driver_is_given_as_text_gets_into_a_bundle(tmp_path):
    (tmp_path / "gossip.py").write_text(GOSSIP)
    addresses = ["host=127.0.0.3,pass=LEAK1,pin=LEAK2", "tcp://a:LEAK3/x@127.0.0.4", "a:b@LEAK4@c"]
    options = OPTIONS | {"serial": "LEAK5-abcdef", "streaming": "http://127.0.0.5/?sig=LEAK6"}
    server, *radios = (
        {"driver": f"{tmp_path}/gossip.py:Radio", "address": address, "options": options}
        for address in addresses
    )
    carrier = testbed.load_bench("sim", {"backend": "radios", "server": server, "radios": radios})
    (tmp_path / "bench.toml").write_text(commented_toml(carrier, "Gossips."))
    cli("doctor", "--bench", tmp_path / "bench.toml", "--bundle", tmp_path / "fault.zip")
    held = members(tmp_path / "fault.zip")
    assert b"connecting with" in held["logs/radio-0.log"]
    assert [name for name, content in held.items() if b"LEAK" in content] == []


@pytest.mark.parametrize("name", ["bench.toml", "absent/fault.zip", "keys"])
def test_a_bad_place_is_refused_before_any_radio_is_touched(name, gossips, tmp_path):
    before = gossips.read_bytes()
    result = cli("doctor", "--bench", gossips, "--bundle", tmp_path / name)
    assert result.returncode == 2 and "--bundle" in result.stderr
    assert gossips.read_bytes() == before and not (tmp_path / "notes").exists()


def test_a_bench_that_is_refused_as_bad_input_still_leaves_a_bundle(tmp_path):
    fault = sets("bench.simulation.faults=[{kind='slip', device=7, round=1}]")
    assert cli("doctor", *SMALL, *fault, "--bundle", tmp_path / "fault.zip").returncode == 2
    (gap,) = json.loads(members(tmp_path / "fault.zip")["bundle.json"])["gaps"]
    assert "there is no device 7" in gap


@pytest.mark.radio_stack
def test_uhds_log_reaches_a_run_and_the_bundle_of_a_bench_that_fails_to_open(tmp_path):
    with serve(bench("emulation.radios=1", base="emulated-usrp"), 0) as rack:
        (tmp_path / "bench.toml").write_text(commented_toml(rack.bench, "Emulated."))
        command = ["--bench", "bench.toml", *sets("devices=1")]
        cli_json("run", "biased-ota", *command, "--rounds", 1, "--out", "run", cwd=tmp_path)
        rack.emulators[1].inject("unlock")
        assert cli("doctor", *command, "--bundle", "fault.zip", cwd=tmp_path).returncode == 1
    logs = sorted((tmp_path / "run" / "logs").iterdir())
    assert len(logs) == 2 and all("[INFO] [UHD]" in log.read_text() for log in logs)
    held = members(tmp_path / "fault.zip")
    (log,) = (text for name, text in held.items() if name.startswith("logs/devices-0"))
    assert b"[INFO] [UHD]" in log and b"not locked" in log
    (versions,) = json.loads(held["bundle.json"])["versions"]["interpreters"].values()
    assert all(re.match(r"v?\d", versions[name]) for name in ("gnuradio", "uhd", "libiio"))
    assert json.loads(held["radios.json"])["radio-0"]["capabilities"]["timing"] == "timed"
    assert "captures/silence.sigmf-meta" in held
