"""A round's control time, against Flower's with the same clients, which compute nothing.

A round is ``fit`` and ``evaluate`` on every client, with 7,850 float32 parameters, and both means.
Each side has one process for its server and one for all clients, and TCP on loopback between them.
Flower's runtime is ``start_server`` and ``start_client`` over gRPC, in which nothing polls. Ours is
a run on ``sim`` with ``error-free``, which brings every update over ZeroMQ. Its control time is the
whole round less the storing of its record and checkpoint, since Flower stores nothing.
"""

import time
from unittest.mock import patch

import numpy as np
import pytest

from testbed.experiment.run import run_experiment
from testbed.records.run_folder import RunFolder
from tests.flower_deployment import flower_fedavg
from tests.support import bench, experiment

ROUNDS, WARM_UP, REPEATS = 45, 5, 3
PARAMETERS = 7850
IDLE = f"""
import numpy as np
from flwr.client import NumPyClient

class Idle(NumPyClient):
    def __init__(self, device):
        self.examples = 10 + device

    def get_parameters(self, config):
        return [np.zeros({PARAMETERS}, np.float32)]

    def fit(self, parameters, config):
        return [parameters[0] + 1], self.examples, {{}}

    def evaluate(self, parameters, config):
        return 1.0, self.examples, {{"accuracy": 0.5}}
"""


def median_ms(times_s):
    return 1000 * np.median(np.diff(times_s[WARM_UP:]))


def ours(folder, reference, devices):
    """The control time, and the whole round."""
    times_s, storing_s, commit = [], [], RunFolder.commit

    def timed(*arguments):
        started = time.monotonic()
        commit(*arguments)
        times_s.append(time.monotonic())
        storing_s.append(times_s[-1] - started)

    settings = f"learning.client={reference}", "scheme=error-free", f"{devices=}"
    chosen = experiment(*settings, f"rounds={ROUNDS}"), bench("control.processes=1", "audit=false")
    with patch.object(RunFolder, "commit", timed):
        run_experiment(*chosen, folder, lambda _: None)
    return median_ms(times_s - np.cumsum(storing_s)), median_ms(times_s)


def flowers(folder, reference, devices):
    folder.mkdir()
    outcome = flower_fedavg(folder, reference, devices, ROUNDS, [np.zeros(PARAMETERS, "f4")], {})
    np.testing.assert_allclose(outcome.model[0], ROUNDS, rtol=1e-4)
    return median_ms(outcome.times_s)


@pytest.mark.parametrize("devices", [10, 100])
def test_a_round_is_at_least_5_times_shorter_than_flowers(devices, tmp_path):
    (tmp_path / "idle.py").write_text(IDLE)
    case = f"{tmp_path}/idle.py:Idle", devices
    times = [
        (*ours(tmp_path / f"ours-{k}", *case), flowers(tmp_path / f"flower-{k}", *case))
        for k in range(REPEATS)
    ]
    own, whole, theirs = np.median(times, axis=0)
    print(
        f"\n{devices} clients: {own:.1f} ms against {theirs:.1f}, {theirs / own:.1f} times; "
        f"with its checkpoint {whole:.1f} ms, {theirs / whole:.1f} times"
    )
    assert theirs / own >= 5
