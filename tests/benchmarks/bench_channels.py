"""`biased-ota` on TDL-C with 300 ns, standing and walking, and replayed from its soundings."""

import numpy as np
import pytest

import testbed
from tests.support import cli_json, in_process, rounds_of

SEEDS = range(3)
TDL = {"channel.fading": "tdl-c", "channel.delay_spread_s": 3e-7, "learning.accuracy_every": 200}


def run(out, changes, loop_s):
    carrier = in_process(changes={"simulation.loop_latency_s": loop_s}) if loop_s else "ideal"
    summary = testbed.run(testbed.load_experiment("biased-ota", changes), carrier, out=out).summary
    return summary, rounds_of(out)


@pytest.mark.filterwarnings("ignore:In .* rounds the channel changed")
@pytest.mark.parametrize(("speed", "loop_s"), [(1.4, 0), (0, 0.1), (1.4, 0.005), (1.4, 0.1)])
def test_it_trains_and_replays(tmp_path, speed, loop_s):
    rows = []
    for seed in SEEDS:
        day, file = tmp_path / str(seed), tmp_path / f"{seed}.npz"
        summary, rounds = run(day, TDL | {"seed": seed, "channel.speed_m_per_s": speed}, loop_s)
        cli_json("channels", day, "--out", file)
        errors_db = [record["channel_nmse_db"] for record in rounds[:20]]
        row = [summary["final_accuracy"], np.median(errors_db), summary["airtime_s"] / 0.2]
        replay = {"seed": seed, "channel.fading": "measured", "channel.file": str(file)}
        for name, again_s in (("ideal", 0), ("sim", 0.1)):
            again, _ = run(tmp_path / f"{seed}-{name}", replay, again_s)
            row.append(np.abs(np.subtract(again["participation"], summary["participation"])).max())
        rows.append(row)
    means, worst = np.mean(rows, axis=0), np.max(rows, axis=0)
    print(
        f"\n{speed} m/s on {f'sim, loop {loop_s} s' if loop_s else 'ideal'}: accuracy "
        f"{means[0]:.3f}, error {means[1]:.1f} dB, {means[2]:.1f} ms a round; a replay's "
        f"participation is off by at most {worst[3]:.4f} on ideal and {worst[4]:.4f} on sim"
    )
    assert np.min(rows, axis=0)[0] > 0.7 and worst[3:].max() < 0.01
