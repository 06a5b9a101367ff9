"""Each cause of a radio that is not heard gets its own message, and a remedy that works."""

import re
from dataclasses import replace

import numpy as np
import pytest

from sim_backend.emulators.rack import serve
from sim_backend.radio import SimRadio
from testbed.core.errors import BenchError
from testbed.core.radio import ReadBack
from testbed.core.seeds import complex_normal
from testbed.core.units import amplitude, db
from testbed.drivers.wrapper import RadioWrapper
from testbed.link.lab import open_lab
from testbed.modem.tone import find_line, tone
from testbed.tools.calibration.startup import start_up
from testbed.tools.calibration.steps import calibrate
from testbed.tools.doctor import examine, examine_open
from testbed.tools.link_test import link_test, link_test_config, measure_link
from tests.desk import Desk, desk
from tests.support import IN_PROCESS, bench, cli, cli_json, sets
from tests.system.test_dropouts import SILENCE, events_of, run

MARKS = {
    "gain": "too little gain",
    "carrier": "different carriers",
    "reference": "shared reference|clock = 'shared', but",
    "timing": "timing is at fault",
    "no signal": "check its cable",
    "read-back": "powered down",
}
POWERED_DOWN = "its transmit LO is powered down; close the program that did that"


def detune(world):
    world.medium.stations[1].oscillator.error_ppm += 5


CAUSES = {
    "gain": {"tx": None, "rx": None},
    "carrier": {"tamper": lambda world: setattr(world, "mistuned_hz", 250e3)},
    "reference": {"tamper": detune},
    "timing": {"tamper": lambda world: setattr(world, "late_samples", 200_000)},
    "no signal": {"loss_db": (200, 40)},
}


def as_a_run(uplink):
    start_up(uplink, "coherent")
    return uplink.statistics


def complaint(command, *settings, **arguments):
    with desk(*settings, **arguments) as (uplink, world), pytest.raises(BenchError) as error:
        command(uplink)
    print(error.value)
    return str(error.value), world


def doctor(uplink):
    return examine_open(uplink.link.config, uplink, [])


def causes_in(text):
    return [cause for cause, mark in MARKS.items() if re.search(mark, text)]


def works(*settings, **arguments):
    with desk(*settings, **arguments) as (uplink, _):
        result = measure_link(uplink, 20.0, 2)
    return result["nmse_db"] < result["floor_db"] + 3 and not result["failed_shots"]


def number_after(words, text):
    return float(re.search(rf"{words} ([-+]?[\d,.]*\d)", text)[1].replace(",", ""))


@pytest.mark.parametrize("cause", CAUSES)
def test_a_run_names_the_cause_and_no_other(cause):
    message, world = complaint(as_a_run, **CAUSES[cause])
    assert "device 0" in message and causes_in(message) == [cause]
    assert len(world.sent_at_db) == 1, "a run never raises the transmit gain"
    if cause in ("carrier", "reference"):
        expected_hz = {"carrier": 250e3, "reference": 12e3}[cause]
        assert number_after("arrives", message) == pytest.approx(expected_hz, abs=10)
    if cause == "timing":
        assert number_after("but", message) == pytest.approx(200, abs=2) and "ms late" in message


@pytest.mark.parametrize("cause", CAUSES)
def test_the_doctor_names_the_cause_and_no_other(cause):
    with desk(**CAUSES[cause]) as (uplink, _):
        failed = [check for check in doctor(uplink)["checks"] if check["status"] == "failed"]
    print(failed)
    assert causes_in(str(failed)) == [cause]


@pytest.mark.parametrize("cause", ["gain", "carrier"])
def test_calibration_names_the_cause(cause):
    assert causes_in(complaint(calibrate, **CAUSES[cause])[0]) == [cause]


def test_a_link_test_names_a_radio_off_the_reference():
    message, _ = complaint(lambda uplink: measure_link(uplink, 20.0, 1), tamper=detune)
    assert "was not heard" in message and causes_in(message) == ["reference"]


@pytest.mark.parametrize(
    ("base", "tx", "rx", "loss_db", "hidden_by"),
    [
        ("sim", None, None, 40, "step"),
        ("sim-pluto", None, None, 40, "step"),
        ("sim", -10, None, 56, "step"),
        ("sim", -85, 60, 40, "noise"),
    ],
)
def test_the_proposed_gains_work(base, tx, rx, loss_db, hidden_by):
    cables = {"loss_db": (loss_db, loss_db), "base": base}
    message, _ = complaint(lambda uplink: uplink.statistics, tx=tx, rx=rx, **cables)
    assert hidden_by in message and "suffice" not in message
    remedy = message.partition("; ")[2]
    tx = number_after("its tx_gain_db =", remedy) if "tx_gain_db" in remedy else tx
    rx = number_after("rx_gain_db =", remedy) if "rx_gain_db" in remedy else rx
    assert tx <= -10
    # Radios with free clocks carry no coherent sum, so the same gains go on a shared one.
    assert works(tx=tx, rx=rx, loss_db=cables["loss_db"])


def test_a_cap_that_does_not_suffice_is_named_before_any_attenuator():
    message, world = complaint(as_a_run, tx=-60, cap=-60, loss_db=(60, 60))
    assert "safety.max_tx_gain_db = -60 does not suffice" in message and "loss" not in message
    assert world.sent_at_db == {-60}
    tx = number_after("the radio's gain to", message)
    rx = number_after("set the server's rx_gain_db =", message)
    assert works(tx=tx, cap=tx, rx=rx, loss_db=(60, 60))


def test_a_path_that_the_highest_gain_does_not_cross_comes_with_the_loss_to_remove():
    message, _ = complaint(as_a_run, tx=-40, cap=-40, loss_db=(85, 85))
    assert number_after("the radio's gain to", message) == 0
    loss_db = 85 - number_after("find", message)
    rx = number_after("set the server's rx_gain_db =", message)
    assert works(tx=0, cap=0, rx=rx, loss_db=(loss_db, loss_db))


def test_the_doctor_never_transmits_above_a_radios_own_gain():
    with desk(tx=-70, rx=None, cap=-15, loss_db=(52, 200)) as (uplink, world):
        before = dict(world.settings)
        first, second = doctor(uplink)["unheard"]
        assert world.settings == before and world.sent_at_db == {-70}
    assert (first["cause"], second["cause"]) == ("gain", "no signal")
    assert "towards safety.max_tx_gain_db = -15" in second["remedy"]
    gains = {"tx": first["proposed"]["tx_gain_db"], "rx": first["proposed"]["server_rx_gain_db"]}
    assert works(loss_db=(52, 52), cap=-15, **gains)


def test_a_radio_that_is_heard_but_too_faint_for_the_sum_gets_gains_and_no_prediction():
    with desk(tx=-42, rx=50) as (uplink, _):
        report = doctor(uplink)
    (headroom,) = (check for check in report["checks"] if check["name"] == "headroom")
    assert headroom["status"] == "warning" and report["predicted_nmse_db"] is None
    with pytest.raises(BenchError, match=r"full power.*testbed doctor"):
        works(tx=-42, rx=50)
    rx = (
        50
        if "rx_gain_db" not in headroom["remedy"]
        else number_after("rx_gain_db =", headroom["remedy"])
    )
    assert works(tx=number_after("its tx_gain_db =", headroom["remedy"]), rx=rx)
    with desk() as (uplink, _):
        assert doctor(uplink)["predicted_nmse_db"] < -20


def test_a_radio_that_is_faint_and_off_the_reference_has_both_named():
    message, _ = complaint(as_a_run, tx=None, rx=None, tamper=detune)
    assert causes_in(message) == ["gain", "reference"]


def test_free_oscillators_are_not_blamed():
    assert causes_in(complaint(as_a_run, tx=None, base="sim-pluto")[0]) == ["gain"]


@pytest.fixture
def reporting(monkeypatch):
    """Simulated radios that read back, and report that the last one's LO is off."""
    asked, made = [], SimRadio.__init__

    def make(radio, spec, carrier):
        made(radio, spec, carrier)
        index = spec.options["index"]
        faults = [POWERED_DOWN] * (index in (2, 3))
        radio.capabilities = replace(radio.capabilities, reads_back=True)
        radio.read_back = lambda: asked.append(index) or ReadBack({}, faults, "")

    monkeypatch.setattr(SimRadio, "__init__", make)
    return asked


def test_a_fault_in_the_read_back_is_the_cause(reporting):
    message, _ = complaint(as_a_run, loss_db=(40, 200))
    assert causes_in(message) == ["read-back"] and message.endswith(POWERED_DOWN)
    message, _ = complaint(as_a_run, loss_db=(200, 40))
    assert "read-back of its radio and the server's radio shows no fault" in message


def test_a_read_back_that_fails_does_not_hide_the_cause(reporting, monkeypatch):
    def fail(_):
        raise BenchError("no such sensor")

    monkeypatch.setattr(RadioWrapper, "read_back", fail)
    assert causes_in(complaint(as_a_run, **CAUSES["gain"])[0]) == ["gain"]
    assert "read-back" not in complaint(as_a_run, **CAUSES["no signal"])[0]


@pytest.mark.filterwarnings("ignore:(Devices|There is no|final_loss):RuntimeWarning")
def test_a_radio_that_is_left_out_has_its_cause_in_the_event_and_is_asked_once(reporting):
    (event,) = [one for one in events_of(run(bench=SILENCE)) if one.startswith("left out")]
    assert event.endswith(POWERED_DOWN) and reporting == [3, 0]


def test_on_the_simulated_bench_the_remedy_is_a_setting_of_the_experiment(tmp_path):
    weak = sets("devices=2", "channel.fading=none", "channel.path_loss_db=[100, 160]")
    command = ["run", "biased-ota", "--rounds", 1, *IN_PROCESS, *weak]
    failed = cli(*command, "--out", tmp_path / "weak")
    print(failed.stderr)
    assert failed.returncode == 1 and "device 1 was not heard" in failed.stderr
    assert not re.search("cable|gain_db", failed.stderr)
    power = sets(f"link.tx_power_dbm={number_after('dB, to', failed.stderr)}")
    assert cli_json(*command, *power, "--out", tmp_path / "strong")["rounds"] == 1


@pytest.mark.parametrize("snr_db", [-33, 0, 40])
def test_a_line_has_its_tones_frequency_and_power_beside_a_stronger_spur(snr_db):
    rng, count = np.random.default_rng(0), 2**18
    silence, heard = (complex_normal(rng, count) + 200 * tone(-0.2, count) for _ in range(2))
    assert find_line(heard, silence, count, 0.0) is None
    line = find_line(heard + amplitude(snr_db) * tone(0.1234567, count), silence, count, 0.0)
    assert line.turns_per_sample == pytest.approx(0.1234567, abs=1 / count)
    assert db(line.power) == pytest.approx(snr_db, abs=1)


def test_an_interferer_that_comes_and_goes_is_not_taken_for_the_radio(monkeypatch):
    def transmit(world, radio, shot, tick, samples):
        same_line = 0.1 * tone(0.3, samples.shape[1])[None]
        super(Desk, world).transmit(radio, shot, tick, same_line)

    monkeypatch.setattr(Desk, "transmit", transmit)
    assert causes_in(complaint(lambda uplink: uplink.statistics)[0]) == ["no signal"]


@pytest.mark.radio_stack
@pytest.mark.parametrize("name", ["emulated-pluto", "emulated-b210"])
def test_emulated_radios_without_gains_are_told_gains_that_work(name):
    def with_gains(carrier, tx_gain_db, server_rx_gain_db):
        server = carrier.server.model_copy(update={"rx_gain_db": server_rx_gain_db})
        radio = carrier.radios[0].model_copy(update={"tx_gain_db": tx_gain_db})
        return carrier.model_copy(update={"server": server, "radios": (radio,)})

    with serve(bench("emulation.radios=1", "modem.max_repeats=5", base=name), 0) as rack:
        report = examine(link_test_config(with_gains(rack.bench, None, None), 1, 20.0, 0))
        print(report["checks"])
        (unheard,) = report["unheard"]
        assert unheard["cause"] == "gain"
        result = link_test(with_gains(rack.bench, **unheard["proposed"]), 1, 20.0, 2, 0)
    assert result["nmse_db"] < result["floor_db"] + 4


@pytest.mark.radio_stack
def test_an_emulated_pluto_whose_lo_is_powered_down_says_so():
    with (
        serve(bench("emulation.radios=1", "modem.max_repeats=3", base="emulated-pluto"), 0) as rack,
        open_lab(link_test_config(rack.bench, 1, 20.0, 0)) as uplink,
    ):
        rack.emulators[1].power_down_lo("tx")
        with pytest.raises(BenchError) as error:
            as_a_run(uplink)
    print(error.value)
    assert causes_in(str(error.value)) == ["read-back"]
