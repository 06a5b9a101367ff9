"""The report's beam pattern, against a closed form and against the simulator's truth."""

import numpy as np
import pytest

from sim_backend.channels.array import ArrayChannel
from testbed.experiment.run import run_experiment
from testbed.records.report import plots
from testbed.records.report.beams import pattern_of
from testbed.records.report.groups import grouped
from testbed.records.report.runs import Run
from testbed.records.report.writing import write_report
from tests.support import bench, experiment, rounds_of

ONE_PATH = "rounds=1", "channel.fading=none", "array.paths=1"


def ran(path, chosen, *settings, on="ideal"):
    run_experiment(chosen, bench(*settings, base=on), path, lambda _: None)
    return Run(path)


def true_angles_deg(chosen):
    return np.degrees(np.arccos(ArrayChannel(chosen).cosines[:, 0]))


def test_a_uniform_array_has_the_dirichlet_kernel_at_the_bench_s_own_carrier(tmp_path):
    """A quarter turn more on each antenna, half a wavelength on, is a wave from 60 degrees."""
    beam = "array.beam=[1, [0, 1], -1, [0, -1]]"
    chosen = experiment(*ONE_PATH, "devices=3", "array.movable=false", beam)
    run = ran(tmp_path / "run", chosen, "carrier_hz=9e8")
    curve, dots = plots.beams(grouped([run])).axes[0].lines

    def gains(angles_deg):
        offsets = (np.cos(np.radians(angles_deg)) - 0.5) / 2
        return 4 * (np.sinc(4 * offsets) / np.sinc(offsets)) ** 2

    angles_deg, gains_db = curve.get_data()
    assert 10 ** (gains_db / 10) == pytest.approx(gains(angles_deg), abs=1e-6)
    assert angles_deg[gains_db.argmax()] == pytest.approx(60, abs=0.2)
    assert dots.get_xdata() == pytest.approx(true_angles_deg(chosen))
    report = write_report([run.path], tmp_path / "out")
    assert tmp_path / "out" / "beam-pattern.pdf" in report.figures


@pytest.mark.parametrize("on", ["ideal", "sim"])
def test_the_beam_for_one_device_peaks_where_that_device_really_is(tmp_path, on):
    """On ``sim`` the receive chains turn the weights, and only the run's own scan tells how."""
    settings = "devices=1", "array.antennas=4", "array.region_wavelengths=3", "array.effort=0.05"
    chosen = experiment(*ONE_PATH, *settings, base="movable-antenna")
    pattern = pattern_of(ran(tmp_path, chosen, on=on))
    truth = true_angles_deg(chosen)
    assert pattern.directions == [(0, pytest.approx(truth[0], abs=1))]
    assert pattern.gains_db(truth)[0] == pytest.approx(10 * np.log10(4), abs=0.2)


def test_fixed_antennas_with_unknown_phases_have_no_pattern(tmp_path):
    chosen = experiment(*ONE_PATH[:2], "devices=2", "link.server_antennas=2")
    run = ran(tmp_path / "run", chosen, on="sim")
    assert rounds_of(run.path)[0]["beam"] and pattern_of(run) is None
    page = write_report([run.path], tmp_path / "page.html").page.read_text()
    assert "phases of its receive chains" in page and "beam-pattern.pdf" not in page


def test_without_its_checkpoint_a_run_has_the_pattern_but_no_directions(tmp_path):
    run = ran(tmp_path, experiment(*ONE_PATH[:2], "devices=2", "link.server_antennas=2"))
    whole = pattern_of(run)
    (tmp_path / "checkpoint.safetensors").unlink()
    assert len(whole.directions) == 2 and not pattern_of(run).directions
    assert pattern_of(run).weights == pytest.approx(whole.weights)
