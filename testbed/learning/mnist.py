"""MNIST (LeCun, Cortes and Burges; CC BY-SA 3.0) from the package, a folder or a download."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed.core.config.learning import Data
from testbed.core.errors import BenchError, InputError
from testbed.core.units import Array
from testbed.learning import idx

CLASSES = 10
SAMPLE_FOLDER = Path(__file__).with_name("mnist_sample")

# SHA-256 of the unpacked files, so that a mirror may compress them in its own way.
CHECKSUMS = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}


@dataclass(frozen=True)
class Split:
    images: Array
    """uint8 ``[count, rows, columns]``."""
    labels: Array


@dataclass(frozen=True)
class Dataset:
    train: Split
    test: Split
    provenance: dict[str, Any]


def load(data: Data, checksums: Mapping[str, str] = CHECKSUMS) -> Dataset:
    folder = Path(data.folder).expanduser() if data.folder else SAMPLE_FOLDER
    if data.source == "download":
        folder = _download(data, checksums)
    arrays, paths, digests = [], [], {}
    for name in checksums:
        path = idx.find(folder, name)
        content = idx.read_bytes(path)
        digests[name] = hashlib.sha256(content).hexdigest()
        if data.source == "download" and digests[name] != checksums[name]:
            raise InputError(
                f"{path}: its checksum is not MNIST's; delete it to download it again, "
                "or set data.mirror to another source"
            )
        arrays.append(idx.parse(path, content, rank=3 if "images" in name else 1))
        paths.append(path)
    train, test = _split(arrays[:2], paths[:2]), _split(arrays[2:], paths[2:])
    if test.images.shape[1:] != train.images.shape[1:]:
        raise idx.damaged(paths[2], "its images are not the size of the training images")
    provenance = {
        "source": data.source,
        "folder": None if data.source == "sample" else str(folder),
        "is_full_mnist": digests == CHECKSUMS,
        "train_images": len(train.labels),
        "test_images": len(test.labels),
        "sha256": digests,
    }
    return Dataset(train, test, provenance)


def _split(arrays: list[Array], paths: list[Path]) -> Split:
    images, labels = arrays
    if len(images) != len(labels):
        raise idx.damaged(paths[1], f"{len(labels):,} labels for {len(images):,} images")
    if labels.max() >= CLASSES:
        raise idx.damaged(paths[1], f"it has the label {labels.max()}, and digits end at 9")
    return Split(images, labels)


def _download(data: Data, checksums: Mapping[str, str]) -> Path:
    """Fetch the files that are not there yet."""
    import pooch

    folder = Path(data.folder).expanduser() if data.folder else pooch.os_cache("ota-testbed")
    for name in checksums:
        url = f"{data.mirror.rstrip('/')}/{name}.gz"
        try:
            pooch.create(folder, "", registry={f"{name}.gz": None}, urls={f"{name}.gz": url}).fetch(
                f"{name}.gz"
            )
        except (OSError, ValueError) as error:
            raise BenchError(
                f"cannot download {url} ({type(error).__name__}); check the network and "
                "data.mirror, or use data.source = 'folder'"
            ) from error
    return folder
