import gzip
import http.server
import shutil
import threading
from functools import partial

import numpy as np
import pytest

from testbed.core.config.learning import Data
from testbed.core.errors import BenchError, InputError
from testbed.learning import mnist
from testbed.learning.datasets import Dataset
from testbed.learning.task import Task
from tests.support import experiment


def test_the_gradient_is_that_of_softmax_regression():
    task = Task(experiment("data.partition=iid"))
    model = np.random.default_rng(0).normal(0, 0.01, 7850).astype(np.float32)
    images = task.dataset.train.images[task.shares[2]].reshape(10, -1) / 255
    wanted = np.eye(10)[task.dataset.train.labels[task.shares[2]]]
    odds = np.exp(images @ model[:7840].reshape(10, 784).T + model[7840:])
    chances = odds / odds.sum(axis=1, keepdims=True)
    misses = (chances - wanted) / 10
    gradient, loss = task.vector(2, 1, model)
    expected = np.r_[(misses.T @ images).ravel(), misses.sum(axis=0)] + 0.01 * model
    np.testing.assert_allclose(gradient, expected, atol=1e-6)
    entropy = -np.sum(wanted * np.log(chances)) / 10
    assert loss == pytest.approx(entropy + 0.005 * model @ model, rel=1e-5)


def test_clipping_keeps_the_direction():
    zero = np.zeros(7850, np.float32)
    whole, _ = Task(experiment()).vector(0, 1, zero)
    clipped, _ = Task(experiment("learning.gradient_bound=0.5")).vector(0, 1, zero)
    np.testing.assert_allclose(clipped, whole * 0.5 / np.linalg.norm(whole), atol=1e-7)


@pytest.mark.parametrize("kind", ["one-label", "iid"])
def test_partitions_are_disjoint(kind):
    task = Task(experiment("devices=25", f"data.partition={kind}"))
    assert len(set(np.concatenate(task.shares))) == 250
    labels = [set(task.dataset.train.labels[share]) for share in task.shares]
    assert (labels == [{device % 10} for device in range(25)]) == (kind == "one-label")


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
