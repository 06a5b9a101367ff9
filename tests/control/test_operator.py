"""What a node's operator handles: keys, safety limits, claims and the service's unit."""

import configparser
import os
import shlex
from pathlib import Path

import pytest
import typer
import zmq.auth
from typer.testing import CliRunner

import firmware_configs
from testbed.cli import app
from testbed.core.config.bench import Bench, Safety
from testbed.core.errors import BenchError, InputError
from testbed.drivers.locks import locked
from testbed.net import keys
from testbed.net.messages import Setup
from testbed.node.limits import NO_TRANSMIT, Limits
from tests.support import bench


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_secrets_are_private_from_the_start_and_never_overwritten(tmp_path):
    folder = tmp_path / "clés du labo"
    before = os.umask(0)
    try:
        invoke("keys", "Pi-1", "--out", folder)
    finally:
        os.umask(before)
    made = {path: path.read_bytes() for path in folder.iterdir()}
    assert {path.name: path.stat().st_mode & 0o777 for path in made} == {
        f"{name}{suffix}": mode
        for name in ("controller", "pi-1")
        for suffix, mode in ((".key", 0o644), (".key_secret", 0o600))
    }
    assert "pi-1" not in invoke("keys", "pi-1", "pi-2", "--out", folder)
    assert made == {path: path.read_bytes() for path in made}
    public, secret = zmq.auth.load_certificate(folder / "pi-1.key_secret")
    assert keys.allow_list(folder, [])[public.decode()] == "pi-1"
    assert zmq.curve_public(secret) == public


def test_a_revoked_key_is_never_written_again(tmp_path):
    def public(name):
        return keys.read_public(tmp_path, name)

    invoke("keys", "a", "--out", tmp_path)
    revoked = {name: public(name) for name in ("a", "controller")}
    secret = keys.read_secret(tmp_path, "controller")
    for name in revoked:
        (tmp_path / f"{name}.key").unlink()
    assert "in place of a revoked one" in invoke("keys", "a", "--out", tmp_path)
    assert list(keys.allow_list(tmp_path, []).values()) == ["a"]
    assert keys.read_secret(tmp_path, "controller") == secret
    invoke("keys", "controller", "--out", tmp_path)
    for name, old in revoked.items():
        assert old != public(name) == keys.public_of(keys.read_secret(tmp_path, name))


def test_bad_keys_are_named_with_a_remedy(tmp_path):
    keys.make_keys(tmp_path, ["controller", "a"])
    with pytest.raises(InputError, match=r"b\.key: No such file.*testbed keys"):
        keys.allow_list(tmp_path, ["b"])
    (tmp_path / "b.key").write_bytes((tmp_path / "a.key").read_bytes())
    with pytest.raises(InputError, match="hold the same key"):
        keys.allow_list(tmp_path, [])
    (tmp_path / "a.key_secret").chmod(0o644)
    with pytest.raises(InputError, match="chmod it to 600"):
        invoke("node", "a", "--controller", "127.0.0.1:1", "--keys", tmp_path)
    with pytest.raises(InputError, match="cannot name a node"):
        invoke("keys", "../a", "--out", tmp_path)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("listen=0.0.0.0", "needs keys"),
        ("listen=lab-pc", "not an IPv4 address"),
        ("manual_nodes=['controller']", "cannot name a node"),
    ],
)
def test_a_bench_that_would_be_open_to_all_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        bench("control.port=5555", f"control.{setting}")


def test_a_node_holds_the_controller_to_its_own_limits(tmp_path):
    def allowed(limits, **asked):
        asking = Bench(safety=Safety(**asked)).model_dump_json()
        fields = dict.fromkeys(Setup.__struct_fields__) | {"bench_json": asking}
        return Bench.model_validate_json(limits.impose(Setup(**fields)).bench_json).safety

    path = tmp_path / "safety.toml"
    path.write_text("[safety]\ntransmit = true\nband_hz = [2.4e9, 2.45e9]\nmax_tx_gain_db = -20")
    loud = {"transmit": True, "band_hz": (2.42e9, 6e9), "max_tx_gain_db": 0}
    own = Limits.read(path)
    assert allowed(own, **loud) == Safety(
        transmit=True, band_hz=(2.42e9, 2.45e9), max_tx_gain_db=-20
    )
    assert not allowed(own).transmit and not allowed(NO_TRANSMIT, **loud).transmit
    with pytest.raises(BenchError, match="outside this node's own"):
        allowed(own, band_hz=(900e6, 930e6))


def test_one_holder_at_a_time(tmp_path):
    refusal = pytest.raises(BenchError, match="held by another run")
    with locked(f"ip:{tmp_path}"), locked(f"{tmp_path}/b"), refusal, locked(f"IP:{tmp_path}"):
        pass
    with locked(f"ip:{tmp_path}"):
        pass
    with locked(f"type=b200,serial={tmp_path}"), pytest.raises(BenchError, match="held by"):
        locked(f"serial={tmp_path}, type=b200").__enter__()


def test_the_service_starts_a_node_that_stays():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(Path(firmware_configs.__file__).with_name("systemd") / "testbed-node@.service")
    _, verb, *arguments = shlex.split(unit["Service"]["ExecStart"].replace("$OPTIONS", ""))
    given = typer.main.get_command(app).commands[verb].make_context(verb, arguments).params
    assert given["name"] == "%i" and given["stay"] and given["keys"] and given["safety"]
