"""Memory just below and just above the limits on models and data, over all of a run's processes.

Each figure is what one round takes beyond one of ``biased-ota`` on the same bench, as a multiple of
the bytes that the limit counts.
"""

import gzip
import struct
import subprocess
import time
from contextlib import suppress
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pytest

from tests.support import COMMAND, sets

GIB = 2**30
CAP = 11e9
LOADER = """
import torch

class Samples(torch.utils.data.Dataset):
    def __init__(self, count): self.count = count
    def __len__(self): return self.count
    def __getitem__(self, k): return torch.full((1024,), k % 10 / 10), k % 10

def read(split): return Samples({count} if split == "train" else 100)
"""


def measured(bench, *settings):
    """The peak of resident bytes, the seconds, and the error message."""
    with TemporaryDirectory() as out:
        flags = ["--bench", bench, "--rounds", "1", "--out", out, *sets(*settings)]
        started, peak = time.monotonic(), 0
        run = psutil.Popen(
            [*COMMAND, "run", "biased-ota", *flags],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        while run.poll() is None:
            with suppress(psutil.Error):
                family = [run, *run.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
                for process in family * (peak > CAP):
                    process.kill()
            time.sleep(0.02)
        error = run.communicate()[1].decode()
    return peak, time.monotonic() - started, error if run.returncode else None


@cache
def baseline(bench):
    return measured(bench)[0]


def multiple(bench, size, *settings):
    peak, seconds, error = measured(bench, *settings)
    ratio = (peak - baseline(bench)) / size
    print(f"\n{bench}: {peak / 1e9:.2f} GB, {ratio:.2f} times the size, {seconds:.0f} s. {error}")
    return ratio, error


def npz(folder, count, width=1024):
    x, y = np.broadcast_to(np.int8(1), (count, width)), np.resize(np.arange(10, dtype="u1"), count)
    np.savez_compressed(folder / "d.npz", x_train=x, y_train=y, x_test=x[:99], y_test=y[:99])
    return "data.source=npz", f"data.file={folder}/d.npz"


def idx(folder, count):
    for split, size in (("train", count), ("t10k", 100)):
        with gzip.open(folder / f"{split}-images-idx3-ubyte.gz", "wb", 1) as file:
            file.write(struct.pack(">4I", 2051, size, 32, 32))
            file.writelines(b"\1" * 1024 for _ in range(size))
        labels = np.resize(np.arange(10, dtype="u1"), size).tobytes()
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, size) + labels)
    return "data.source=folder", f"data.folder={folder}"


def loader(folder, count):
    (folder / "mine.py").write_text(LOADER.format(count=count))
    return (f"data.source={folder}/mine.py:read",)


def narrow(folder, count):
    return npz(folder, count, width=53)


def require_refused(size, message, *settings):
    ratio, error = multiple("sim", size, *settings)
    assert message in error and ratio < 0.1


@pytest.mark.parametrize(
    ("write", "count", "most"),
    [(npz, 2**20, 3), (idx, 2**20, 3), (loader, 2**18, 3), (narrow, 20_000_000, 4.5)],
)
def test_a_split_at_its_limit(write, count, most, tmp_path):
    settings = write(tmp_path, count)
    for bench in ("ideal", "sim"):
        ratio, error = multiple(bench, GIB, *settings, "data.partition=iid")
        assert error is None and ratio < most
    require_refused(GIB, "holds more than", *write(tmp_path, count + 1))


def test_the_most_classes(tmp_path):
    x, y = np.ones((100_000, 100), np.int8), np.arange(100_000) % 10_000
    np.savez(tmp_path / "d.npz", x_train=x, y_train=y, x_test=x[:999], y_test=y[:999])
    data, logits = ("data.source=npz", f"data.file={tmp_path}/d.npz"), 4 * 10_000 * len(y)
    for bench in ("ideal", "sim"):
        ratio, error = multiple(bench, logits, *data, "data.classes=10000")
        assert error is None and ratio < 0.5
    require_refused(logits, "10000", *data, "data.classes=10001")


@pytest.mark.parametrize(("bench", "most"), [("ideal", 4), ("sim", 12)])
def test_ten_devices_with_20_million_parameters(bench, most):
    ratio, error = multiple(bench, 8e8, "learning.model=mlp", "learning.widths=[16384, 435]")
    assert error is None and ratio < most


def test_more_parameters_or_more_devices():
    require_refused(8e8, "20,000,000", "learning.model=mlp", "learning.widths=[16384, 436]")
    ratio, error = multiple(
        "sim", 8e8, "learning.model=mlp", "learning.widths=[16384, 435]", "devices=11"
    )
    assert "200,000,000" in error and ratio < 0.5
