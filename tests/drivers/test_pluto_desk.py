"""What is wrong with a bench's Plutos only when they are taken together. No radio is opened."""

import pytest

from testbed.core.config.bench import Bench
from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.drivers.firmware import bench_files
from testbed.drivers.host import INTERPRETER_VARIABLE
from testbed.drivers.usb import LISTING_VARIABLE
from testbed.link.lab import lab_wiring
from testbed.tools.doctor import examine
from tests.drivers.pluto_rig import plug_in
from tests.support import cli, experiment

SAFETY = {"transmit": True, "band_hz": (2e9, 3e9), "max_tx_gain_db": -10}
FOUR = [f"serial=a{k}" for k in range(4)]


@pytest.fixture(autouse=True)
def listing(tmp_path, monkeypatch):
    monkeypatch.setenv(LISTING_VARIABLE, str(tmp_path / "usb"))
    return tmp_path / "usb"


def desk(*radios, options=None, **settings):
    server, *others = (
        {"driver": "pluto", "options": options or {}}
        | ({"address": radio} if isinstance(radio, str) else radio)
        for radio in radios
    )
    table = {"backend": "radios", "server": server, "radios": others, "safety": SAFETY}
    return Bench.model_validate(table | settings)


def warnings_of_a_run(bench, caplog):
    caplog.clear()
    lab_wiring(RunConfig(experiment(), bench, 100))
    return caplog.text


def test_the_firmware_command_warns_of_two_plutos_in_one_subnet(tmp_path):
    radio = 'driver = "pluto"\naddress = "ip:198.51.100.{}"\n'
    text = f'backend = "radios"\n[server]\n{radio.format(1)}[[radios]]\n{radio.format(2)}'
    (tmp_path / "bench.toml").write_text(text)
    result = cli("firmware", "bench.toml", cwd=tmp_path)
    assert result.returncode == 0
    for said in (result.stderr, (tmp_path / "firmware" / "README.txt").read_text()):
        assert "ip:198.51.100.1, ip:198.51.100.2" in said
        assert "its own subnet" in said


def test_subnets_matter_on_one_computer_only(caplog):
    same = "ip:198.51.100.1", "ip:198.51.100.2"
    assert "its own subnet" in warnings_of_a_run(desk(*same), caplog)
    elsewhere = {"manual_nodes": ["devices-0"], "port": 5555}
    assert not warnings_of_a_run(desk(*same, control=elsewhere), caplog)
    assert not warnings_of_a_run(desk("ip:198.51.100.1", "ip:203.0.113.1"), caplog)
    assert not warnings_of_a_run(desk("ip:127.0.0.2", "ip:127.0.0.3"), caplog)


def test_rates_add_up_on_a_bus(listing, caplog):
    fast = desk(*FOUR, sample_rate_hz=2.5e6, options={"directions": "tx"})
    assert "10 MS/s together" in warnings_of_a_run(fast, caplog)
    assert not warnings_of_a_run(desk(*FOUR, sample_rate_hz=1e6), caplog)
    for k, port in enumerate(["1-1", "1-2", "3-1", "3-2"]):
        plug_in(listing, port, f"a{k}", number=k + 2)
    assert not warnings_of_a_run(fast, caplog)


def test_more_than_one_hub_can_carry_is_refused(listing, caplog):
    for k in range(4):
        plug_in(listing, f"1-2.{k + 1}", f"a{k}", number=k + 2)
    with pytest.raises(InputError, match=r"16 MS/s.*USB port 1-2.*options\.directions"):
        warnings_of_a_run(desk(*FOUR, sample_rate_hz=2e6), caplog)


@pytest.mark.parametrize(
    "other", ["serial=A0", "usb:1.7.5", {"address": "ip:127.0.0.2", "options": {"serial": "a0"}}]
)
def test_one_radio_under_two_names_is_refused(other, listing, caplog):
    plug_in(listing, "1-2", "a0", number=7)
    for use in (bench_files, lambda bench: warnings_of_a_run(bench, caplog)):
        with pytest.raises(InputError, match="are one Pluto"):
            use(desk("serial=a0", other))


def test_plutos_over_usb_need_no_gnu_radio(monkeypatch):
    monkeypatch.setenv(INTERPRETER_VARIABLE, "/no/such/python")
    silent = desk(*FOUR, safety={})
    software, *_ = examine(RunConfig(experiment(), silent, 100))["checks"]
    assert software["status"] == "ok"
