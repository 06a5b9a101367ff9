"""Simulated radios with a B2xx's habits, and what the link makes of them."""

import numpy as np
import pytest

from sim_backend.reference_loop import ReferenceLoop
from sim_backend.world import World
from testbed.core.errors import BenchError, InputError
from testbed.core.radio import RadioSettings, Shot
from testbed.experiment.run import run_experiment
from tests.support import bench, cli, cli_json, experiment

B210 = "simulation.profile=b210"
MINI = "simulation.profile=b200mini"
EXACT = [f"simulation.{one}" for one in ("max_delay_samples=0", "phase_wander_deg=0")]
SHOT = Shot(0, "ranging")


def flags(*settings):
    return [
        word for one in ("control.processes=0", *settings) for word in ("--set", f"bench.{one}")
    ]


def bare_world(*settings):
    """Beneath the framing that the driver and the simulated radio add."""
    quiet = experiment("devices=1", "channel.fading=none", "link.noise_psd_dbm_per_hz=-200")
    world = World(quiet, bench(B210, *EXACT, *settings))
    for radio in (0, 1):
        world.configure(radio, RadioSettings(2.437e9, 1e6, 80, 40))
    return world


def exchange(world, samples, after=0, count=400):
    tick = world.now(0).rx + 110_000
    world.receive(0, tick, count)
    world.transmit(1, SHOT, tick + after, samples[None].astype(np.complex64))
    world.wait_transmitted(1)
    capture = world.wait_received(0)
    assert not capture.flags.names()
    return capture.samples[0]


def test_the_filters_carry_the_end_of_a_burst_into_the_next():
    world = bare_world("simulation.dc_dbc=-300")
    first = np.abs(exchange(world, np.full(100, 0.25)))
    second = np.abs(exchange(world, np.zeros(100)))
    level = first[80]
    assert np.flatnonzero(first > level / 2)[[0, -1]].tolist() == [40, 119]
    assert np.flatnonzero(second > level / 2)[[0, -1]].tolist() == [23, 39], "the amplifier is slow"


def test_the_shifter_starts_anew_with_a_burst():
    world = bare_world("simulation.lo_offset_hz=6e5")
    early, late = (
        exchange(world, np.full(100, 0.25), after)[after + 70 : after + 110].mean()
        for after in (0, 101)
    )
    assert np.angle(late / early) == pytest.approx(
        np.angle(np.exp(2j * np.pi * 0.6 * 101)), abs=0.02
    )


def test_what_a_b2xx_cannot_do_is_refused():
    result = cli("link-test", *flags(B210, "carrier_hz=28e9"))
    assert result.returncode == 1 and "from 5e+07 to 6e+09" in result.stderr
    with pytest.raises(BenchError, match=r"tx_gain_db.*0 to 89\.75"):
        bare_world().configure(1, RadioSettings(2.437e9, 1e6, -10, 30))
    with pytest.raises(InputError, match="one socket"):
        bench(MINI, "simulation.pps=true")


@pytest.mark.parametrize("snr_db", [20, 35])
@pytest.mark.parametrize(
    "settings", [[], ["simulation.pps=false"], ["simulation.lo_offset_hz=6e5"]], ids=str
)
def test_b210s_sum_as_well_as_generic_radios(settings, snr_db):
    common = ["link-test", "--devices", 4, "--shots", 4, "--snr-db", snr_db]
    generic, ours = (cli_json(*common, *flags(*own)) for own in ([], [B210, *settings]))
    assert ours["nmse_db"] < generic["nmse_db"] + 1


def test_b210s_without_a_pps_resume_to_the_same_model(tmp_path):
    class Stop(Exception):
        pass

    def stop(record):
        if record["round"] == 2:
            raise Stop

    chosen = experiment("rounds=4")
    carrier = bench(B210, "simulation.pps=false", "simulation.lo_offset_hz=6e5")
    whole = run_experiment(chosen, carrier, tmp_path / "whole", lambda _: None)
    with pytest.raises(Stop):
        run_experiment(chosen, carrier, tmp_path / "cut", stop)
    assert cli_json("resume", tmp_path / "cut")["model_sha256"] == whole["model_sha256"]


def test_a_minis_loop_keeps_time_but_not_phase():
    leads_s = ReferenceLoop(0, 0).lead_s(np.arange(3000) * 0.1)
    assert np.abs(leads_s).max() < 20e-9, "it is locked"
    assert np.std(np.diff(leads_s)) * 2.45e9 > 0.1, "turns of the carrier in 100 ms"


def test_minis_on_a_shared_clock_are_tracked_or_refused_by_name_and_learn_on_free_ones(tmp_path):
    slow = bench(MINI, "simulation.loop_latency_s=0.4")
    with pytest.raises(BenchError, match=r"cannot carry a coherent sum.*B200mini.*non-coherent"):
        run_experiment(experiment("rounds=1"), slow, tmp_path / "shared", print)
    told = cli("doctor", "--devices", 3, *flags(MINI)).stdout
    assert "B200mini" in told and "tracked as a free one" in told and "cable" not in told
    quick = flags(MINI, "simulation.loop_latency_s=0.02")
    assert cli_json("link-test", "--shots", 5, "--values-per-symbol", 1, *quick)["nmse_db"] < -30
    chosen = experiment("scheme=non-coherent", "rounds=4")
    ours, ideal = (
        run_experiment(chosen, carrier, tmp_path / carrier.name, lambda _: None)
        for carrier in (bench(MINI, "clock=free"), bench(base="ideal"))
    )
    assert ours["aggregation_nmse_db"] == pytest.approx(ideal["aggregation_nmse_db"], abs=1)


@pytest.mark.parametrize("offset_hz", [0, 2440, -1.5e5])
def test_a_calibration_holds_behind_the_shifter_and_only_for_its_shift(offset_hz, tmp_path):
    flawed = [B210, "simulation.image_dbc=-20", "simulation.dc_dbc=-25"]
    flawed += [f"calibration.folder={tmp_path}"]
    common = ["--devices", 2, "--snr-db", 30]
    own = [*common, *flags(*flawed, f"simulation.lo_offset_hz={offset_hz}")]
    cli_json("calibrate", "--step", "iq", *own)
    result = cli_json("link-test", "--shots", 3, *own)
    assert result["nmse_db"] < result["floor_db"] + 3
    other = cli("link-test", "--shots", 1, *common, *flags(*flawed, "simulation.lo_offset_hz=1e6"))
    assert "for other settings" in other.stderr


@pytest.mark.parametrize(("offset_hz", "status"), [(3e5, 1), (-4.5e5, 1), (6e5, 0)])
def test_an_offset_that_leaves_half_an_image_in_the_band_is_named(offset_hz, status):
    settings = flags(B210, f"simulation.lo_offset_hz={offset_hz}")
    result = cli("calibrate", "--step", "iq", "--devices", 2, *settings)
    assert result.returncode == status
    assert ("set lo_offset_hz to 600000" in result.stderr) == bool(status)
