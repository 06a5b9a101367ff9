"""What a round costs on ``sim``, summed over all of a run's processes."""

import psutil

from testbed.experiment.run import run_experiment
from tests.support import bench, experiment


def family():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def sampled(measure, at, folder, *settings):
    """``measure`` after each of the rounds ``at``."""
    values = []

    def on_round(record):
        if record["round"] in at:
            values.append(measure(record))

    run_experiment(
        experiment(f"rounds={at[-1]}", *settings), bench("control.processes=1"), folder, on_round
    )
    return values


def test_100_devices_cost_at_most_12_times_10(tmp_path):
    def seconds(record):
        return record["wall_s"], sum(sum(process.cpu_times()[:2]) for process in family())

    costs = {}
    for devices, rounds in ((10, 200), (100, 40)):
        first, last = sampled(seconds, (5, 5 + rounds), tmp_path / str(devices), f"{devices=}")
        costs[devices] = [1000 * (b - a) / rounds for a, b in zip(first, last, strict=True)]
        print(
            f"\n{devices} devices: {costs[devices][0]:.1f} ms a round, CPU {costs[devices][1]:.1f}"
        )
    wall, cpu = (many / few for few, many in zip(costs[10], costs[100], strict=True))
    print(f"100 devices cost {wall:.1f} times what 10 do; CPU {cpu:.1f} times")
    assert max(wall, cpu) <= 12


def test_memory_is_flat_over_2000_rounds(tmp_path):
    def megabytes(_record):
        return sum(process.memory_info().rss for process in family()) / 1e6

    early, late = sampled(megabytes, (200, 2000), tmp_path)
    print(f"\nMemory: {early:.1f} MB after 200 rounds, {late:.1f} MB after 2,000")
    assert late / early < 1.01
