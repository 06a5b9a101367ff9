"""What a bench says about a Pluto, and the firmware files made from it. No radio stack is used."""

import subprocess

import pytest

from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.errors import InputError
from testbed.drivers.pluto_firmware import firmware_files
from testbed.drivers.pluto_options import read_options
from tests.drivers.pluto_flash import Flash

SHARED, FREE = Bench(clock="shared"), Bench(clock="free")
OWN = {
    "xo_correction": "39999871",
    "hostname": "shelf",
    "ssid_wlan": "lab",
    "ipaddr_eth": "203.0.113.7",
    "usb_ethernet_mode": "ncm",
    "udc_handle_suspend": "1",
}
NETWORK = {"ipaddr": "198.51.100.10", "ipaddr_host": "198.51.100.11", "netmask": "255.255.255.0"}


def spec(address="ip:127.0.0.2", **options):
    return RadioSpec(driver="pluto", address=address, options=options)


def set_up(flash, radio, bench):
    return flash.run(firmware_files(radio, bench)["fw_setenv.sh"])


@pytest.mark.parametrize(
    "address",
    [
        " ",
        "ip:",
        "usb:",
        "local:",
        "ip:radio.local",
        "127.0.0.2",
        "ip::30431",
        "ip:127.0.0.2:70000",
    ],
)
def test_an_address_that_names_no_one_radio_is_refused(address):
    with pytest.raises(InputError, match=r"ip:A\.B\.C\.D"):
        read_options(spec(address, streaming="pyadi"), SHARED)


@pytest.mark.parametrize(
    ("radio", "message"),
    [
        (spec(streamin="pyadi"), "did you mean 'streaming'"),
        (spec(streaming="soapy"), "'gr-iio' or 'pyadi'"),
        (spec(lead_s=0.05, buffer_s=0.008, kernel_buffers=7), "lead_s must be at least .* 0.072"),
        (spec(lead_s=0.005), "lead_s must be at least .* 0.01"),
        (spec(xo_correction_hz=40_000_100), "off the shared reference"),
        (spec("usb:1.4.5", streaming="gr-iio"), "second connection"),
    ],
)
def test_bad_options_are_explained(radio, message):
    with pytest.raises(InputError, match=message):
        read_options(radio, SHARED)


def test_the_way_through_the_drive_keeps_the_users_settings(tmp_path):
    flash = Flash(tmp_path, **OWN)
    config = flash.mount()
    written = firmware_files(spec("ip:198.51.100.10"), FREE)
    (tmp_path / "edit.sh").write_text(written["edit_config.sh"])
    subprocess.run(["sh", tmp_path / "edit.sh", config], check=True)
    assert config.read_bytes().count(b"\n") == config.read_bytes().count(b"\r\n")
    flash.eject()
    assert flash.stored.items() >= (OWN | NETWORK).items()
    assert "config.txt" not in written, "copied over the radio's own, it would erase the rest"
    wrong = subprocess.run(["sh", tmp_path / "edit.sh", tmp_path / "model"], capture_output=True)
    assert wrong.returncode == 1


def test_the_way_through_the_shell_keeps_the_users_settings(tmp_path):
    own = OWN | {"ad936x_ext_refclk_override": "<25000000>", "attr_val": "ad9361", "mode": "2r2t"}
    flash = Flash(tmp_path, attr_name="compatible", **own)
    before = flash.stored
    radio = spec("ip:198.51.100.10")
    assert set_up(flash, radio, Bench(clock="free", carrier_hz=5.8e9)).returncode == 0
    assert flash.stored == before | NETWORK


def test_a_shared_clock_selects_the_external_reference_and_can_be_undone(tmp_path):
    flash = Flash(tmp_path, **OWN)
    before = flash.stored
    for _ in range(2):
        assert set_up(flash, spec(), SHARED).returncode == 0
        assert flash.stored["refclk_source"] == "external"
        assert flash.stored["ad936x_ext_refclk_override"] == "<40000000>"
        assert "xo_correction" not in flash.stored
    assert set_up(flash, spec(), FREE).returncode == 0
    assert flash.stored == before


@pytest.mark.parametrize(
    ("board", "message"), [({"revision": "B"}, "no input"), ({"serial": "77"}, "another Pluto")]
)
def test_the_wrong_board_is_left_as_it_is(board, message, tmp_path):
    flash = Flash(tmp_path, **board, **OWN)
    before = flash.stored
    result = set_up(flash, spec("ip:198.51.100.10", serial="104400AA01"), SHARED)
    assert (result.returncode, flash.stored) == (1, before)
    assert message in result.stderr


def test_a_free_clock_stores_its_correction_and_a_high_band_widens_the_tuning(tmp_path):
    flash = Flash(tmp_path, revision="B")
    radio = spec("serial=104400AA01", xo_correction_hz=39_999_871)
    set_up(flash, radio, Bench(clock="free", carrier_hz=5.8e9))
    assert flash.stored.items() >= {"attr_val": "ad9364", "xo_correction": "39999871"}.items()
    assert "ipaddr" not in flash.stored


def test_a_bench_name_stays_text():
    radio = spec("ip:198.51.100.10")
    written = firmware_files(radio, Bench(name='lab "A"\ntouch made\n$(touch made)'))
    plain = firmware_files(radio, SHARED)
    for name, text in written.items():
        changed = set(text.splitlines()) - set(plain[name].splitlines())
        assert [line[0] for line in changed] == ["#"]
