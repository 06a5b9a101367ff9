"""Bench files for real radios: examples, settings files and safety. No radio is contacted."""

import os
import re
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from testbed.core.config.bench import RadioSpec, Safety
from testbed.core.errors import BenchError, InputError
from testbed.core.radio import RadioSettings, Shot
from testbed.drivers.opening import open_radio
from testbed.drivers.safety import GuardedRadio
from testbed.settings.catalog import example_benches, load_bench
from testbed.tools.link_test import link_test_config
from tests.support import COMMAND, bench, cli, sets, wired

LAB = """
backend = "radios"
carrier_hz = 2.45e9
server = { driver = "usrp", address = "type=usrp2,addr=127.9.9.1" }
radios = [{ driver = "usrp", address = "type=usrp2,addr=127.9.9.2", tx_gain_db = 10 }]
[safety]
transmit = true
band_hz = [2.4e9, 2.4835e9]
max_tx_gain_db = 10
"""


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "lab.toml").write_text(LAB)
    return tmp_path / "lab.toml"


def model(example):
    if example.server.driver == "pluto":
        return "Pluto"
    return "B2xx" if "type=b200" in example.server.address else "N210"


@pytest.mark.parametrize("name", example_benches())
def test_an_example_is_silent_and_yields_settings_for_each_radio(name, tmp_path):
    assert cli("init", "--bench", name, cwd=tmp_path).returncode == 0
    example = load_bench(str(tmp_path / "bench.toml"))
    assert not example.safety.transmit
    assert cli("firmware", "bench.toml", cwd=tmp_path).returncode == 0
    wanted = {"Pluto": "fw_setenv.sh", "N210": "sysctl.conf", "B2xx": "udev.rules"}[model(example)]
    assert len(list(tmp_path.glob(f"firmware/*/{wanted}"))) == len(example.radios) + 1
    assert cli("firmware", "bench.toml", cwd=tmp_path).returncode == 2
    with pytest.raises(InputError):
        load_bench(name)


@pytest.mark.parametrize(
    ("setting", "status", "message"),
    [
        ("bench.safety.transmit=false", 1, "set safety.transmit = true"),
        ("bench.carrier_hz=2.4002e9", 1, "outside safety.band_hz"),
        ("bench.safety.max_tx_gain_db=9", 1, "above safety.max_tx_gain_db"),
        ("bench.channel=physical", 2, "needs a radio for each of the 3 devices"),
        ("bench.backend=sim", 2, "set backend = 'radios'"),
    ],
)
def test_what_a_bench_forbids_is_refused(setting, status, message, lab):
    result = cli("link-test", "--bench", lab, "--devices", 3, *sets(setting))
    assert result.returncode == status and message in result.stderr


def test_a_bench_without_gnu_radio_says_what_to_install(lab):
    result = subprocess.run(
        [*COMMAND, "link-test", "--bench", lab],
        env=os.environ | {"TESTBED_GNURADIO_PYTHON": COMMAND[0]},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and "cannot run GNU Radio" in result.stderr


def test_a_driver_that_calls_itself_simulated_is_guarded_all_the_same(tmp_path):
    source = "from sim_backend.radio import SimRadio\nclass Mine(SimRadio):\n    simulated = True\n"
    (tmp_path / "mine.py").write_text(source)
    with wired(link_test_config(bench(), 1, 20.0, 0)) as (config, wiring):
        spec = wiring.server.model_copy(update={"driver": f"{tmp_path}/mine.py:Mine"})
        with (
            closing(open_radio(spec, config.bench)) as radio,
            pytest.raises(BenchError, match="not let"),
        ):
            radio.transmit(Shot(1, "ranging"), 10**7, np.ones((1, 9), np.complex64))


def test_the_guard_holds_whoever_calls_the_radio():
    settings = RadioSettings(2.45e9, 1e6, tx_gain_db=0.0, rx_gain_db=0.0)
    allowed = Safety(transmit=True, band_hz=(2.4e9, 2.5e9), max_tx_gain_db=0.2)
    spec = RadioSpec(driver="sim", address="here")
    with (
        wired(link_test_config(bench(), 1, 20.0, 0)) as (config, wiring),
        closing(open_radio(wiring.server, config.bench)) as radio,
    ):
        listener = GuardedRadio(radio, spec, Safety())
        listener.configure(replace(settings, tx_gain_db=radio.capabilities.tx_gain_db[0]))
        with pytest.raises(BenchError, match="does not let"):
            listener.transmit(Shot(1, "ranging"), 10**7, np.ones((1, 9), np.complex64))
        with pytest.raises(BenchError, match="does not let"):
            listener.configure(settings)
        guarded = GuardedRadio(radio, spec, allowed)
        assert guarded.configure(settings) == settings
        # The device rounds 0.2 dB up to 0.25, which only the read-back shows.
        for wrong in ({"carrier_hz": 2.5e9}, {"tx_gain_db": 3.0}, {"tx_gain_db": 0.2}):
            with pytest.raises(BenchError, match=r"safety\."):
                guarded.configure(replace(settings, **wrong))
            with pytest.raises(BenchError, match="not configured"):
                radio.now()
        lowest_db = radio.capabilities.tx_gain_db[0]
        too_low = allowed.model_copy(update={"max_tx_gain_db": lowest_db - 10})
        with pytest.raises(BenchError, match=r"below its lowest gain, .*; raise it"):
            GuardedRadio(radio, spec, too_low).configure(replace(settings, tx_gain_db=lowest_db))


def test_the_lab_guides_caps_are_those_of_the_examples():
    guide = (Path(__file__).parents[2] / "docs" / "lab.md").read_text()
    line = re.search(
        r"max_tx_gain_db = (\S+) +# for an N210; for a B2xx, (\S+); for a Pluto, (\S+)", guide
    )
    caps = dict(zip(("N210", "B2xx", "Pluto"), line.groups(), strict=True))
    for example in map(load_bench, map(str, example_benches().values())):
        cap_db = float(caps[model(example)])
        assert {spec.tx_gain_db for spec in example.radios} == {cap_db}
        assert example.safety.max_tx_gain_db == cap_db
