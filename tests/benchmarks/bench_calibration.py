"""Calibration against the hidden truth over 50 seeds, and the doctor against the link test."""

import pytest

from tests.calibration_truth import LIMITS, calibration_errors, doctor_and_link_test
from tests.support import bench

LATENCIES_S = (0.005, 0.02, 0.1, 0.4)
FREE = ["clock=free", "timing=ranged", "simulation.stream_latency_s=0.001"]
OSCILLATORS = {
    "shared, 1 deg": [],
    "shared, 5 deg": ["simulation.phase_wander_deg=5"],
    "shared, 30 deg": ["simulation.phase_wander_deg=30"],
    "free, steady": FREE,
    "free, warming 0.05 ppm": [*FREE, "simulation.warm_up_ppm=0.05"],
    "free, 0.02 ppb": [*FREE, "simulation.frequency_wander_ppb=0.02"],
    "free, 0.2 ppb": [*FREE, "simulation.frequency_wander_ppb=0.2"],
    "free, as sim-pluto": [
        *FREE,
        "simulation.oscillator_ppm=25",
        "simulation.warm_up_ppm=2",
        "simulation.frequency_wander_ppb=2",
    ],
}


@pytest.mark.parametrize("name", ["sim", "sim-pluto"])
def test_fifty_seeds_are_within_the_limits(name):
    found = [calibration_errors(bench(base=name), 4, seed) for seed in range(50)]
    worst = {key: max(errors[key] for errors in found) for key in LIMITS}
    print(f"\n{name}, worst: " + ", ".join(f"{key} {value:.3g}" for key, value in worst.items()))
    assert all(worst[key] <= limit for key, limit in LIMITS.items())


@pytest.mark.parametrize("oscillators", OSCILLATORS)
def test_the_doctor_predicts_the_link_test(oscillators):
    misses = []
    for latency_s in LATENCIES_S:
        chosen = bench(*OSCILLATORS[oscillators], f"simulation.loop_latency_s={latency_s}")
        report, measured = doctor_and_link_test(chosen, 10, 20.0, 20, seed=0)
        misses.append(report["predicted_nmse_db"] - measured["nmse_db"])
        print(
            f"\n{oscillators}, {1e3 * latency_s:g} ms: predicted {report['predicted_nmse_db']:.1f} "
            f"dB, measured {measured['nmse_db']:.1f} dB; coherent_ok {report['coherent_ok']}, "
            f"{measured['failed_shots']} of 20 shots failed, {len(measured['repeats'])} repeats",
            end="",
        )
    assert max(map(abs, misses)) <= 3
