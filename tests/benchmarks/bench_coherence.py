"""Coherent sums without a clock cable: every figure of ``docs/free-clocks.md``, and its plot."""

import os
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import testbed
from testbed.core.units import db, from_db
from testbed.tools.link_test import link_test
from tests.calibration_truth import doctor_and_link_test
from tests.support import bench, cli_json, in_process, named_bench

SEEDS, SHOTS, PAYLOAD_S = range(10), 20, 3925 / 192 * 288e-6
CALIBRATED = "calibrated"


def loop(latency_ms, jitter_ms=0):
    seconds = {"latency": latency_ms / 1e3, "jitter": jitter_ms / 1e3}
    return [f"simulation.loop_{name}_s={value}" for name, value in seconds.items()]


def measured(base, settings, folder=None, devices=10, seeds=SEEDS, per_symbol=1, shots=SHOTS):
    """The mean error, the worst seed's, and the mean and the worst airtime in payloads."""
    results = []
    for seed in seeds:
        own = [*settings, f"calibration.folder='{folder}'"] if folder else settings
        if folder:
            flags = [word for one in own for word in ("--set", f"bench.{one}")]
            options = ["--bench", base, "--devices", devices, "--snr-db", 20, "--seed", seed]
            cli_json("calibrate", "--step", "iq", *options, *flags)
        carrier = bench(*own, base=base)
        results.append(link_test(carrier, devices, 20.0, shots, seed, None, per_symbol))
        assert results[-1]["calibrated_radios"] == (devices + 1 if folder else 0)
    errors = [one["nmse_db"] for one in results]
    airtimes = [one["airtime_s"] / shots / PAYLOAD_S for one in results]
    return db(np.mean(from_db(np.array(errors)))), max(errors), np.mean(airtimes), max(airtimes)


ROWS = {
    "sim-pluto, 30 ms": ("sim-pluto", loop(30), -26, 2),
    "sim-pluto, 50 to 100 ms": ("sim-pluto", loop(50, 50), -15, 3),
    "sim-usrp-free, 20 ms": ("sim-usrp-free", loop(20), -28, 2),
    "sim": ("sim", [], -31.5, 1.5),
    f"sim, {CALIBRATED}": ("sim", [], -32.5, 1.5),
}


@pytest.mark.parametrize("row", ROWS)
def test_ten_radios(row, tmp_path):
    base, settings, most_db, most_airtime = ROWS[row]
    folder = tmp_path if CALIBRATED in row else None
    error, worst, airtime, longest = measured(base, settings, folder)
    alone, _, each, _ = measured(base, settings, folder, devices=1)
    print(
        f"\n{row}: {error:.1f} dB (worst seed {worst:.1f}) in {airtime:.2f} payloads (worst "
        f"{longest:.2f}); in turn {alone:.1f} dB in {10 * each:.1f}"
    )
    assert error <= most_db and airtime <= most_airtime


@pytest.mark.parametrize("per_symbol", [2, 1])
def test_what_a_crowds_error_is_made_of(per_symbol, tmp_path):
    still, clean = ["simulation.phase_wander_deg=0"], ["simulation.image_dbc=-300"]
    cases = {"as it is": [], "no wander": still, "no images": clean, "neither": still + clean}
    for name, settings in (cases | {CALIBRATED: []}).items():
        folder = tmp_path if name == CALIBRATED else None
        error, _, airtime, _ = measured("sim", settings, folder, 100, range(3), per_symbol, 5)
        print(
            f"\n100 devices, {per_symbol} a symbol, {name}: {error:.1f} dB in {airtime:.2f}", end=""
        )
        assert airtime <= 4 and error <= -30.5


@pytest.mark.radio_stack
@pytest.mark.parametrize(
    "name",
    ["emulated-pluto:gr-iio", "emulated-pluto:pyadi", "emulated-usrp-free", "emulated-b200mini"],
)
def test_three_emulated_radios(name):
    carrier = testbed.load_bench(named_bench(name), {"clock": "free"})
    results = [link_test(carrier, 3, 20.0, 50, seed, None, 1) for seed in range(3)]
    error = db(np.mean([from_db(one["nmse_db"]) for one in results]))
    loops_ms = [round(1e3 * one["loop_latency_s"]) for one in results]
    repeats = sum(len(one["repeats"]) for one in results)
    print(f"\n{name}: {error:.1f} dB, loops of {loops_ms} ms, {repeats} repeats in 150 sums")
    assert error <= -15


@pytest.mark.parametrize("name", ["biased-ota", "movable-antenna"])
def test_both_papers(name):
    shared, free = (testbed.run(name, in_process(one)).summary for one in ("sim", "sim-pluto"))
    for one in (shared, free):
        round_ms = 1e3 * one["airtime_s"] / one["rounds"]
        print(f"\n{name} on {one['bench']}: {one['final_accuracy']:.4f}, {round_ms:.1f} ms", end="")
    assert free["final_accuracy"] == pytest.approx(shared["final_accuracy"], abs=0.01)


OSCILLATORS = {f"{ppb} ppb": [f"simulation.frequency_wander_ppb={ppb}"] for ppb in (0.5, 2, 6, 20)}
UNMODELLED = {
    "flicker": ["simulation.frequency_wander_ppb=0", "simulation.frequency_flicker_ppb=0.3"],
    "steps": ["simulation.frequency_step_ppb=20", "simulation.frequency_step_s=10"],
}


SHARED = {
    f"shared, {degrees} degrees": ["clock=shared", f"simulation.phase_wander_deg={degrees}"]
    for degrees in (1, 5, 30)
}
ALL = OSCILLATORS | SHARED | UNMODELLED


def with_loop(settings, loop_ms):
    """A stream's hidden delay would not fit in the shortest loops."""
    return bench(*settings, *loop(loop_ms), "simulation.stream_latency_s=0.001", base="sim-pluto")


@pytest.mark.parametrize("per_symbol", [1, 2])
@pytest.mark.parametrize("oscillators", ALL)
def test_the_doctor(oscillators, per_symbol):
    misses = {True: [0], False: [0]}
    for loop_ms in (5, 15, 30, 75, 200):
        carrier = with_loop(ALL[oscillators], loop_ms)
        report, result = doctor_and_link_test(carrier, 10, 20.0, 40, 0, per_symbol)
        miss = report["predicted_nmse_db"] - result["nmse_db"]
        misses[report["coherent_ok"]].append(abs(miss))
        print(
            f"\n{oscillators}, {per_symbol} a symbol, {loop_ms} ms: predicted "
            f"{report['predicted_nmse_db']:.1f} dB, measured {result['nmse_db']:.1f} dB, "
            f"off by {miss:+.1f}; {'accepted' if report['coherent_ok'] else 'refused'}",
            end="",
        )
    assert max(misses[True]) <= 1.5
    if max(misses[False]) > 1.5:
        pytest.xfail(
            "on a refused bench, a few sums that failed every repeat make most of the error"
        )


def test_error_against_loop(tmp_path):
    """Set TESTBED_PLOT=docs/images/free-clocks.png to redraw the manual's."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    errors, airtimes = figure.subplots(1, 2, sharex=True)
    loops_ms = [5, 10, 20, 30, 45, 65, 100, 150, 200]
    for (name, settings), marker in zip(OSCILLATORS.items(), "os^D", strict=True):
        rows = []
        for loop_ms in loops_ms:
            results = [
                link_test(with_loop(settings, loop_ms), 10, 20.0, 15, k, None, 1) for k in (0, 1)
            ]
            error = db(np.mean([from_db(one["nmse_db"]) for one in results]))
            airtime = np.mean([one["airtime_s"] for one in results]) / 15 / PAYLOAD_S
            rows.append((loop_ms, error, airtime))
            if airtime > 4:
                break
        for axes, column in ((errors, 1), (airtimes, 2)):
            axes.plot(*np.array(rows)[:, [0, column]].T, marker=marker, label=name)
        assert rows[0][1] < rows[-1][1]
    errors.axhline(-33, color="grey", linestyle=":", label="noise alone")
    errors.set(xscale="log", xlabel="Loop (ms)", ylabel="Error of the sum (dB)")
    errors.set_xticks([5, 10, 20, 50, 100, 200], [5, 10, 20, 50, 100, 200])
    airtimes.set(xlabel="Loop (ms)", ylabel="Airtime, in payloads", ylim=(0, None))
    figure.legend(*errors.get_legend_handles_labels(), title="Wander in 1 s", loc="outside right")
    figure.suptitle("Simulated: ten free-running radios at 20 dB, one value a symbol")
    for axes in (errors, airtimes):
        axes.grid(alpha=0.3)
    figure.savefig(Path(os.environ.get("TESTBED_PLOT", tmp_path / "free-clocks.png")), dpi=110)
