"""Data that say which device holds each sample."""

import numpy as np
import pytest

import testbed
from testbed import InputError
from testbed.experiment.sweep.grid import plan_points
from testbed.experiment.sweep.running import run_sweep
from testbed.learning.learner import Learner

X, Y = np.arange(12.0).reshape(6, 2), np.arange(6) % 2
PLACES = [2, 0, 2, 1, 2, 0]
SHARES = [[1, 5], [3], [0, 2, 4]]
LOADER = f"""
import numpy as np, torch
from torch.utils.data import DataLoader, TensorDataset
x, y, d = torch.arange(12.0).reshape(6, 2), torch.arange(6) % 2, torch.tensor({PLACES})
names = ["abc"[k] for k in d]
def read(split):
    return RETURNED if split == "train" else (x + 1, y)
"""


def learner(devices=3, **data):
    data = {"partition": "given", "classes": 2} | data
    return Learner(testbed.Experiment(devices=devices, data=data))


def from_npz(tmp_path, devices=3, partition="given", **arrays):
    np.savez(tmp_path / "d.npz", x_train=X, y_train=Y, x_test=X, y_test=Y, **arrays)
    return learner(devices, source="npz", file=str(tmp_path / "d.npz"), partition=partition)


def from_loader(tmp_path, returned):
    (tmp_path / "mine.py").write_text(LOADER.replace("RETURNED", returned))
    return learner(source=f"{tmp_path}/mine.py:read")


@pytest.mark.parametrize(
    "names",
    [
        [0, 1, 2],
        [-7, 40, 2**62],
        [0.5, 1.0, 9.0],
        ["Küche", "hall", "yard"],
        ["node2", "node10", "node100"],
        ["9", "10", "011"],
        [b"a", b"b", b"c"],
    ],
)
def test_any_names_give_the_devices_in_their_natural_order(tmp_path, names):
    made = from_npz(tmp_path, device_train=np.array(names)[PLACES])
    assert [share.tolist() for share in made.shares] == SHARES
    assert made.device_names() == [one.decode() if isinstance(one, bytes) else one for one in names]
    assert made.sample_counts.tolist() == [2, 1, 3]


@pytest.mark.parametrize("key", ["device_train", "Train_Devices", "client_id_train"])
def test_a_column_under_another_usual_name_with_stray_spaces_does_too(tmp_path, key):
    column = np.array(["c", " a", "c ", "b", "c", "a"])[:, None]
    assert [share.tolist() for share in from_npz(tmp_path, **{key: column}).shares] == SHARES


@pytest.mark.parametrize(
    "returned",
    [
        "(x, y, d)",
        "(x.numpy(), y.numpy(), names)",
        "[x.tolist(), y.tolist(), names]",
        "(x, y, np.array(names, object))",
        "(x, y, np.array((10 * d + 5).tolist(), object))",
        "{'x': x, 'y': y, 'device': names}",
        "TensorDataset(x, y, d)",
        "list(zip(x, y, names))",
        "[{'input': a, 'label': b, 'client': c} for a, b, c in zip(x, y, names)]",
        "DataLoader(list(zip(x, y, names)), batch_size=4)",
    ],
)
def test_a_loader_gives_them_as_its_third_part(tmp_path, returned):
    made = from_loader(tmp_path, returned)
    assert [share.tolist() for share in made.shares] == SHARES
    assert made.batch(1)[0].tolist() == [[6, 7]]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("(x, y)", r"needs the name or number .* return \(inputs, labels, devices\)"),
        ("(x, y, d[1:])", r"the devices are \[5\], for 6 samples"),
        ("(x, y, d.reshape(2, 3))", r"the devices are \[2, 3\]"),
        ("(x, y, names[:4] + [None, 'a'])", "sample 4 has no device"),
        ("(x, y, np.array(names[:4] + [np.nan, 'a'], object))", "sample 4 has no device"),
        ("(x, y, names[:4] + [np.nan, 'a'])", "sample 4 has no device"),
        ("(x, y, names[:4] + [' ', 'a'])", "sample 4 has no device"),
        ("(x, y, d / d)", "sample 1 has no device"),
        ("(x, y, list('abcdef'))", r"devices is 3, .* 6 \(a, b, c, d, e, ...\); set devices = 6"),
    ],
)
def test_what_is_wrong_with_them_is_named(tmp_path, returned, message):
    with pytest.raises(InputError, match=message):
        from_loader(tmp_path, returned)


def test_a_file_without_them_or_with_pickled_names_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"d.npz: has no array 'device_train'.*'given' needs it"):
        from_npz(tmp_path)
    with pytest.raises(InputError, match=r"device_train holds pickled.*astype\(str\)"):
        from_npz(tmp_path, device_train=np.array(list("cacbca"), object))
    with pytest.raises(InputError, match="needs data that name each sample's device"):
        testbed.load_experiment("biased-ota", {"data.partition": "given"})


def test_they_are_part_of_the_datas_checksum_only_where_they_are_used(tmp_path):
    def digests(partition, places):
        return from_npz(tmp_path, partition=partition, device_train=places).dataset.train.digests

    assert digests("given", PLACES) != digests("given", PLACES[::-1])
    assert digests("iid", PLACES) == digests("iid", PLACES[::-1])


@pytest.fixture(params=["npz", "loader"])
def naming(request, tmp_path):
    """The settings of data that name their devices, without a partition."""
    np.savez(tmp_path / "d.npz", x_train=X, y_train=Y, x_test=X, y_test=Y, client_train=PLACES)
    (tmp_path / "mine.py").write_text(LOADER.replace("RETURNED", "(x, y, names)"))
    if request.param == "npz":
        return {"source": "npz", "file": str(tmp_path / "d.npz"), "classes": 2}
    return {"source": f"{tmp_path}/mine.py:read", "classes": 2}


@pytest.mark.parametrize("base", [None, "biased-ota"])
def test_no_default_deals_them_anew_but_a_chosen_partition_does(naming, base):
    settings = {"devices": 2, "data": naming}
    unset = testbed.load_experiment(*(base, settings) if base else [testbed.Experiment(**settings)])
    with pytest.raises(InputError, match=r"partition is not set, .*(d.npz|mine.py).* 'given'"):
        Learner(unset)
    chosen = Learner(testbed.load_experiment(unset, {"data.partition": unset.data.partition}))
    assert chosen.sample_counts.tolist() == [3, 3] and chosen.device_names() is None


def test_nor_does_a_sweep_which_leaves_no_folder_then(naming, tmp_path):
    def sweep(*more):
        settings = [f"data.{key}={value}" for key, value in naming.items()]
        points = plan_points("biased-ota", "ideal", [*settings, "devices=2", "rounds=1"], more, 1)
        return run_sweep(points, tmp_path / "sweep", lambda *_: None, workers=1)

    with pytest.raises(InputError, match="partition is not set"):
        sweep("scheme=vanilla,zero-bias")
    assert not (tmp_path / "sweep").exists()
    assert [row["status"] for row in sweep("data.partition=iid")] == ["finished"]
