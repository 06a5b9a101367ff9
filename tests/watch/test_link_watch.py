"""``link-test --watch``, while a cable is pulled and gains are edited."""

import json
import signal
import subprocess
from contextlib import closing

import numpy as np
import pytest

from sim_backend.emulators.process import running_rack
from testbed.settings.catalog import load_bench
from testbed.tools.link_test import link_test, link_test_config
from testbed.tools.link_watch import EditedBench, read_link, readings
from tests.desk import desk
from tests.support import COMMAND, IN_PROCESS, bench, cli, cli_json


def levels(reading):
    return [radio["level_dbfs"] for radio in reading["radios"]]


def test_a_level_follows_the_antenna_and_the_sum_returns_with_the_radio():
    aim = {"amplitude": 1.0}

    def tamper(world):
        transmit = world.transmit
        world.transmit = lambda radio, shot, tick, samples: transmit(
            radio, shot, tick, samples * (aim["amplitude"] if radio == 1 else 1)
        )

    seen = []
    with desk(tamper=tamper) as (uplink, _):
        for index, aim["amplitude"] in enumerate([0, 1, 0.5, 0, 1], 1):
            seen.append(read_link(uplink, index, 20.0, True))
    unplugged, full, turned, pulled, back = seen
    assert np.subtract(levels(turned), levels(full)) == pytest.approx([-6, 0], abs=0.3)
    for reading in (unplugged, pulled):
        assert levels(reading) == [None, pytest.approx(levels(full)[1], abs=0.3)]
        assert reading["nmse_db"] is None and "device 0 was not heard" in reading["problem"]
    for reading in (full, turned, back):
        assert reading["problem"] is None and reading["nmse_db"] < reading["floor_db"] + 2


def test_a_radio_that_clips_is_said_to_and_its_level_is_that_of_full_power():
    found = {}
    for loss_db in (40, 10):
        with desk(loss_db=(loss_db, 40)) as (uplink, _):
            found[loss_db] = read_link(uplink, 1, 20.0, True)["radios"][0]
    assert found[10]["clips"] and not found[40]["clips"]
    assert found[10]["level_dbfs"] - found[40]["level_dbfs"] == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize("base", ["sim", "sim-pluto"])
def test_its_sums_are_as_good_as_the_link_test_s(base):
    edited = EditedBench(lambda: bench(base=base), pytest.fail)
    each = readings(edited, lambda now: link_test_config(now, 3, 20.0, 0, 1), 20.0, True, print)
    with closing(each):
        errors = [10 ** (next(each)["nmse_db"] / 10) for _ in range(10)]
    plain = link_test(edited.bench, 3, 20.0, 10, 0, values_per_symbol=1)
    assert 10 * np.log10(np.mean(errors)) == pytest.approx(plain["nmse_db"], abs=1)
    assert len(set(errors)) == 10


def test_only_gains_are_taken_from_an_edited_file(tmp_path):
    path, said = tmp_path / "lab.toml", []

    def save(gain_db=-30, cap_db=-10):
        radio = "driver = 'pluto'\naddress = 'ip:127.0.0.{}'\n"
        path.write_text(
            f"backend = 'radios'\n[safety]\nmax_tx_gain_db = {cap_db}\n[server]\n{radio.format(1)}"
            f"[[radios]]\n{radio.format(2)}tx_gain_db = {gain_db}\n"
        )

    save()
    edited = EditedBench(lambda: load_bench(str(path)), said.append)
    assert not edited.has_new_gains()
    save(gain_db=-20)
    assert edited.has_new_gains() and not edited.has_new_gains()
    for wrong, words in (({"gain_db": 0, "cap_db": 0}, "start again"), ({"gain_db": "-"}, "TOML")):
        save(**wrong)
        assert not edited.has_new_gains() and not edited.has_new_gains()
        assert words in said.pop() and not said
    assert (edited.bench.radios[0].tx_gain_db, edited.bench.safety.max_tx_gain_db) == (-20, -10)


@pytest.mark.radio_stack
def test_a_saved_gain_reaches_an_emulated_pluto_and_one_above_the_cap_is_refused():
    with running_rack(bench("emulation.radios=1", base="emulated-pluto"), 0) as listed:
        (radio,), change_db, said = listed.radios, [0], []

        def load():
            own = radio.model_copy(update={"tx_gain_db": radio.tx_gain_db + change_db[0]})
            return listed.model_copy(update={"radios": (own,)})

        edited = EditedBench(load, said.append)
        each = readings(edited, lambda now: link_test_config(now, 1, 20.0, 0), 20.0, True, print)
        with closing(each):
            before, change_db[0] = next(each), -6
            assert levels(next(each))[0] - levels(before)[0] == pytest.approx(-6, abs=0.5)
            change_db[0] = listed.safety.max_tx_gain_db - radio.tx_gain_db + 1
            assert levels(next(each))[0] - levels(before)[0] == pytest.approx(-6, abs=0.5)
            assert "safety limits; the bench stays as it was" in said[0]


@pytest.mark.parametrize("ending", ["ctrl-c", "stop"])
def test_it_goes_on_until_it_is_stopped(ending, tmp_path):
    (path := tmp_path / "mine.toml").write_text("base = 'sim'")
    command = [*COMMAND, "link-test", "--watch", "--devices", "2", "--bench", path, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            lines = [process.stderr.readline() for _ in range(4)]
            assert "error -2" in lines[3] and "dBFS" in lines[3]
            if ending == "stop":
                assert cli("stop", "--bench", path).returncode == 0
            else:
                process.send_signal(signal.SIGINT)
            result = json.loads(process.communicate(timeout=120)[0])
        finally:
            process.kill()
    if ending == "stop":
        assert process.returncode == 1 and "testbed stop" in result["error"]
    else:
        assert process.returncode == 130 and result["readings"] >= 1


def test_shots_bound_it_and_captures_are_refused():
    assert cli_json("link-test", "--watch", "--shots", 2, "--bench", "ideal")["readings"] == 2
    refused = cli("link-test", "--watch", "--capture", "all", "--out", "kept", *IN_PROCESS)
    assert refused.returncode == 2 and "--capture" in refused.stderr
