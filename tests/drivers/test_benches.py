"""Whole runs on the vendors' drivers, against emulators."""

import math
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest

from sim_backend.emulators.rack import serve
from testbed.core.config.writing import commented_toml
from testbed.core.errors import BenchError
from testbed.core.units import db, energy
from testbed.experiment.run import run_experiment
from testbed.link.lab import open_lab
from testbed.tools.link_test import EqualArrival, link_test, link_test_config
from tests.support import (
    COMMAND,
    bench,
    carried,
    channel_excess_db,
    cli_json,
    experiment,
    named_bench,
)

pytestmark = pytest.mark.radio_stack

BENCHES = ["emulated-usrp", "emulated-pluto"]
PATHS = ["emulated-usrp", "emulated-pluto:gr-iio", "emulated-pluto:pyadi"]
SPREAD = f"channel.path_loss_db={np.linspace(90, 130, 10).round(1).tolist()}"


def small(name, radios, *settings):
    """Each radio costs two processes, so a test takes no more of them than it is about."""
    return bench(f"emulation.radios={radios}", *settings, base=name)


def beside_ideal(chosen, carrier, folder):
    return [
        run_experiment(chosen, each, folder / each.name, lambda _: None)
        for each in (carrier, bench(base="ideal"))
    ]


@pytest.mark.parametrize("name", BENCHES)
def test_ten_devices_on_three_radios_learn_as_on_ideal(name, tmp_path):
    chosen = experiment("scheme=zero-bias", "rounds=30")
    ours, ideal = beside_ideal(chosen, bench(base=name), tmp_path)
    for key, margin in (("final_accuracy", 0.03), ("aggregation_nmse_db", 1)):
        print(f"{name}: {key} {ours[key]:.4f}, ideal {ideal[key]:.4f}")
        assert ours[key] == pytest.approx(ideal[key], abs=margin)
    assert abs(channel_excess_db(tmp_path / name, tmp_path / "ideal")) < 0.6
    assert (ours["link"]["channel"], ours["link"]["overlapping_radios"]) == ("overlay", 3)


@pytest.mark.parametrize(
    ("name", "scheme"), [("emulated-usrp", "orthogonal"), ("emulated-pluto", "one-bit")]
)
def test_baselines_give_the_ideal_benchs_sums_through_the_overlay(name, scheme, tmp_path):
    chosen = experiment(f"scheme={scheme}", "rounds=3", "devices=4", base="baselines")
    ours, ideal = beside_ideal(chosen, small(name, 2), tmp_path)
    assert abs(channel_excess_db(tmp_path / name, tmp_path / "ideal")) < 1
    assert (np.array(ours["energy_j"]) > ideal["energy_j"]).all()


@pytest.mark.parametrize(
    ("name", "scheme"), [("emulated-usrp", "min-variance"), ("emulated-pluto", "zero-bias")]
)
def test_the_overlay_holds_with_40_db_between_devices_and_small_gradients(name, scheme, tmp_path):
    # The largest gradient starts near 9, a thirtieth of this bound, and the small step keeps it so.
    faint = ["learning.gradient_bound=270", "learning.step_size=1e-4"]
    chosen = experiment(f"scheme={scheme}", "rounds=6", SPREAD, *faint)
    ours, ideal = beside_ideal(chosen, bench(base=name), tmp_path)
    print(f"{name}: {ours['aggregation_nmse_db']:.2f} dB, ideal {ideal['aggregation_nmse_db']:.2f}")
    assert ours["aggregation_nmse_db"] == pytest.approx(ideal["aggregation_nmse_db"], abs=1)
    assert ours["warnings"] == []


def test_a_radio_that_is_noisier_than_the_experiment_is_refused_unless_forced(tmp_path):
    quiet = experiment(
        "devices=3", "rounds=1", "channel.fading=none", "link.noise_psd_dbm_per_hz=-235"
    )
    rounds, carrier = [], small("emulated-pluto", 1)
    with pytest.raises(BenchError, match=r"above the experiment's.*tx_gain_db.*--force"):
        run_experiment(quiet, carrier, tmp_path / "refused", rounds.append)
    assert not (tmp_path / "refused").exists()
    summary = run_experiment(quiet, carrier, tmp_path, rounds.append, force=True)
    assert "above the experiment's" in summary["warnings"][0]
    assert rounds[0]["excess_noise_db"] > 10
    assert rounds[0]["noise_error"] < rounds[0]["aggregation_error"], "and not overstated"


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("emulated-usrp", ["emulation.options.time_source=external"]),
        ("emulated-usrp", ["emulation.options.lo_offset_hz=6e5"]),
        ("emulated-usrp", ["simulation.pps=false"]),
        ("emulated-b210", ["simulation.pps=false"]),
    ],
)
def test_usrps_sum_coherently_on_a_wifi_channel(name, settings):
    with serve(small(name, 2, "carrier_hz=2.437e9", *settings), 0) as rack:
        with open_lab(config_on(rack)) as uplink:
            right_sum = summer(uplink)
            repeats = [one for _ in range(4) for one in right_sum()]
        assert not [one for one in repeats if "phase" in one]
        assert_silent(rack.emulators)


def test_usrps_on_a_pps_each_are_found_all_the_same():
    with serve(small("emulated-usrp", 1, "emulation.options.time_source=external"), 0) as rack:
        rack.emulators[1].delay_pps(0.37)
        with open_lab(config_on(rack)) as uplink:
            summer(uplink)()


@pytest.mark.parametrize("name", ["emulated-pluto", "emulated-usrp-free"])
def test_three_free_running_radios_add_coherently(name):
    result = link_test(bench("clock=free", base=name), 3, 20.0, 8, 0, values_per_symbol=1)
    assert result["nmse_db"] < -15 and result["overlapping_radios"] == 3


def test_b200minis_learn_without_phase(tmp_path):
    chosen = experiment("scheme=non-coherent", "rounds=8")
    ours, ideal = beside_ideal(chosen, small("emulated-b200mini", 2), tmp_path)
    print(f"{ours['aggregation_nmse_db']:.2f} dB, ideal {ideal['aggregation_nmse_db']:.2f}")
    assert ours["aggregation_nmse_db"] == pytest.approx(ideal["aggregation_nmse_db"], abs=1)
    assert ours["final_loss"] == pytest.approx(ideal["final_loss"], rel=0.03)


def test_the_physical_channel_and_its_noise_are_measured(tmp_path):
    chosen = experiment("devices=2", "rounds=2")
    physical = small("emulated-usrp", 2, "channel=physical")
    rounds = []
    summary = run_experiment(chosen, physical, tmp_path, rounds.append)
    assert summary["link"]["channel"] == "physical"
    assert np.ptp(summary["link"]["measured_path_gains_db"]) < 1.5, "the cables are all alike"
    assert all(one["channel_nmse_db"] < -25 for one in rounds)


def test_a_sum_that_the_servers_converter_would_round_away_is_refused(tmp_path):
    faint = experiment("devices=2", "rounds=2", "learning.gradient_bound=50000")
    with serve(small("emulated-pluto", 2, "channel=physical"), 0) as rack:
        # At this gain the noise is too faint to dither the converter.
        server = rack.bench.server.model_copy(update={"rx_gain_db": 15})
        with pytest.raises(BenchError, match=r"rounds the sum away.*rx_gain_db"):
            run_experiment(faint, rack.bench.model_copy(update={"server": server}), tmp_path, print)


class Striking(EqualArrival):
    """Planning comes between sounding and data, so that is when this injects its fault."""

    strike = None

    def plan(self, knowledge):
        strike, self.strike = self.strike, None
        if strike:
            strike()
        return super().plan(knowledge)


def summer(uplink):
    scheme = Striking(math.sqrt(100 * uplink.statistics.noise_psd_w_per_hz))
    rounds = iter(range(1, 100))

    def right_sum(strike=None):
        index, scheme.strike = next(rounds), strike
        result = carried(uplink, index, scheme)
        expected = result.vectors.sum(axis=0)
        most_db = -20 if len(result.vectors) > 1 else -19  # One device's noise alone gives -20.
        assert db(energy(result.estimate - expected) / energy(expected)) < most_db
        return result.details["repeats"]

    return right_sum


def config_on(rack):
    return replace(
        link_test_config(rack.bench, len(rack.bench.radios), 20.0, 0), keep_failed_shots=False
    )


def assert_silent(emulators):
    for _ in range(300):
        if all(e.emission().quiet and e.emission().attenuated for e in emulators):
            return
        time.sleep(0.1)
    pytest.fail(f"not silent: {[emulator.emission() for emulator in emulators]}")


@pytest.mark.parametrize("name", PATHS)
def test_passing_faults_end_in_a_repeat_and_a_vanished_radio_in_an_error(name):
    with serve(named_bench(name), 0) as rack:
        server, first, second, third = rack.emulators
        with open_lab(config_on(rack)) as uplink:
            right_sum = summer(uplink)
            right_sum()
            faults = [(first, "late", 1), (second, "slip", 1), (third, "slip", 900)]
            for emulator, *fault in [*faults, (server, "slip", 3), (server, "stale", 40)]:
                if fault[0] == "stale" and name == "emulated-usrp":
                    fault[1] = 1
                assert right_sum(lambda e=emulator, f=fault: e.inject(*f)), fault
            second.inject("slip", 500)
            assert right_sum()
            with pytest.raises(BenchError, match=r"devices-1|device 1"):
                right_sum(lambda: second.inject("vanish"))
        assert first.emission().bursts > 10
        assert_silent([server, first, third])


@pytest.mark.parametrize("name", BENCHES)
@pytest.mark.parametrize(
    ("fault", "message"), [("unlock", "reference"), ("reject-frequency", "frequency")]
)
def test_a_radio_that_cannot_be_set_up_stops_the_run(name, fault, message):
    with serve(small(name, 2), 0) as rack:
        rack.emulators[2].inject(fault)
        with pytest.raises(BenchError, match=message), open_lab(config_on(rack)):
            pass
        assert_silent(rack.emulators)


@pytest.mark.parametrize("name", BENCHES)
def test_a_reference_lost_between_sounding_and_data_stops_the_run(name):
    with serve(small(name, 2), 0) as rack:
        with open_lab(config_on(rack)) as uplink, pytest.raises(BenchError, match=r"devices?.1"):
            right_sum = summer(uplink)
            right_sum(lambda: rack.emulators[2].inject("unlock"))
            right_sum()
        assert_silent(rack.emulators)


@pytest.mark.parametrize(("name", "ending"), [(BENCHES[0], "SIGKILL"), (BENCHES[1], "SIGINT")])
def test_radios_fall_silent_when_the_controller_is_ended(name, ending, tmp_path):
    with serve(small(name, 2), 0) as rack:
        (tmp_path / "lab.toml").write_text(commented_toml(rack.bench, "Emulated."))
        arguments = ["link-test", "--bench", tmp_path / "lab.toml", "--shots", "9999"]
        with subprocess.Popen([*COMMAND, *arguments]) as controller:
            while controller.poll() is None and rack.emulators[2].emission().bursts < 5:
                time.sleep(0.1)
            assert not rack.emulators[2].emission().attenuated
            controller.send_signal(signal.Signals[ending])
        assert_silent(rack.emulators)


def test_emulate_serves_a_bench_file_until_stopped(tmp_path):
    arguments = [*COMMAND, "emulate", "usrp", "--radios", "1", "--out", tmp_path / "lab.toml"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as emulate:
        try:
            assert all("addr=127." in emulate.stdout.readline() for _ in range(2))
            test = ["--bench", tmp_path / "lab.toml", "--devices", 1, "--shots", 2]
            assert cli_json("link-test", *test)["nmse_db"] < -19
        finally:
            emulate.send_signal(signal.SIGINT)
    assert emulate.returncode == 130
