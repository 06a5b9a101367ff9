"""Devices that fail in a run are left out by name, and no doubtful sum enters the model."""

import numpy as np
import pytest

import testbed
from tests.support import in_process

pytestmark = pytest.mark.filterwarnings("ignore:(Devices|There is no|final_loss):RuntimeWarning")

# Strong links and alike gradients that hardly change: one device wrong shows at about -12 dB.
CLEAR = {
    "devices": 4,
    "rounds": 7,
    "data.partition": "iid",
    "data.samples_per_device": 100,
    "learning.step_size": 1e-5,
    "channel.fading": "none",
    "channel.path_loss_db": [90, 92, 94, 96],
}
SILENCE = {"simulation.faults": [{"kind": "silence", "device": 2, "round": 2, "bursts": 11}]}

POISONED = """
import torch

class Net(torch.nn.Linear):
    def __init__(self, *_, **__):
        super().__init__(784, 10)

    def forward(self, images):
        # Of the devices' batches, only one has 13 images.
        return super().forward(images.flatten(1)) * (torch.nan if len(images) == 13 else 1.0)
"""


def run(changes=None, bench=None, on="sim"):
    experiment = testbed.load_experiment("biased-ota", CLEAR | (changes or {}))
    return testbed.run(experiment, in_process(on, bench))


def events_of(result):
    return [event for events in result.rounds["events"] for event in events]


def assert_every_sum_is_a_mean_of_those_present(result):
    assert result.rounds["aggregation_nmse_db"].max() < -25
    for weights, absent in zip(result.rounds["weights"], result.rounds["absent"], strict=True):
        expected = [0 if device in absent else 1 / (4 - len(absent)) for device in range(4)]
        np.testing.assert_allclose(weights, expected, atol=1e-6)


def test_a_radio_that_falls_silent_is_left_out_and_taken_back():
    result = run(bench=SILENCE)
    assert_every_sum_is_a_mean_of_those_present(result)
    absent, events = result.rounds["absent"].tolist(), events_of(result)
    assert absent[0] == absent[-1] == [] and absent[1] == [2]
    assert "started again" in events[0] and "left out device 2" in events[1]
    assert events[2:] == ["took back device 2"]
    assert result.summary["absent_rounds"] == [0, 0, absent.count([2]), 0]
    assert "Devices [2] were left out" in result.summary["warnings"][0]


def test_a_stream_that_slips_further_than_ranging_searches_is_still_found():
    slips = [
        {"kind": "slip", "device": device, "round": 2, "samples": samples}
        for device, samples in ((1, 50_000), (3, -50_000))
    ]
    result = run(bench={"timing": "ranged", "simulation.faults": slips})
    assert_every_sum_is_a_mean_of_those_present(result)
    assert result.summary["repeated_shots"] and not any(result.summary["absent_rounds"])


def test_a_bench_can_ask_to_stop_instead():
    with pytest.raises(testbed.BenchError, match="device 2 was not heard"):
        run(bench=SILENCE | {"dropouts": "stop"})


def test_a_run_with_no_device_left_stops():
    silence = [{"kind": "silence", "device": 0, "round": 2, "bursts": 999}]
    with pytest.raises(testbed.BenchError, match=r"cannot go on.*device 0 was not heard"):
        run({"devices": 1, "channel.path_loss_db": [90]}, {"simulation.faults": silence})


@pytest.mark.parametrize(
    ("on", "scheme"), [("sim", "zero-bias"), ("ideal", "vanilla"), ("ideal", "error-free")]
)
def test_a_device_with_nan_gradients_is_named_and_left_out(on, scheme, tmp_path):
    (tmp_path / "net.py").write_text(POISONED)
    changes = {"learning.model": f"{tmp_path}/net.py:Net", "data.sample_counts": [99, 13, 99, 99]}
    changes |= {"scheme": scheme, "rounds": 2, "learning.gradient_bound": 10}
    experiment = testbed.load_experiment(testbed.load_experiment("biased-ota", CLEAR), changes)
    limit = {"thresholds.max_loss": 100}
    result = testbed.run(testbed.load_experiment(experiment, limit), in_process(on))
    assert result.summary["final_loss"] is None and result.rounds["loss_lacks"][-1] == [1]
    assert "final_loss could not be measured" in result.summary["thresholds_failed"][0]
    assert result.rounds["absent"].tolist() == [[1], [1]]
    (event,) = events_of(result)
    assert "device 1" in event and "not finite" in event
    assert np.isfinite(result.rounds["loss"]).all()
    if scheme != "error-free":
        assert_every_sum_is_a_mean_of_those_present(result)


def test_a_diverging_run_stops_with_the_reason():
    with pytest.raises(testbed.BenchError, match=r"diverged in round .* lower learning.step_size"):
        run({"learning.step_size": 1e4}, on="ideal")


def test_the_error_is_split_into_bias_noise_and_misalignment():
    faded = {"channel.fading": "rayleigh", "channel.path_loss_db": [115] * 4, "rounds": 12}
    rounds = run(faded).rounds
    bias, noise, rest = (rounds[f"{k}_error"].sum() for k in ("bias", "noise", "misalignment"))
    assert bias + noise + rest == pytest.approx(rounds["aggregation_error"].sum(), rel=0.05)
    ideal = run(faded, on="ideal").rounds
    assert noise == pytest.approx(ideal["noise_error"].sum(), rel=0.1) and rest < 0.1 * noise
    blind = {"modem.corrections": ["timing"], "modem.check_tolerance": 9}
    rounds = run({"rounds": 2}, blind).rounds
    assert rounds["misalignment_error"].sum() > 0.8 * rounds["aggregation_error"].sum()
