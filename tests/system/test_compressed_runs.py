"""Compression is named when it limits a sum or stops a run, and only then."""

from dataclasses import replace

import pytest

from testbed.core.errors import BenchError
from testbed.experiment.run import run_experiment
from testbed.tools.link_test import measure_link
from tests.busy_band import carrying, hits_in, link_config
from tests.support import bench, experiment, rounds_of

NAMED = r"amplifier's compression distorts.*tx_gain_db.*backoff_db.*compression_db"


def run(folder, *settings):
    return run_experiment(experiment("devices=3", "rounds=3", *settings), bench(), folder, print)


@pytest.mark.parametrize("channel", ["simulated", "overlay"])
def test_a_link_test_warns_where_it_loses_by_compression(channel):
    def measured(compression_db):
        config = link_config(snr_db=25.0, compression_db=compression_db)
        with carrying(channel, config) as (uplink, _):
            return measure_link(uplink, 25.0, 4)

    linear, ample, short = map(measured, (None, 12.0, -3.0))
    assert ample["nmse_db"] < linear["nmse_db"] + 0.2 and not ample["warnings"]
    assert short["nmse_db"] > linear["nmse_db"] + 1 and not hits_in(short["repeats"])
    (warning,) = short["warnings"]
    assert "compression limited 4 of 4 sums" in warning and "tx_gain_db" in warning


@pytest.mark.parametrize("scheme", ["optimized", "non-coherent", "orthogonal"])
def test_a_run_warns_although_the_noise_hides_the_distortion(scheme, tmp_path):
    ample = run(tmp_path / "ample", f"scheme={scheme}", "link.compression_db=15")
    short = run(tmp_path / "short", f"scheme={scheme}", "link.compression_db=1.5")
    assert not ample["warnings"] and "Amplifier compression limited" in short["warnings"][0]
    assert all("compression_error_db" not in line for line in rounds_of(tmp_path / "ample"))
    lines = rounds_of(tmp_path / "short")
    assert max(line.get("compression_error_db", -99) for line in lines) > -25
    assert not hits_in(reason for line in lines for reason in line["repeats"])


def test_a_payload_that_is_stronger_than_its_pilots_shows_it_in_the_guard():
    config = link_config(snr_db=35.0, compression_db=-1.0)
    modem = config.bench.modem.model_copy(update={"pilot_snr_db": 20.0})
    quiet_pilots = replace(config, bench=config.bench.model_copy(update={"modem": modem}))
    with carrying("simulated", quiet_pilots) as (uplink, _):
        result = measure_link(uplink, 35.0, 3)
        assert uplink.sounder.latest.estimates.bends[:, 0].max() < 0.01
    assert "compression limited 3 of 3 sums" in result["warnings"][0]


@pytest.mark.parametrize("scheme", ["optimized", "non-coherent"])
def test_strong_compression_stops_a_run_by_name(scheme, tmp_path):
    with pytest.raises(BenchError, match=NAMED):
        run(tmp_path / "run", f"scheme={scheme}", "link.compression_db=-10")


def test_a_level_that_compression_puts_out_of_reach_is_refused_by_name():
    with (
        carrying("simulated", link_config(compression_db=-12.0)) as (uplink, _),
        pytest.raises(BenchError, match=f"more than its full power.*{NAMED}"),
    ):
        measure_link(uplink, 20.0, 1)
