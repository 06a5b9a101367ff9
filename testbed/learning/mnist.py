"""MNIST (LeCun, Cortes and Burges; CC BY-SA 3.0) from the package, a folder or a download.

A folder may hold any data set under file names like MNIST's, such as Fashion-MNIST or EMNIST.
"""

from contextlib import nullcontext, suppress
from pathlib import Path

from testbed.core.config.learning import Data
from testbed.core.config.urls import without_logins
from testbed.core.errors import BenchError, InputError
from testbed.core.task import Targets
from testbed.learning import idx
from testbed.learning.splits import Split, SplitName, checked_split

SAMPLE_FOLDER = Path(__file__).with_name("mnist_sample")

# SHA-256 of the unpacked files, so that a mirror may compress them in its own way.
CHECKSUMS = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}


def folder_of(data: Data) -> Path:
    if data.folder is not None:
        return Path(data.folder).expanduser()
    if data.source == "download":
        import pooch

        return pooch.os_cache("ota-testbed")
    return SAMPLE_FOLDER


def read(data: Data, split: SplitName, targets: Targets = "classes") -> Split:
    folder, prefix = folder_of(data), "train" if split == "train" else "t10k"
    arrays, digests = [], {}
    for name, rank in ((f"{prefix}-images-idx3-ubyte", 3), (f"{prefix}-labels-idx1-ubyte", 1)):
        if data.source == "download":
            _download(data.mirror, folder, f"{name}.gz")
        path = idx.find(folder, name)
        with suppress(InputError) if data.source == "download" else nullcontext():
            values, digests[name] = idx.read(path, rank)
        if data.source == "download" and digests.get(name) != CHECKSUMS[name]:
            raise InputError(
                f"{path}: its checksum is not MNIST's; delete it to download it again, "
                "or set data.mirror to another source"
            )
        arrays.append(values)
    return checked_split(str(path), arrays[0], arrays[1], targets, data.classes, digests)


def _download(mirror: str, folder: Path, name: str) -> None:
    """Fetch a file unless it is there."""
    import pooch

    url = f"{mirror.rstrip('/')}/{name}"
    shown = without_logins(url)  # Pooch logs the URL that it is given.
    try:
        get = pooch.downloaders.choose_downloader(url)
        store = pooch.create(folder, "", registry={name: None}, urls={name: shown})
        store.fetch(name, downloader=lambda _shown, *rest: get(url, *rest))
    except (OSError, ValueError) as error:
        raise BenchError(
            f"cannot download {shown} ({type(error).__name__}); check the network "
            "and data.mirror, or use data.source = 'folder'"
        ) from error
