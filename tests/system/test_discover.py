"""``testbed init --discover``, on stand-ins for the kernel's listing and the vendors' programs."""

import json
import shlex

import pytest

import testbed
from testbed.drivers.usb import LISTING_VARIABLE
from testbed.settings.catalog import example_benches
from tests.support import cli, cli_json

PLUTO, B210, MINI, NI = "0456:b673", "2500:0020", "2500:0021", "3923:7814"
MODEL = "Analog Devices PlutoSDR Rev.C (Z7010-AD9363A)"
NO_IMAGES = "[WARNING] [B200] EnvironmentError: IOError: Could not find path for image: x.hex\n"


class Room:
    """PATH holds the stand-ins alone, so the vendors' own programs cannot run."""

    def __init__(self, folder):
        self.folder, self.lab = folder, folder / "lab"
        for name in ("bin", "usb"):
            (folder / name).mkdir()
        self.uhd()
        self.iio()
        self.plug("1d6b:0002", "0000:00:14.0", "xHCI Host Controller")

    def plug(self, ids, serial, product="a radio"):
        number = len(list((self.folder / "usb").iterdir())) + 1
        (device := self.folder / "usb" / f"1-{number}").mkdir()
        values = (*ids.split(":"), serial, product, 1, number)
        names = ("idVendor", "idProduct", "serial", "product", "busnum", "devnum")
        for name, value in zip(names, values, strict=True):
            (device / name).write_text(f"{value}\n")

    def program(self, name, out="", err="", status=0):
        path, calls = self.folder / "bin" / name, self.folder / "calls"
        path.write_text(
            f'#!/bin/sh\necho {name} "$@" >> {calls}\nprintf %s {shlex.quote(out)}\n'
            f"printf %s {shlex.quote(err)} >&2\nexit {status}\n"
        )
        path.chmod(0o755)

    def uhd(self, *devices, log=""):
        rule, out = "-" * 50, ""
        for index, fields in enumerate(devices):
            lines = "".join(f"    {field}\n" for field in fields)
            out += f"{rule}\n-- UHD Device {index}\n{rule}\nDevice Address:\n{lines}\n\n"
        log = f"[INFO] [UHD] linux; UHD_4.3.0.0\n{log}" + "No UHD Devices Found\n" * (not devices)
        self.program("uhd_find_devices", out, log, int(not devices))

    def iio(self, *contexts):
        lines = "".join(f"\t{index}: {line}\n" for index, line in enumerate(contexts))
        out = "Library version: 0.24\n" + "Available contexts:\n" * bool(contexts) + lines
        self.program("iio_info", out, "No IIO context found.\n" * (not contexts))

    def discover(self):
        """The bench, which loads and gets its firmware files, and the notes."""
        self.answer = cli_json("init", self.lab, "--discover")
        assert cli("firmware", self.lab / "bench.toml", "--out", self.lab / "fw").returncode == 0
        return testbed.load_bench(self.lab / "bench.toml"), "\n".join(self.answer["notes"])

    def refusal(self, *arguments, status=1):
        result = cli("init", self.lab, "--discover", "--json", *arguments)
        assert result.returncode == status and not self.lab.exists()
        return json.loads(result.stdout)["error"]

    @property
    def searched(self):
        return (self.folder / "calls").exists()


@pytest.fixture
def room(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv(LISTING_VARIABLE, str(tmp_path / "usb"))
    return Room(tmp_path)


def addresses(bench):
    return [spec.address for spec in (bench.server, *bench.radios)]


def gains(bench):
    return bench.server.rx_gain_db, bench.radios[0].tx_gain_db, bench.safety.max_tx_gain_db


def n210(serial, *hosts):
    return [f"serial: {serial}", *(f"addr: {host}" for host in hosts), "name: ", "type: usrp2"]


def on_network(host, serial, model=MODEL):
    return f"{host} ({model}), serial={serial} [ip:pluto.local]"


def test_stock_plutos_are_named_by_serial_though_they_share_an_address(room):
    for serial in ("1044b", "1044a", "1044c"):
        room.plug(PLUTO, serial)
    usb = "0456:b673 (Analog Devices Inc. PlutoSDR (ADALM-PLUTO)), serial=1044a [usb:1.3.5]"
    room.iio(on_network("127.0.2.1", "1044a"), on_network("127.0.2.1", "1044b"), usb)
    bench, notes = room.discover()
    assert addresses(bench) == ["serial=1044a", "serial=1044b", "serial=1044c"]
    assert not bench.safety.transmit and (bench.clock, bench.timing) == ("free", "ranged")
    assert gains(bench) == gains(testbed.load_bench(example_benches()["stock-plutos"]))
    assert "reference cannot be seen" in notes and "Left out" not in notes
    assert testbed.load_experiment(room.lab / "experiment.toml").scheme == "zero-bias"
    assert [radio["serial"] for radio in room.answer["radios"]] == ["1044a", "1044b", "1044c"]


def test_plutos_on_a_network_get_numeric_addresses_and_their_serials(room):
    room.iio(
        on_network("fe80::1%eth0", "aa"),
        on_network("127.0.1.1", "aa"),
        on_network("127.0.2.1", "bb").replace("local]", "local:30432]"),
        on_network("127.0.3.1", "cc"),
        on_network("127.0.3.1", "dd"),
        on_network("fe80::2%eth0", "ee"),
        on_network("127.0.4.1", "ff", "Analog Devices M2k Rev.D (Z7010)"),
        "(coretemp,acpitz on a laptop) [local:]",
    )
    bench, notes = room.discover()
    assert addresses(bench) == ["ip:127.0.1.1", "ip:127.0.2.1:30432"]
    assert [spec.options["serial"] for spec in (bench.server, *bench.radios)] == ["aa", "bb"]
    assert notes.count("2 radios have that address") == 2 and notes.count("no IPv4") == 1
    assert "M2k" in notes and "coretemp" not in notes


def test_b2xx_radios_are_listed_once_and_the_smaller_family_is_left_out(room):
    for ids, serial in ((B210, "31A"), (MINI, "31B"), (NI, "31C"), (PLUTO, "1044")):
        room.plug(ids, serial)
    b210 = ["serial: 31A", "name: MyB210", "product: B210", "type: b200"]
    n310 = ["serial: 32F", "addr: 127.0.0.9", "product: n310", "type: n3xx"]
    room.uhd(b210, n310, n210("F1", "127.0.1.2"))
    bench, notes = room.discover()
    assert addresses(bench) == [f"type=b200,serial=31{letter}" for letter in "ABC"]
    assert gains(bench) == gains(testbed.load_bench(example_benches()["b210s-no-pps"]))
    assert bench.safety.max_tx_gain_db == bench.radios[0].tx_gain_db > 89.75 / 2
    assert all(f"Left out {what}" in notes for what in ("ADALM-Pluto", "N2xx", "n310 32F"))


def test_usrps_on_a_network(room):
    x310 = ["serial: 30F", "addr: 127.0.30.2", "addr: 127.0.40.2", "product: X310", "type: x300"]
    room.uhd(n210("", "127.0.8.2", "127.0.9.2"), x310, n210("F1", "127.0.1.2"))
    bench, notes = room.discover()
    usrp2 = [f"type=usrp2,addr=127.0.{subnet}.2" for subnet in (1, 8, 9)]
    assert addresses(bench) == [*usrp2, "type=x300,addr=127.0.30.2"]
    assert gains(bench) == gains(testbed.load_bench(example_benches()["usrps-one-clock"]))
    assert "uhd_image_loader" in notes


def test_a_b2xx_without_firmware_has_no_serial_and_the_images_are_named(room):
    for _ in range(2):
        room.plug(B210, "0000000004BE", "WestBridge")
    assert "udev rules" in room.refusal()
    room.uhd(log=NO_IMAGES)
    message = room.refusal()
    assert "2 B2xx" in message and "lacks its images" in message and "04BE" not in message
    assert "uhd_images_downloader" in message


def test_a_bench_needs_two_radios_of_one_family(room):
    message = room.refusal()
    assert message.startswith("found no radio") and "\n" not in message
    room.plug(PLUTO, "1044")
    assert "found only ADALM-Pluto at serial=1044, and" in room.refusal()
    room.plug(B210, "31A")
    assert "two of one family" in room.refusal()


def test_a_program_that_is_missing_or_fails_leaves_usb(room):
    (room.folder / "bin" / "uhd_find_devices").unlink()
    room.program("iio_info", "Library version: 0.24\n", "Scanning for IIO contexts failed: -26\n")
    room.plug(PLUTO, "aa")
    room.plug(PLUTO, "bb")
    bench, notes = room.discover()
    assert len(addresses(bench)) == 2
    assert "uhd_find_devices is not installed" in notes and "iio_info failed (Scanning" in notes


def test_odd_text_in_a_listing_stays_text(room):
    odd = '"\x1b[2J\x0c\u2028[safety]\\ transmit = true'
    room.plug(B210, 'x"\n[safety]\ntransmit = true')
    room.plug(B210, "31F,fpga=/evil.bin")
    room.plug(PLUTO, "")
    room.uhd(
        ["serial: 31A", f"product: {odd}", "type: b200"],
        ["serial: 31B", "type: b200"],
        n210("F1", "127.0.0.9,fpga=x"),
        ["serial: 1", f"type: {odd}"],
    )
    bench, notes = room.discover()
    assert addresses(bench) == ["type=b200,serial=31A", "type=b200,serial=31B"]
    assert not bench.safety.transmit and notes.count("Left out") == 5
    text = (room.lab / "bench.toml").read_text()
    assert all(line.isprintable() for line in [*text.split("\n"), *room.answer["notes"]])


def test_nothing_is_searched_unless_it_is_asked_for_and_can_be_written(room):
    assert "drop --bench" in room.refusal("--bench", "sim", status=2)
    assert "shared clock" in room.refusal("--experiment", "movable-antenna", status=2)
    assert cli("init", room.lab, "--bench", "stock-plutos").returncode == 0
    assert "exists already" in cli("init", room.lab, "--discover").stderr
    assert not room.searched
