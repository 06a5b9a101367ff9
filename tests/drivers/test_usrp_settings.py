"""Addresses, options and host settings, none of which needs GNU Radio."""

import os
import re
import subprocess
from contextlib import nullcontext
from fnmatch import fnmatch

import pytest

from sim_backend.emulators.n210 import N210Emulator
from sim_backend.emulators.real_time import RealTimeMedium
from testbed.core.config.bench import Bench, RadioSpec, Safety
from testbed.core.errors import BenchError, InputError
from testbed.drivers.usrp_firmware import firmware_files
from testbed.drivers.usrp_options import read_address, read_options
from testbed.link.lab import lab_wiring
from testbed.tools.link_test import link_test_config
from tests.drivers.usrp_rig import unused_host


def spec(address, **options):
    return RadioSpec(driver="usrp", address=address, options=options)


@pytest.mark.parametrize(
    "address",
    [
        " ",
        "type=usrp2",
        "type=b200",
        "addr=127.0.0.2",
        "type=x300,serial=31A",
        "type=usrp2,addr=",
        "type=usrp2,addr=0.0.0.0",
        "type=usrp2,addr=127.0.0.255",
        "type=usrp2,addr=224.0.0.1",
        "type=usrp2,addr=radio.local",
        "type=usrp2,addr=127.0.0.2,addr=127.0.0.3",
        "type=usrp2,addr=127.0.0.2,name1=other",
        "type=x300,addr=127.0.0.2,second_addr=255.255.255.255",
        "type=usrp2,addr=127.0.0.2;reboot",
    ],
)
def test_an_address_that_does_not_name_one_radio_is_refused(address):
    with pytest.raises(InputError, match="exactly one radio"):
        read_address(address)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clock_sorce": "external"}, "did you mean 'clock_source'"),
        ({"time_source": "pps"}, "time_source must be"),
        ({"rx_channels": [0, 0]}, "each channel once"),
        ({"rx_channels": []}, "rx_channels"),
    ],
)
def test_a_bad_option_is_named_with_its_radio(options, message):
    with pytest.raises(InputError, match=f"serial=31A.*{message}"):
        read_options(spec("type=b200,serial=31A", **options))


@pytest.mark.parametrize(
    ("address", "names"),
    [
        ("type=b200, serial=31A", {"limits.conf", "udev.rules"}),
        ("type=x300,resource=RIO0", {"limits.conf"}),
        ("type=usrp2,addr=127.0.0.2", {"limits.conf", "sysctl.conf"}),
        ("type=x300,addr=192.0.2.2", {"limits.conf", "sysctl.conf", "network.sh"}),
    ],
)
def test_each_kind_of_link_gets_its_own_host_settings(address, names):
    assert set(firmware_files(spec(address), Bench())) == names


@pytest.mark.parametrize(
    "usb_id", ["2500:0020", "2500:0021", "2500:0022", "3923:7813", "3923:7814"]
)
def test_the_udev_rules_cover_every_b2xx(usb_id):
    rules = firmware_files(spec("type=b200,serial=31A"), Bench())["udev.rules"]
    patterns = re.findall(r'^SUBSYSTEM.*idVendor}=="(.*?)".*idProduct}=="(.*?)"', rules, re.M)
    assert any(fnmatch(usb_id, ":".join(pattern)) for pattern in patterns)


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({}, True),
        ({"lo_offset_hz": 2e5}, True),
        ({"lo_offset_hz": -5e6}, True),
        ({"lo_offset_hz": 6e5}, False),
        ({"lo_offset_hz": 5e6}, False),
        ({"lo_offset_hz": 5e6, "receive_only": True}, True),
    ],
)
def test_the_oscillator_and_the_image_beyond_it_must_lie_in_the_band(options, allowed):
    bench = Bench(
        backend="radios",
        carrier_hz=2.4825e9,
        sample_rate_hz=1e6,
        safety=Safety(transmit=True, band_hz=(2.4e9, 2.4835e9), max_tx_gain_db=60),
        server=spec("type=b200,serial=31A", **options),
        radios=(spec("type=b200,serial=31B"),),
    )
    refusal = pytest.raises(BenchError, match=r"31A.*lo_offset_hz.*band_hz")
    with nullcontext() if allowed else refusal:
        lab_wiring(link_test_config(bench, 1, 20.0, 0))


@pytest.mark.parametrize(
    ("radio", "host"), [("192.0.2.2", "192.0.2.1"), ("192.0.2.1", "192.0.2.2")]
)
def test_the_network_script_gives_the_host_another_address_on_the_subnet(radio, host, tmp_path):
    script = firmware_files(spec(f"type=usrp2,addr={radio}"), Bench())["network.sh"]
    printing_ip = 'ip() { echo "$@"; }\n'
    result = subprocess.run(
        ["/bin/sh", "-c", printing_ip + script, "network.sh", "lab0"],
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stdout == f"link set dev lab0 mtu 1500 up\naddress replace {host}/24 dev lab0\n"


def test_an_emulator_needs_a_loopback_address_of_its_own():
    air, host = RealTimeMedium(1, 2, Bench()), unused_host()
    with pytest.raises(InputError, match="loopback"):
        N210Emulator(air, 0, "radio")
    first = N210Emulator(air, 0, host)
    with pytest.raises(BenchError, match=r"another 127\.x address"):
        N210Emulator(air, 1, host)
    first.close()
    N210Emulator(air, 1, host).close()
