"""A training loop of one's own, over an experiment's channel, scheme and coding."""

import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import testbed
from testbed.core.run_config import RunConfig
from testbed.learning.workloads import workload_for
from testbed.net.membership import Membership
from tests.support import EXAMPLES, in_process

FEEDBACK = f"{EXAMPLES}/error_feedback.py:InvertedQuarters"
OLDEST = f"{EXAMPLES}/oldest_first.py:OldestFirst"
SMALL = {"devices": 4, "rounds": 3, "seed": 3, "data.partition": "iid"}
CLEAR = {"channel.fading": "none", "channel.path_loss_db": [80, 82, 84, 86]}
FITTED = {"learning.gradient_bound": None}
UNEQUAL = {"data.sample_counts": [10, 40, 20, 90]}
ROWS = np.random.default_rng(0).normal(size=(4, 600)).astype(np.float32) / 10


def small(changes=None):
    return testbed.load_experiment("biased-ota", SMALL | (changes or {}))


def opened(changes=None, bench="ideal", **arguments):
    return testbed.open_air(bench, experiment=small(changes), dimension=600, **arguments)


def assert_as_a_run(chosen, bench, **arguments):
    """The loop has the run's gradients, and nothing else of it."""
    result = testbed.run(chosen, bench)
    gradients = workload_for(RunConfig(chosen, bench, 7850))
    model = np.zeros(7850, np.float32)
    with testbed.open_air(bench, experiment=chosen, dimension=7850, **arguments) as air:
        for index in range(chosen.rounds):
            rows = [gradients.vector(k, index + 1, model)[0] for k in range(air.devices)]
            model = model - chosen.learning.step_size * air.mean(rows)
            assert air.weights.tolist() == result.rounds["weights"][index].tolist()
            assert air.absent == result.rounds["absent"][index]
    ours = gradients.named_parameters(model)
    assert model.any() and all(np.array_equal(ours[key], result.model[key]) for key in ours)
    assert air.airtime_s == result.summary["airtime_s"] and air.rounds == chosen.rounds
    assert air.energy_j.tolist() == result.summary["energy_j"]
    return result


class Alternating:
    """State, and no file."""

    transport = "coherent"

    def __init__(self, link, power: float = 1.0):
        self.most = power * np.sqrt(link.dimension * link.symbol_energy_j) / link.gradient_bound

    def plan(self, knowledge):
        turn = knowledge.state.get("turn", np.zeros(()))
        sends = np.arange(len(knowledge.gains)) % 2 == turn
        level = self.most * knowledge.gains[sends].min()
        return testbed.Plan(sends * level, np.array(level * sends.sum()), {"turn": 1 - turn})


class Silent:
    transport = "coherent"

    def __init__(self, link):
        pass

    def plan(self, knowledge):
        return testbed.Plan(0 * knowledge.gains, np.ones(()))


CASES = {
    "zero-bias": {},
    "clipped": {"learning.gradient_bound": 0.5},
    "fitted": FITTED,
    "by samples": UNEQUAL | {"learning.weighting": "samples"},
    "memory": {"scheme": "sparse", "coding_options.iterations": 5, "scheme_options.cutoff": 0.7},
    "a file's memory": {"scheme": FEEDBACK} | FITTED,
    "a file's state": {"scheme": OLDEST},
    "a live class": {"scheme": Alternating, "scheme_options.power": 0.5},
    "tdl": {"scheme": "one-bit", "channel.fading": "tdl-c"},
    "antennas": UNEQUAL | {"scheme": "cotaf", "link.server_antennas": 2},
    **{
        name: {"scheme": name}
        for name in ("non-coherent", "majority-vote", "orthogonal", "digital", "error-free")
    },
}


@pytest.mark.parametrize("on", ["ideal", "sim"])
@pytest.mark.parametrize("case", CASES)
def test_the_same_gradients_give_the_model_of_a_run(case, on):
    assert_as_a_run(small(CASES[case]), in_process(on))


def test_likewise_on_measured_channels_until_they_end(tmp_path):
    h = np.random.default_rng(1).normal(size=(3, 4, 2)) @ [1, 1j] * 1e-5
    np.savez(tmp_path / "h.npz", h=h)
    changes = {"channel.fading": "measured", "channel.file": tmp_path / "h.npz", "scheme": "cotaf"}
    assert_as_a_run(small(changes), in_process("ideal"))
    with opened(changes) as air, pytest.raises(testbed.InputError, match="round 4 needs another"):
        for _ in range(4):
            air.mean(ROWS)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_likewise_beside_an_interferer():
    assert_as_a_run(small({"interferer": {}}), in_process())


@pytest.mark.parametrize("weighting", ["equal", "samples"])
def test_likewise_with_antennas_that_move_for_unequal_devices(weighting):
    changes = UNEQUAL | {"devices": 4, "rounds": 2, "array.antennas": 2}
    chosen = testbed.load_experiment("movable-antenna", changes | {"learning.weighting": weighting})
    assert_as_a_run(chosen, in_process("ideal"))


def test_the_callers_sample_counts_weigh_the_mean_if_the_experiment_says_so():
    exact, sizes = {"scheme": "error-free"}, np.array([10, 40, 20, 90])
    with opened(exact | {"learning.weighting": "samples"}, sample_counts=sizes) as air:
        np.testing.assert_allclose(air.mean(ROWS), sizes @ ROWS / 160, atol=1e-6)
    with pytest.warns(RuntimeWarning, match="equally"), opened(exact, sample_counts=sizes) as air:
        np.testing.assert_allclose(air.mean(ROWS), ROWS.mean(axis=0), atol=1e-6)


def test_likewise_while_a_device_with_memory_is_away():
    silence = {"simulation.faults": [{"kind": "silence", "device": 2, "round": 2, "bursts": 11}]}
    chosen = small(CLEAR | {"scheme": FEEDBACK, "rounds": 7})
    with pytest.warns(RuntimeWarning) as said:
        result = assert_as_a_run(chosen, in_process("sim", silence))
    assert result.rounds["absent"][1] == [2] and result.rounds["absent"][-1] == []
    ours = [str(one.message) for one in said if str(one.message).startswith("Round")]
    assert ours[0].startswith("Round 2: left out device 2") and "took back" in ours[1]


def test_each_node_gets_only_its_own_rows_and_the_sum_goes_on_without_one(monkeypatch):
    wire, command = {}, Membership.command

    def tapped(self, member, sequence, frames):
        wire[member.name] = wire.get(member.name, b"") + b"".join(frames)
        command(self, member, sequence, frames)

    monkeypatch.setattr(Membership, "command", tapped)
    kill = {"kind": "kill", "node": "devices-0", "round": 2}
    control = {"processes": 2, "faults": [kill], "restarts": 0, "lease_s": 3}
    with opened(CLEAR, testbed.load_bench("sim", {"control": control})) as air:
        np.testing.assert_allclose(air.sum(ROWS), ROWS.sum(axis=0), atol=0.03)
        with pytest.warns(RuntimeWarning, match="left out devices 0, 1"):
            np.testing.assert_allclose(air.sum(ROWS), ROWS[2:].sum(axis=0), atol=0.03)
    assert air.absent == [0, 1] and air.weights == pytest.approx([0, 0, 1, 1])
    seen = {
        node: [k for k, row in enumerate(ROWS) if row[:4].tobytes() in sent]
        for node, sent in wire.items()
    }
    assert seen == {"server": [], "devices-0": [0, 1], "devices-1": [2, 3]}


def test_memory_keeps_the_units_of_the_rows_and_ends_with_the_block(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    quiet = CLEAR | FITTED | {"scheme": FEEDBACK, "link.noise_psd_dbm_per_hz": -230}
    with opened(quiet) as air:
        total = air.mean(1000 * ROWS) + sum(air.mean(ROWS / 1000) for _ in range(60))
        assert list(tmp_path.rglob("*.safetensors")) and air.gradient_bound > 1000
    np.testing.assert_allclose(total, 1000 * ROWS.mean(axis=0), atol=0.05)
    assert not list(tmp_path.iterdir())


def test_a_bound_clips_and_one_that_was_not_chosen_says_so(recwarn):
    rows = ROWS.astype(float) * [[1], [1], [100], [1e200]]
    given, norms = rows.copy(), np.linalg.norm(ROWS, axis=1, keepdims=True)
    expected = np.r_[ROWS[:2], 10 * (ROWS / norms)[2:]].mean(axis=0)
    for changes, count in (({"learning.gradient_bound": 10}, 0), ({}, 1)):
        with opened({"scheme": "error-free"} | changes) as air:
            for _ in range(2):
                np.testing.assert_allclose(air.mean(rows), expected, atol=1e-6)
        assert sum("Rows are clipped" in str(one.message) for one in recwarn) == count
    assert np.array_equal(rows, given)
    with opened(FITTED) as air, pytest.raises(testbed.InputError, match="row 3 has a norm"):
        air.mean(rows)


def test_rounds_in_which_nobody_sent_are_told_at_the_end():
    with (
        pytest.warns(RuntimeWarning, match="No device sent") as said,
        opened({"scheme": Silent}) as air,
    ):
        air.mean(ROWS)
    assert said[0].filename == __file__


def test_an_open_bench_keeps_its_scheme_and_pins_nothing_else(tmp_path):
    file = shutil.copy(EXAMPLES / "oldest_first.py", tmp_path / "mine.py")
    with opened({"scheme": f"{file}:OldestFirst"}) as air:
        air.mean(ROWS)
        file.write_text("raise OSError('edited')")
        with pytest.raises(testbed.InputError, match="edited"), opened({"scheme": f"{file}:A"}):
            pass
        air.mean(ROWS * 2)


@pytest.mark.parametrize("coherent", [True, False])
def test_without_an_experiment_the_mean_is_the_sum_over_the_devices(coherent):
    plain = {"devices": 4, "dimension": 600, "coherent": coherent}
    with testbed.open_air("ideal", **plain) as one, testbed.open_air("ideal", **plain) as other:
        np.testing.assert_allclose(4 * one.mean(ROWS), other.sum(ROWS))
    assert one.weights == pytest.approx([0.25] * 4) and other.weights == pytest.approx([1] * 4)
    assert one.energy_j.all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"devices": 5}, "devices = 5 contradicts the experiment's 10"),
        ({"seed": 1}, "seed = 1 contradicts"),
        ({"snr_db": 20}, "snr_db is for unfaded links"),
        ({"coherent": True}, "coherent is for unfaded links"),
        ({"sample_counts": [1, 2]}, "one number for each of the experiment's 10"),
        ({"sample_counts": range(10)}, "sample_counts must be from 1"),
        ({"sample_counts": [1.5] * 10}, "sample_counts must be a whole number"),
        ({"dimension": (3, 4)}, "dimension must be a number"),
        ({"experiment": testbed.Experiment(learning={"weighting": "samples"})}, "give sample_c"),
        ({"dimension": 0}, "dimension must be from 1"),
        ({"experiment": None}, "needs experiment=..., or devices="),
        ({"experiment": None, "devices": 1, "sample_counts": [1]}, "give experiment="),
        ({"experiment": small({"scheme": "optimized"})}, "open_air has no task"),
        ({"experiment": small({"scheme_options.cutoff": 1})}, "cutoff has no effect"),
        ({"bench": small()}, "takes the bench first"),
    ],
)
def test_arguments_that_cannot_hold_are_refused(arguments, message):
    arguments = {"bench": "ideal", "experiment": "biased-ota", "dimension": 8} | arguments
    with pytest.raises(testbed.InputError, match=message), testbed.open_air(**arguments):
        pass


def test_wrong_rows_are_refused_and_cost_no_round():
    with opened(devices=4, seed=3) as air:
        for rows, message in (
            ([[1], [1, 2]], "one length"),
            (ROWS * [[1], [1], [np.nan], [1]], "row 2"),
        ):
            with pytest.raises(testbed.InputError, match=message):
                air.mean(rows)
        assert air.rounds == 0


def test_the_manuals_loop_learns():
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    names = {}
    exec(re.findall(r"```python\n(.*?)```", manual, re.S)[2], names)
    assert np.linalg.norm(names["model"] - names["truth"]) < 0.05 * np.linalg.norm(names["truth"])
