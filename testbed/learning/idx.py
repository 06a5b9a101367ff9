"""The IDX format of MNIST: two zero bytes, a type, a rank, big-endian sizes, then the values."""

import gzip
import hashlib
import math
import re
import zlib
from pathlib import Path

import numpy as np

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning.splits import AbsentError, require_within_limits

_UNSIGNED_BYTES = b"\0\0\x08"
_GZIP = b"\x1f\x8b"
_NAME = re.compile(r"(.*?)-?(train|t10k|test)-(images-idx3|labels-idx1)-ubyte(?:-gz)?")
_PLACES = (("*",), ("*/*", "*/raw/*"))
"""The folder itself, and failing that the places below it, where torchvision keeps its files."""
_READ_AT_ONCE = 2**24

Files = dict[str, Path]
"""One data set's, by the names that MNIST's have."""


def find(folder: Path, name: str) -> Path:
    """The file for a name such as ``t10k-images-idx3-ubyte``, as any of its usual spellings."""
    if not folder.is_dir():
        raise InputError(f"data.folder: {folder} is not a folder; point it at the IDX files")
    found = next(filter(None, (_data_sets(folder, patterns) for patterns in _PLACES)), {})
    if len(found) > 1 and (folder, "") not in found:
        examples = [str(min(files.values()).relative_to(folder)) for files in found.values()]
        raise InputError(
            f"data.folder: {folder} holds several data sets, with {', '.join(examples):.500}; "
            "point it at a folder that holds, or links to, the files of just one"
        )
    files = found.get((folder, "")) or next(iter(found.values()), {})
    if name not in files:
        there = sorted(str(path.relative_to(folder)) for path in files.values() or folder.glob("*"))
        raise AbsentError(
            f"data.folder: {folder} has no {name}, only {', '.join(there) or 'nothing':.300}; "
            "put that file there, gzipped or not. For data in another format, set data.source to "
            "a 'path/file.py:name' that returns their torch Dataset"
        )
    return files[name]


def read(path: Path, rank: int) -> tuple[Array, str]:
    """Its values, and the SHA-256 of the unpacked file. Their size is checked before they are."""
    try:
        with path.open("rb") as stored:
            file = gzip.open(stored) if stored.peek().startswith(_GZIP) else stored  # noqa: SIM115
            header = file.read(4 + 4 * rank)
            if header[:4] != _UNSIGNED_BYTES + bytes([rank]) or len(header) < 4 + 4 * rank:
                raise damaged(
                    path, f"it does not start like an IDX file of bytes in {rank} dimensions"
                )
            shape = np.frombuffer(header, ">u4", offset=4).tolist()
            require_within_limits(path, shape[0], size := math.prod(shape))
            content = bytearray()
            while len(content) <= size and (piece := file.read(_READ_AT_ONCE)):
                content += piece
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged(path, str(error)) from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; make it readable") from error
    if len(content) != size or not size:
        held = "more" if len(content) > size else f"{len(content):,}"
        raise damaged(path, f"its header promises {size:,} values, and it has {held}")
    sha256 = hashlib.sha256(header)
    sha256.update(content)
    return np.frombuffer(content, np.uint8).reshape(shape), sha256.hexdigest()


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path}: damaged ({reason}); replace it with a fresh copy")


def _data_sets(folder: Path, patterns: tuple[str, ...]) -> dict[tuple[Path, str], Files]:
    """By their folder and the prefix of their names."""
    found: dict[tuple[Path, str], Files] = {}
    for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
        match = _NAME.fullmatch(re.sub(r"[._]", "-", path.name.lower()))
        # macOS leaves a hidden '._' twin of each file in its archives.
        if match and path.is_file() and not path.name.startswith("."):
            prefix, split, part = match.groups()
            # Some tools unpack each file into a folder of the file's own name.
            home = path.parent.parent if path.parent.name.endswith("-ubyte") else path.parent
            name = f"{'train' if split == 'train' else 't10k'}-{part}-ubyte"
            found.setdefault((home, prefix), {}).setdefault(name, path)
    return found
