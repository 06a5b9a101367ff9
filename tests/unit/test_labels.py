"""Every label is trained on, or the run says which one the data lack."""

import numpy as np
import pytest

import testbed
from testbed.learning.learner import Learner
from testbed.learning.partition import local_shares, partition
from tests.support import experiment

LABELS = np.repeat(np.arange(10), [400] * 9 + [30])


def shares_of(*settings):
    chosen = experiment(*settings)
    return (local_shares if chosen.data.partition == "local" else partition)(chosen, LABELS)


@pytest.mark.parametrize("kind", ["one-label", "iid", "dirichlet", "shards", "local"])
@pytest.mark.parametrize("devices", [1, 2, 3, 7, 10, 13])
@pytest.mark.parametrize("spread", [0, 2])
def test_no_partition_leaves_a_label_out(kind, devices, spread):
    size = -(-10 // devices) + 1
    for seed in range(3):
        settings = f"seed={seed}", f"devices={devices}", f"data.partition={kind}"
        settings += f"data.samples_per_device={size}", f"data.size_spread={spread}"
        shares, drawn = shares_of(*settings), shares_of(*settings, "data.every_label=false")
        chosen, first = np.concatenate(shares), np.concatenate(drawn)
        assert set(LABELS[chosen]) == set(range(10))
        assert list(map(len, shares)) == list(map(len, drawn))
        assert kind == "local" or len(set(chosen)) == len(chosen)
        if kind != "one-label" or devices >= 10:
            assert len(set(chosen) - set(first)) == 10 - len(set(LABELS[first]))


def test_too_few_devices_take_the_labels_in_turn_and_in_equal_parts():
    shares = shares_of("devices=3", "data.samples_per_device=240")
    assert [np.bincount(LABELS[share], minlength=10).tolist() for share in shares] == [
        [70, 0, 0, 70, 0, 0, 70, 0, 0, 30],
        [0, 80, 0, 0, 80, 0, 0, 80, 0, 0],
        [0, 0, 80, 0, 0, 80, 0, 0, 80, 0],
    ]
    with pytest.raises(testbed.InputError, match="device 1's 1,201 samples need more"):
        shares_of("devices=3", "data.samples_per_device=1201")


def test_three_devices_learn_more_than_three_digits():
    result = testbed.run(experiment("devices=3", "rounds=40"), "ideal")
    assert result.summary["final_accuracy"] > 0.5


@pytest.mark.parametrize("kind", ["one-label", "local"])
def test_fewer_samples_than_labels_are_refused(kind):
    settings = "devices=3", f"data.partition={kind}"
    with pytest.raises(testbed.InputError, match="9 samples in all, too few for the 10 labels"):
        Learner(experiment(*settings, "data.samples_per_device=3"))
    for remedy in (["data.samples_per_device=3", "data.every_label=false"], []):
        assert len(Learner(experiment(*settings, *remedy)).shares) == 3


@pytest.mark.parametrize("kind", ["one-label", "iid"])
@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        ([1, 2, 3], 4, "label 0; shift the labels to run from 0 to 2 and set data.classes = 3"),
        ([0, 1], 10, "label 2 or 7 more; set data.classes = 2"),
        ([3, 8], 10, "label 0 or 7 more; shift the labels to run from 0 to 1"),
    ],
)
def test_a_label_that_no_sample_has_is_named_and_both_remedies_work(
    kind, labels, classes, message, tmp_path
):
    def task(y, *settings):
        x = np.ones((len(y), 2))
        np.savez(tmp_path / "d.npz", x_train=x, y_train=y, x_test=x, y_test=y)
        own = "data.source=npz", f"data.file={tmp_path}/d.npz", "data.samples_per_device=1"
        return Learner(experiment(*own, f"data.partition={kind}", *settings))

    y = np.resize(labels, 60)
    with pytest.raises(testbed.InputError, match=f"no training sample has {message}"):
        task(y, f"data.classes={classes}")
    shifted = task(np.searchsorted(labels, y), f"data.classes={len(labels)}")
    assert len(shifted.initial_model) == 3 * len(labels)
    unused = task(y, f"data.classes={classes}", "data.every_label=false", "data.partition=iid")
    assert len(unused.initial_model) == 3 * classes
