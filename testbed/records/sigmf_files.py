"""Finding a SigMF recording's files: in a folder, a collection, or a tar or zip archive."""

import json
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from testbed.core.errors import InputError, abridged
from testbed.records import containers
from testbed.records.containers import Container

META, DATA, COLLECTION = ".sigmf-meta", ".sigmf-data", ".sigmf-collection"
MAX_METADATA_BYTES = 64_000_000
_ZIPS = (containers.ZIP, containers.NPZ)
_COMPRESSED = (containers.GZIP, containers.XZ, containers.BZIP2)
ARCHIVES = (*_ZIPS, containers.TAR, containers.IQ_TAR, *_COMPRESSED)
_ARCHIVE_NAME = re.compile(r".*\.((sigmf|tar)(\.(gz|xz|bz2))?|tgz|zip)", re.IGNORECASE)
_BROKEN_ARCHIVE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


@dataclass(frozen=True)
class Files:
    """Files that are read where they lie; nothing is ever unpacked to disk."""

    prefix: str
    """Put before a name, it tells the user which file is meant."""
    sizes: dict[str, int]
    open: Callable[[str], Any]

    def named(self, name: str) -> str | None:
        """A file of this name, in whatever letter case it was saved."""
        if name in self.sizes:
            return name
        return next((other for other in self.sizes if other.lower() == name.lower()), None)

    def read_json(self, name: str) -> Any:
        if self.sizes[name] > MAX_METADATA_BYTES:
            raise InputError(
                f"{self.prefix}{name}: metadata may take {MAX_METADATA_BYTES:,} bytes; leave out "
                "annotations, or name the file of samples and give --datatype"
            )
        with self.open(name) as file:
            content = file.read()
        try:
            return json.loads(content)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{self.prefix}{name}: not valid JSON ({error}); mend it, or copy it again"
            ) from error


@contextmanager
def open_files(path: Path, kind: Container | None) -> Iterator[tuple[Files, list[str]]]:
    """The files at ``path``, and the names of the metadata files that it stands for.

    An archive, which is what ``kind`` or else the name says it is, may have none.
    """
    try:
        with ExitStack() as stack:
            if kind in ARCHIVES or (path.is_file() and _ARCHIVE_NAME.fullmatch(path.name)):
                files = _archive(path, kind, stack)
                yield files, _recordings(files)
            else:
                yield _beside(path)
    except _BROKEN_ARCHIVE as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"{path}: a damaged archive ({reason}); copy it again") from error
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from error


def folder_files(folder: Path) -> Files:
    sizes = {path.name: path.stat().st_size for path in folder.iterdir() if path.is_file()}
    prefix = "" if folder == Path() else f"{folder}/"
    return Files(prefix, sizes, lambda name: (folder / name).open("rb"))


def _recordings(files: Files) -> list[str]:
    """Without the hidden twins that macOS puts in archives."""
    names = [name for name in files.sizes if not PurePosixPath(name).name.startswith("._")]
    return sorted(name for name in names if name.lower().endswith(META))


def _archive(path: Path, kind: Container | None, stack: ExitStack) -> Files:
    if kind not in _ZIPS and (kind or path.suffix.lower() != ".zip"):
        if kind in _COMPRESSED and not (
            _ARCHIVE_NAME.fullmatch(path.name) or tarfile.is_tarfile(path)
        ):
            return Files("", {}, open)
        tar = stack.enter_context(tarfile.open(path))  # noqa: SIM115
        sizes = {one.name: one.size for one in tar if one.isfile()}
        # tarfile takes a cut within a header for the end, and so would lose recordings in silence.
        if tar.fileobj and tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:
            raise tarfile.ReadError("it is cut short")
        return Files(f"{path}: ", sizes, tar.extractfile)
    zipped = stack.enter_context(zipfile.ZipFile(path))

    def member(name: str) -> IO[bytes]:
        try:
            return zipped.open(name)
        except RuntimeError as error:
            raise InputError(f"{path}: {error}; unpack it first") from error

    return Files(f"{path}: ", {one.filename: one.file_size for one in zipped.infolist()}, member)


def _beside(path: Path) -> tuple[Files, list[str]]:
    if path.is_dir():
        inside = _recordings(folder_files(path))
        example = f", such as {path / inside[0]}" if inside else ""
        raise InputError(f"{path} is a folder; name one recording{example}")
    files = folder_files(path.parent)
    if path.suffix.lower() == COLLECTION and path.name in files.sizes:
        return files, _streams(files, path.name)
    # The name may be either file's, that of a non-conforming dataset, or have no extension.
    stems = [path.name, path.stem] if path.exists() else [path.name.removesuffix(DATA)]
    for name in [path.name] if path.suffix.lower() == META else [stem + META for stem in stems]:
        if found := files.named(name):
            return files, [found]
    if data := files.named(path.name) or files.named(path.name.removesuffix(META) + DATA):
        raise InputError(
            f"{files.prefix}{data} has no {Path(data).stem}{META} beside it; put that there, or "
            "name the file of samples and give --datatype, such as ci16_le"
        )
    raise InputError(f"{path}: no such file; name a {META} file or a .sigmf archive")


def _streams(files: Files, name: str) -> list[str]:
    try:
        streams = files.read_json(name)["collection"]["core:streams"]
        stems = [stream["name"] if isinstance(stream, dict) else stream[0] for stream in streams]
        names = [found for stem in stems if (found := files.named(stem + META))]
    except (LookupError, TypeError):
        names = []
    if not names:
        raise InputError(
            f"{files.prefix}{name}: core:streams names no recording in this folder; "
            f"name a {META} file instead"
        )
    return names


def listed(names: Iterable[str]) -> str:
    return abridged([repr(name) for name in names], 8)
