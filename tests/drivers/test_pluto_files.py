"""What a bench says about a Pluto, and the firmware files made from it. No radio stack is used."""

import configparser
import subprocess

import pytest

from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.errors import InputError
from testbed.drivers.pluto_firmware import firmware_files
from testbed.drivers.pluto_options import read_options

SHARED = Bench(clock="shared")


def spec(address="ip:127.0.0.2", **options):
    return RadioSpec(driver="pluto", address=address, options=options)


def environment_after(script, folder):
    """Run the script with a ``fw_setenv`` that prints what it is told."""
    recorder = 'fw_setenv() { echo "$1=$2"; }\n'
    result = subprocess.run(
        ["sh"], input=recorder + script, cwd=folder, text=True, capture_output=True, check=True
    )
    return dict(line.split("=") for line in result.stdout.splitlines())


def parsed(config):
    parser = configparser.ConfigParser()
    parser.read_string(config)
    return parser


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
        (spec(lead_s=0.05), "lead_s must be at least .* 0.072"),
        (spec(xo_correction_hz=40_000_100), "off the shared reference"),
        (spec("usb:1.4.5", streaming="gr-iio"), "second connection"),
    ],
)
def test_bad_options_are_explained(radio, message):
    with pytest.raises(InputError, match=message):
        read_options(radio, SHARED)


def test_a_shared_clock_selects_the_external_reference(tmp_path):
    written = firmware_files(spec("ip:198.51.100.10"), SHARED)
    assert environment_after(written["fw_setenv.sh"], tmp_path) == {
        "refclk_source": "external",
        "ad936x_ext_refclk_override": "<40000000>",
        "xo_correction": "",
    }
    network = parsed(written["config.txt"])["NETWORK"]
    assert (network["ipaddr"], network["ipaddr_host"]) == ("198.51.100.10", "198.51.100.11")


def test_a_free_clock_keeps_its_correction_and_a_high_band_widens_the_tuning(tmp_path):
    radio = spec("usb:1.4.5", streaming="pyadi", xo_correction_hz=39_999_871)
    written = firmware_files(radio, Bench(clock="free", carrier_hz=5.8e9))
    environment = environment_after(written["fw_setenv.sh"], tmp_path)
    assert environment["refclk_source"] == "internal"
    assert environment["ad936x_ext_refclk_override"] == ""
    assert environment["attr_val"] == "ad9364"
    config = parsed(written["config.txt"])
    assert environment["xo_correction"] == config["SYSTEM"]["xo_correction"] == "39999871"
    assert config["NETWORK"]["ipaddr"] == ""


def test_a_bench_name_stays_text(tmp_path):
    written = firmware_files(spec(), Bench(name='lab "A"\ntouch made\n[ACTIONS]\n$(touch made)'))
    plain = firmware_files(spec(), SHARED)
    for name, text in written.items():
        changed = set(text.splitlines()) - set(plain[name].splitlines())
        assert [line[0] for line in changed] == ["#"]
    environment_after(written["fw_setenv.sh"], tmp_path)
    assert not list(tmp_path.iterdir())
