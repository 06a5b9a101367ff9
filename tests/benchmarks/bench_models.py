"""Large models on ``sim``, summed over all of a run's processes."""

import threading
from contextlib import suppress

import psutil

from testbed.experiment.run import run_experiment
from tests.support import bench, experiment


def family():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def measured(width, rounds, folder):
    """CPU seconds a round, the peak of resident gigabytes, and the rounds' records."""
    seconds, records, peaks, done = [], [], [], threading.Event()

    def on_round(record):
        seconds.append(sum(sum(process.cpu_times()[:2]) for process in family()))
        records.append(record)
        watched[:] = family()

    def watch():
        while not done.wait(0.02):
            with suppress(psutil.NoSuchProcess):
                peaks.append(sum(process.memory_info().rss for process in watched) / 1e9)

    watched = []
    model = "learning.model=mlp", f"learning.widths=[{width}]", "learning.regularization=0"
    steps = "learning.gradient_bound=2", "learning.step_size=0.2", "data.partition=iid"
    threading.Thread(target=watch, daemon=True).start()
    try:
        run_experiment(
            experiment(f"rounds={rounds + 1}", *model, *steps),
            bench("control.processes=1"),
            folder,
            on_round,
        )
    finally:
        done.set()
    return (seconds[-1] - seconds[0]) / rounds, max(peaks), records


def test_a_million_parameters_fit_2_gb_and_cost_at_most_12_times_a_tenth(tmp_path):
    costs = []
    for width, rounds in ((126, 20), (1260, 6)):
        cost, gigabytes, records = measured(width, rounds, tmp_path / str(width))
        costs.append(cost)
        print(f"\n{795 * width + 10:,} parameters: {cost:.3f} CPU s a round, {gigabytes:.2f} GB")
        assert records[-1]["loss"] < records[0]["loss"] and gigabytes < 2
    print(f"Ten times the parameters cost {costs[1] / costs[0]:.1f} times as much")
    assert costs[1] / costs[0] <= 12
