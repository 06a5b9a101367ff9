import gzip
import http.server
import shutil
import threading
from functools import partial

import numpy as np
import pytest

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Data
from testbed.core.errors import BenchError, InputError
from testbed.learning import mnist
from testbed.learning.convex_loss import ConvexLoss
from testbed.learning.datasets import Dataset
from testbed.learning.learner import Learner
from testbed.learning.partition import partition, stated_counts
from tests.support import experiment


def test_the_sample_is_small_and_credited():
    assert sum(path.stat().st_size for path in mnist.SAMPLE_FOLDER.iterdir()) < 1_000_000
    assert "LeCun" in (mnist.SAMPLE_FOLDER / "README.md").read_text()


@pytest.fixture
def unpacked(tmp_path):
    for path in mnist.SAMPLE_FOLDER.glob("*.gz"):
        (tmp_path / path.stem.replace("-idx", ".IDX")).write_bytes(
            gzip.decompress(path.read_bytes())
        )
    return Data(source="folder", folder=str(tmp_path))


def test_a_folder_may_hold_unpacked_files_in_another_spelling(unpacked):
    found, sample = Dataset(unpacked), Dataset(Data())
    assert found.provenance["sha256"] == sample.provenance["sha256"]
    assert found.provenance["source"] == "folder" and not found.provenance["is_full_mnist"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "damaged.*header promises"),
        (lambda content: b"<html>" + content, "damaged.*does not start like"),
        (lambda content: content[:-1] + b"\x0c", "label 12"),
        (lambda content: content[:4] + b"\0\0\0\1\0", "1 labels for 2,000 samples"),
    ],
)
def test_damage_is_named(damage, message, unpacked, tmp_path):
    path = tmp_path / "t10k-labels.IDX1-ubyte"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{path.name}: .*{message}"):
        mnist.read(unpacked, "test")


def test_a_download_happens_once_and_is_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=mnist.SAMPLE_FOLDER)
    monkeypatch.setattr(mnist, "CHECKSUMS", Dataset(Data()).provenance["sha256"])
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}"
        data = Data(source="download", folder=str(tmp_path / "cache"), mirror=mirror)
        assert Dataset(data).provenance["source"] == "download"
        server.shutdown()
    assert len(Dataset(data).train.labels) == 3500
    mnist.CHECKSUMS["t10k-labels-idx1-ubyte"] = "another"
    with pytest.raises(InputError, match="checksum"):
        mnist.read(data, "test")
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(BenchError, match="cannot download"):
        mnist.read(data, "test")


def arrays(**changes):
    rng = np.random.default_rng(0)
    made = {"x_train": rng.normal(size=(60, 5)), "y_train": np.arange(60) % 3}
    made |= {"x_test": rng.normal(size=(9, 5)), "y_test": np.arange(9.0)[:, None] % 3}
    return {key: value for key, value in (made | changes).items() if value is not None}


def from_npz(path, *settings, on_device=False):
    chosen = ("data.source=npz", f"data.file={path}", "data.classes=3", "devices=3", *settings)
    return Learner(experiment(*chosen), on_device)


def test_each_side_needs_only_its_own_split(tmp_path):
    np.savez(tmp_path / "all.npz", **arrays())
    np.savez(tmp_path / "node.npz", **arrays(x_test=None, y_test=None))
    np.savez(tmp_path / "server.npz", **arrays(x_train=None, y_train=None))
    settings = "data.partition=local", "data.sample_counts=[5, 60, 9999]", "learning.model=mlp"
    whole, server = (from_npz(tmp_path / name, *settings) for name in ("all.npz", "server.npz"))
    node = from_npz(tmp_path / "node.npz", *settings, on_device=True)
    model = server.initial_model
    np.testing.assert_array_equal(node.vector(1, 1, model)[0], whole.vector(1, 1, model)[0])
    assert server.test(model)["accuracy"] == whole.test(model)["accuracy"]
    assert server.dataset.provenance["train_images"] is None
    with pytest.raises(InputError, match="device 2's 9,999 samples need more"):
        node.vector(2, 1, model)
    with pytest.raises(InputError, match="has no array 'x_train'"):
        from_npz(tmp_path / "server.npz", on_device=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x_train": np.full((60, 5), np.nan)}, "NaN"),
        ({"x_train": np.full((60, 5), "a")}, "give real numbers"),
        ({"x_train": np.full((60, 5), None)}, "plain arrays"),
        ({"x_train": np.zeros((60, 4))}, "the same shape"),
        ({"y_train": np.arange(60) % 3 / 2}, "fractions.*one whole number"),
        ({"y_train": np.full(60, np.inf)}, "infinite"),
        ({"y_train": np.full((60, 3), 1 / 3)}, r"\[60, 3\], and not one-hot"),
        ({"y_train": np.ones((60, 3))}, "not one-hot"),
        ({"y_train": np.arange(59) % 3}, "59 labels for 60 samples"),
        ({"x_train": np.ones((60, 5), complex)}, "complex; give their parts"),
        ({"x_train": np.ones((0, 5))}, "holds no samples"),
        ({"y_test": None, "y_val": np.arange(9)}, "no array 'y_test', only x_train.* y_val"),
        ({"y_test": None, "test_y": [], "test_labels": []}, "test_y, test_labels may be"),
        ({"y_test": np.arange(9)}, "data.classes = 3"),
    ],
)
def test_a_bad_npz_file_is_named(changes, message, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays(**changes))
    with pytest.raises(InputError, match=message):
        from_npz(tmp_path / "data.npz")


def test_a_users_data_set_is_the_same_in_every_task(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "def pair(split): return torch.rand(40, 2, 3, 3), torch.arange(40) % 10\n"
        "def rows(split): return torch.utils.data.TensorDataset(*pair(split))\n"
    )
    found = [Dataset(Data(source=f"{tmp_path}/mine.py:{name}")) for name in ("pair", "rows")]
    assert found[0].provenance["sha256"] == found[1].provenance["sha256"]
    assert found[1].train.input_shape("pictures") == (2, 3, 3)


def test_paths_start_from_the_given_folder(tmp_path):
    assert Data(source="npz", file="a.npz").resolved(lambda _: tmp_path).file == f"{tmp_path}/a.npz"
    for source, expected in (("Mine.py:Read", f"{tmp_path}/Mine.py:Read"), ("a.b:c", "a.b:c")):
        assert Data(source=source).resolved(lambda _: tmp_path).references() == [expected]


LABELS = np.arange(6000) % 10


def label_counts(*settings):
    shares = partition(experiment(*settings), LABELS)
    return np.array([np.bincount(LABELS[share], minlength=10) for share in shares])


@pytest.mark.parametrize("kind", ["one-label", "iid", "dirichlet", "shards"])
@pytest.mark.parametrize("spread", [0, 1])
def test_partitions_are_disjoint_and_have_the_stated_sizes(kind, spread):
    size = 20 if kind == "one-label" else 240
    sizes = f"data.samples_per_device={size}", f"data.size_spread={spread}"
    chosen = experiment("devices=25", f"data.partition={kind}", "data.concentration=0.001", *sizes)
    shares, counts = partition(chosen, LABELS), stated_counts(chosen)
    assert list(map(len, shares)) == counts.tolist()
    assert len(set(np.concatenate(shares))) == 25 * size
    assert np.log(counts).std() == pytest.approx(spread, abs=0.3)


def test_labels_are_spread_as_each_partition_says():
    np.testing.assert_array_equal(label_counts("devices=12"), 10 * np.eye(10)[np.arange(12) % 10])
    held = np.count_nonzero(label_counts("data.partition=shards", "data.samples_per_device=600"), 1)
    assert held.max() == 2
    for concentration in (0.1, 1, 10):
        settings = "data.partition=dirichlet", f"data.concentration={concentration}"
        shares = label_counts(*settings, "devices=200", "data.samples_per_device=20") / 20
        variance = 0.09 * (20 + 10 * concentration) / (20 * (1 + 10 * concentration))
        assert shares.var() == pytest.approx(variance, rel=0.15)


UNBALANCED = np.repeat(np.arange(10), 13 + 29 * np.arange(10))


def using_all(devices, **data):
    return Experiment(devices=devices, data=Data(**data))


@pytest.mark.parametrize("kind", ["one-label", "iid", "dirichlet", "shards"])
@pytest.mark.parametrize(("devices", "spread"), [(4, 0), (10, 0), (25, 0), (25, 1)])
def test_without_a_size_every_sample_is_used_once(kind, devices, spread):
    shares = partition(using_all(devices, partition=kind, size_spread=spread), UNBALANCED)
    np.testing.assert_array_equal(np.sort(np.concatenate(shares)), np.arange(len(UNBALANCED)))
    sizes = np.array([len(share) for share in shares])
    assert len(sizes) == devices and sizes.min() > 0
    if kind == "one-label":
        for device, share in enumerate(shares):
            assert set(UNBALANCED[share]) == set(range(device % 10, 10, devices))
    elif spread:
        assert np.log(sizes).std() == pytest.approx(spread, abs=0.3)
    else:
        assert np.ptp(sizes) <= 1


@pytest.mark.parametrize(
    ("chosen", "labels", "message"),
    [
        (using_all(10), np.arange(60) % 3, "label 3 or 6 more; set data.classes = 3"),
        (using_all(30), np.arange(20) % 10, "the label 0 to 3 of the devices, and it has 2"),
        (using_all(11, partition="iid"), np.arange(10), "11 cannot share 10"),
        (using_all(10, size_spread=1), LABELS, "size_spread would be ignored"),
        (using_all(10, partition="local", size_spread=1), LABELS, "size_spread would be ignored"),
    ],
)
def test_what_cannot_use_all_samples_says_why(chosen, labels, message):
    with pytest.raises(InputError, match=message):
        partition(chosen, labels)


def test_ones_own_data_are_all_used_and_shared_at_random(tmp_path):
    np.savez(tmp_path / "all.npz", **arrays())
    task = Learner(using_all(7, source="npz", file=f"{tmp_path}/all.npz", classes=3))
    assert task.experiment.data.partition == "iid" and task.sample_counts.sum() == 60
    assert task.holdings(range(7))[0].sample_counts == task.sample_counts.tolist()


def test_only_a_node_knows_the_size_of_its_own_data(tmp_path):
    np.savez(tmp_path / "node.npz", **arrays(x_test=None, y_test=None))
    np.savez(tmp_path / "server.npz", **arrays(x_train=None, y_train=None))
    server, node = (
        Learner(using_all(2, source="npz", file=str(tmp_path / name), partition="local"), on_device)
        for name, on_device in (("server.npz", False), ("node.npz", True))
    )
    assert node.holdings([1])[0].sample_counts == [60] == [len(node.batch(1)[1])]
    objective = ConvexLoss(server)
    assert server.test(server.initial_model)["accuracy"] == 1 / 3
    with pytest.raises(InputError, match="not on this computer"):
        objective.sample_counts.sum()


def test_a_users_draws_are_alike_everywhere_and_keep_the_splits_apart(tmp_path):
    code = (
        "import random\n"
        "import numpy as np\n"
        "X, Y = np.random.rand(40, 3) + random.random(), np.arange(40) % 10\n"
        "def divided(split): return np.random.permutation(X)[split == 'test' :: 2], Y[:20]\n"
        "def drawn(split): return np.random.rand(40, 3), Y\n"
    )
    for file in ("here.py", "there.py"):
        (tmp_path / file).write_text(code)
    for name in ("divided", "drawn"):
        here, there = (Dataset(Data(source=f"{tmp_path}/{f}.py:{name}")) for f in ("here", "there"))
        assert here.provenance["sha256"] == there.provenance["sha256"]
        assert not np.isin(here.test.images, there.train.images).any()
