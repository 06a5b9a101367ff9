"""Data as people hold them give the same split, or a message whose remedy works."""

import gzip
import io
import pickle
import struct
import zipfile

import numpy as np
import pytest
import torch

from testbed.core.config.learning import Data
from testbed.core.errors import InputError
from testbed.learning.datasets import Dataset

X = np.arange(12 * 5 * 5 * 3).reshape(12, 5, 5, 3).astype(np.uint8)
Y = np.arange(12) % 3
LOADER = """
import numpy as np
import torch
from PIL import Image
from torch.utils.data import *

X = np.arange(12 * 5 * 5 * 3).reshape(12, 5, 5, 3).astype(np.uint8)
Y = np.arange(12) % 3
x, y = torch.tensor(X), torch.tensor(Y)
pairs = TensorDataset(x, y)
dicts = [{"image": a, "label": int(b), "path": "p"} for a, b in zip(X, Y)]

class Stream(IterableDataset):
    def __len__(self): return 12
    def __iter__(self): return zip(x, y)

class Huge(Dataset):
    def __len__(self): return 2**20 + 1
    def __getitem__(self, index): return [torch.zeros(256)][index], 0

def paletted(a):
    picture = Image.frombytes("P", (5, 5), bytes(range(25)))
    picture.putpalette(a.tobytes())
    return picture
"""


def loaded(tmp_path, expression):
    (tmp_path / "mine.py").write_text(f"{LOADER}\ndef read(split): return ({expression})\n")
    return Dataset(Data(source=f"{tmp_path}/mine.py:read", classes=3)).train


def saved(tmp_path, **arrays):
    np.savez_compressed(tmp_path / "d.npz", **arrays)
    return Dataset(Data(source="npz", file=f"{tmp_path}/d.npz", classes=3))


def assert_same(split, x=X):
    np.testing.assert_array_equal(split.images, x)
    np.testing.assert_array_equal(split.labels, Y, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        "[x, y]",
        "X.tolist(), Y.tolist()",
        "list(x), list(y)",
        "{'inputs': x, 'targets': y}",
        "x.float().requires_grad_(), y.float()",
        "x.bfloat16(), y.bfloat16()",
        "x.half(), y.half()[:, None]",
        "x.float().to_sparse(), torch.nn.functional.one_hot(y)",
        "[Image.fromarray(a) for a in X], Y",
        "Subset(TensorDataset(x.flip(0), y.flip(0)), range(11, -1, -1))",
        "ConcatDataset([Subset(pairs, range(5)), TensorDataset(x[5:].float(), y[5:])])",
        "TensorDataset(x.bfloat16().requires_grad_(), torch.eye(3)[y])",
        "tuple(zip(X, Y))",
        "zip(x, y)",
        "Stream()",
        "dicts",
        "[(Image.fromarray(a), b) for a, b in zip(X, Y)]",
        "[(paletted(a), b) for a, b in zip(X, Y)]",
        "DataLoader(pairs, batch_size=5)",
        "DataLoader(pairs, batch_size=None)",
        "DataLoader(pairs + pairs, sampler=range(12))",
        "DataLoader(Stream(), batch_size=3)",
        "DataLoader(dicts, batch_size=12)",
    ],
)
def test_a_loader_may_return(expression, tmp_path):
    assert_same(loaded(tmp_path, expression))


def test_bools_are_inputs_and_labels(tmp_path):
    split = loaded(tmp_path, "TensorDataset(x > 99, y > 0)")
    np.testing.assert_array_equal(split.images, X > 99, strict=True)
    assert split.labels.tolist() == [0, 1, 1] * 4


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x", "gives one Tensor in place of an input and its label"),
        ("x, y, x, y", "gives a tuple of 4"),
        ("TensorDataset(x, y, y, y)", "gives a tuple of 4"),
        ("[{'iq': a, 'mod': 1} for a in X]", "gives a dict of iq, mod"),
        ("pairs, pairs", "several data sets; return only this split's"),
        ("[(a[: 5 - b], b) for a, b in pairs]", r"sample 1 is \[4, 5, 3\].* resize or pad"),
        ("[(a, 'cat') for a in X]", r"no numbers, but like \['cat'\]; number them"),
        ("X, Y.astype(object)", r"no array of numbers; make it one, as .astype\(float\)"),
        ("[]", "holds no samples"),
        ("Huge()", "more than 1,073,741,824 bytes"),
        ("torch.zeros(1, 1).bfloat16().expand(2**18 + 1, 1024), y", "more than 1,073,741,824"),
        ("np.broadcast_to(True, (20_000_001, 1)), y", "more than 20,000,000 samples"),
    ],
)
def test_what_a_loader_may_not_return_is_named(expression, message, tmp_path):
    with pytest.raises(InputError, match=f"data.source, the 'train' split: .*{message}"):
        loaded(tmp_path, expression)


@pytest.mark.parametrize(
    ("x", "y"),
    [("X_train", "Y_train"), ("train_images", "train_labels"), ("trainX", "trainY")],
)
@pytest.mark.parametrize("labels", [Y[:, None], Y[None], Y * 1.0, np.eye(3, dtype=bool)[Y]])
def test_an_npz_file_may_have(x, y, labels, tmp_path):
    assert_same(saved(tmp_path, **{x: np.asfortranarray(X), y: labels, "val_labels": Y}).train)


@pytest.mark.parametrize("names", [["a", "b", "c"], [-1, 0, 1], [1, 2, 3]])
def test_labels_of_other_names_are_told_a_remedy_that_works(names, tmp_path):
    y = np.array(names)[Y]
    with pytest.raises(InputError, match=r"numpy.searchsorted\(numpy.unique\(y_train\), y\)"):
        assert_same(saved(tmp_path, x_train=X, y_train=y).train)
    assert_same(saved(tmp_path, x_train=X, y_train=np.searchsorted(np.unique(y), y)).train)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda file: torch.save({"x_train": Trap()}, file), "a pickle from torch.save; load"),
        (lambda file: pickle.dump(Trap(), file), "not a whole NPZ file .* load"),
        (lambda file: np.save(file, X), "not a whole NPZ file .* load"),
        (lambda file: np.savez(file, x_train=[Trap()], y_train=Y), "x_train holds pickled"),
        (lambda file: np.savez(file, X, Y), "no array 'x_train', only arr_0, arr_1"),
    ],
)
def test_another_file_is_named_and_never_unpickled(save, message, tmp_path):
    with (tmp_path / "data").open("wb") as file:
        save(file)
    with pytest.raises(InputError, match=message):
        assert_same(Dataset(Data(source="npz", file=f"{tmp_path}/data")).train)


def write_idx(folder, pattern="{}-{}", test="t10k", pack=bytes, x=X[..., 0]):
    for split in ("train", test):
        for part, header, values in (
            ("images-idx3-ubyte", struct.pack(">4I", 2051, *x.shape), x),
            ("labels-idx1-ubyte", struct.pack(">2I", 2049, len(Y)), Y),
        ):
            path = folder / pattern.format(split, part)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pack(header + values.astype(np.uint8).tobytes()))
    return Dataset(Data(source="folder", folder=str(folder)))


@pytest.mark.parametrize(
    "layout",
    [
        ("emnist-digits-{}-{}.gz", "test", gzip.compress),
        ("MNIST/raw/{}-{}",),
        ("raw/{}-{}",),
        ("{0}-{1}/{0}-{1}",),
        ("{}-{}.gz",),
        ("{}-{}", "t10k", gzip.compress),
    ],
)
def test_a_folder_may_have(layout, tmp_path):
    write_idx(tmp_path / "a", "._{}-{}", pack=lambda _: b"of macOS")
    found, plain = write_idx(tmp_path / "a", *layout), write_idx(tmp_path / "b")
    assert_same(found.test, X[..., 0])
    assert found.provenance["sha256"] == plain.provenance["sha256"]


@pytest.mark.parametrize(
    ("one", "other"), [("MNIST/raw/", "FashionMNIST/raw/"), ("emnist-mnist-", "emnist-digits-")]
)
def test_several_data_sets_are_named_and_the_remedy_works(one, other, tmp_path):
    write_idx(tmp_path / "all", one + "{}-{}")
    both = write_idx(tmp_path / "all", other + "{}-{}", x=X[..., 1])
    with pytest.raises(InputError, match=f"several data sets, with {other}t10k.*, {one}t10k"):
        assert both.has_train
    for path in (tmp_path / "all").glob(f"{one}*"):
        (tmp_path / path.name).symlink_to(path)
    assert_same(Dataset(Data(source="folder", folder=str(tmp_path))).train, X[..., 0])


def test_a_folder_of_other_files_names_them(tmp_path):
    (tmp_path / "cifar-10-batches-py").mkdir()
    with pytest.raises(InputError, match=r"only cifar-10-batches-py; .* their torch Dataset"):
        assert_same(Dataset(Data(source="folder", folder=str(tmp_path))).test)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2**20 + 1, 32, 32), "more than 1,073,741,824 bytes"),
        ((20_000_001, 1, 1), "more than 20,000,000 samples"),
        ((2**20, 32, 32), "damaged|not a whole"),
        ((20_000_000, 1, 1), "damaged|not a whole"),
    ],
)
def test_a_file_past_a_limit_is_refused_by_its_header_alone(shape, message, tmp_path):
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    packed = saved(tmp_path, y_train=Y)
    with zipfile.ZipFile(tmp_path / "d.npz", "a") as archive:
        archive.writestr("x_train.npy", header.getvalue())
    folder = write_idx(tmp_path, pack=lambda _: gzip.compress(struct.pack(">4I", 2051, *shape)))
    for dataset in (packed, folder):
        with pytest.raises(InputError, match=message):
            assert_same(dataset.train)
