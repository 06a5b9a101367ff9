"""Opening a file as a recording, so that no container's own bytes ever pass for samples."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

from testbed.core.errors import InputError
from testbed.records.arrays import ArrayRecording, load_array
from testbed.records.containers import MAT, MAT4, NPY, NPZ, SDRIQ, WAV, Container, container_of
from testbed.records.headers import Header, sdriq_header, wav_header
from testbed.records.samples import Dataset, Recording
from testbed.records.sigmf_files import (
    ARCHIVES,
    COLLECTION,
    DATA,
    META,
    Files,
    folder_files,
    listed,
    open_files,
)
from testbed.records.sigmf_metadata import (
    MAX_CHANNELS,
    Datatype,
    made_document,
    parse_datatype,
    parse_metadata,
)

_HEADERS = {WAV: wav_header, SDRIQ: sdriq_header}
_ARRAYS = (NPY, NPZ, MAT, MAT4)


@contextmanager
def open_recording(
    path: Path,
    chosen: str | None = None,
    datatype: str | None = None,
    sample_rate_hz: float | None = None,
    header_bytes: int | None = None,
) -> Iterator[Recording]:
    """The arguments are the options of ``testbed inspect``."""
    given = None if datatype is None else parse_datatype(datatype, "--datatype")
    kind = _kind(path) if header_bytes is None else None
    if kind and _framed_by(path):
        kind = None
    if kind in ARCHIVES or not (kind or given):
        with open_files(path, kind) as (files, names):
            if names and (given or sample_rate_hz):
                raise InputError(
                    f"{path}: SigMF's metadata gives the type and the rate; leave out --datatype "
                    "and --sample-rate-hz, or name a file of bare samples and give --datatype"
                )
            if names:
                yield _sigmf(path, files, names, chosen)
                return
        if kind is not NPZ:
            what, remedy = (f"{kind.name}, and ", kind.remedy) if kind else ("", "copy it again")
            raise InputError(f"{path}: {what}holds no {META} file; {remedy}")
    if chosen is not None and kind not in (NPZ, MAT, MAT4):
        raise InputError(f"{path} is one recording; leave out --recording")
    if kind in _HEADERS or kind in _ARRAYS:
        yield _self_described(path, kind, chosen, given, sample_rate_hz)
    else:
        yield bare_recording(path, datatype, sample_rate_hz, header_bytes)


def bare_recording(
    path: Path, datatype: str | None, sample_rate_hz: float | None, header_bytes: int | None = None
) -> Recording:
    """A file of samples with no metadata. With ``header_bytes``, whatever it begins with."""
    if not path.is_file() or path.suffix.lower() in (META, COLLECTION):
        raise InputError(f"{path}: not a file of samples; with --datatype, name one")
    if header_bytes is None and (meta := _framed_by(path)):
        raise InputError(
            f"{path}: {meta} says that not all of its bytes are samples; leave out --datatype, "
            "and set core:datatype there"
        )
    if header_bytes is None and (kind := _kind(path)):
        unless = ". If it is bare samples after all, give --header-bytes 0" if datatype else ""
        raise InputError(f"{path}: this is {kind.name}; {kind.remedy}{unless}")
    if header_bytes and header_bytes >= path.stat().st_size:
        raise InputError(f"--header-bytes: {path} has only {path.stat().st_size:,} bytes")
    segment = {"header_bytes": header_bytes} if header_bytes else None
    given = parse_datatype(datatype or "", "--datatype")
    document = made_document(given, segment, sample_rate=sample_rate_hz)
    recording = Dataset(folder_files(path.parent), path.name, document, data=path.name)
    recording.typed_by = "--datatype"
    return recording


def _kind(path: Path) -> Container | None:
    if not path.is_file() or path.suffix.lower() in (META, COLLECTION):
        return None
    try:
        with path.open("rb") as file:
            return container_of(file)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _framed_by(path: Path) -> str | None:
    """The metadata beside this file that gives it header or trailing bytes."""
    files = folder_files(path.parent)
    for name in filter(None, (files.named(stem + META) for stem in (path.name, path.stem))):
        with suppress(InputError):
            metadata = parse_metadata(files.read_json(name), name)
            overall, segments = metadata.overall, metadata.captures
            if files.named(overall.dataset or name[: -len(META)] + DATA) == path.name and (
                overall.trailing_bytes or any(segment.header_bytes for segment in segments)
            ):
                return name
    return None


def _sigmf(path: Path, files: Files, names: list[str], chosen: str | None) -> Recording:
    """Of the several in an archive or collection, the ``chosen`` one or else the first."""
    stems = {name[: -len(META)]: name for name in names}
    matching = [stem for stem in stems if chosen in (None, stem, PurePosixPath(stem).name)]
    if not matching:
        raise InputError(f"--recording: {path} has no {chosen!r}; choose from {listed(stems)}")
    name = stems.pop(matching[0])
    recording = Dataset(files, name, files.read_json(name))
    recording.others = list(stems)
    _check_dataset(files, recording)
    return recording


def _check_dataset(files: Files, recording: Dataset) -> None:
    """A dataset may be a container, if the metadata leaves out all but its samples."""
    if (data := recording.data) is None:
        return
    size = files.sizes[data]
    with files.open(data) as file:
        kind = container_of(file)
        header = _header(file, size, kind, files.prefix + data) if kind in _HEADERS else None
    if kind is None:
        return
    before, after, remedy = 1, 0, kind.remedy
    if header:
        before, after = header.start, size - header.stop
        remedy = f"set core:header_bytes to {before} and core:trailing_bytes to {after}"
    if recording.header_bytes < before or recording.metadata.overall.trailing_bytes < after:
        raise InputError(f"{recording.where}: {data!r} is {kind.name}, not bare samples; {remedy}")


def _self_described(
    path: Path, kind: Container, chosen: str | None, given: Datatype | None, rate: float | None
) -> Recording:
    """``given`` may choose between real and complex, but must otherwise agree with the file."""
    as_complex = given.is_complex if given else None
    recording: Recording
    if kind in _ARRAYS:
        array, what, others = load_array(path, kind, chosen)
        recording = ArrayRecording(array, path, what, rate, as_complex)
        recording.others = others
    else:
        recording = _after_header(path, kind, rate, as_complex)
    if given and str(given) != str(recording.datatype):
        raise InputError(
            f"{path}: this is {kind.name} of {recording.datatype}, not {given}; "
            "leave out --datatype"
        )
    return recording


def _after_header(
    path: Path, kind: Container, rate: float | None, as_complex: bool | None
) -> Recording:
    size = path.stat().st_size
    with path.open("rb") as file:
        header = _header(file, size, kind, str(path))
    datatype = header.datatype
    if as_complex is not None:
        datatype = replace(datatype, is_complex=as_complex)
    # One channel may hold I and Q in turn, and then two of its instants are a sample.
    channels, spare = divmod(header.values, 1 + datatype.is_complex)
    if channels > MAX_CHANNELS or (channels and spare):
        raise InputError(
            f"{path}: its {header.values} channels do not make up to {MAX_CHANNELS} of {datatype}; "
            "pick some with `sox FILE iq.wav remix 1 2`, and name that file"
        )
    document = made_document(
        datatype,
        {"header_bytes": header.start, "frequency": header.frequency_hz},
        sample_rate=rate or header.sample_rate_hz / (1 + spare),
        num_channels=channels,
        trailing_bytes=size - header.stop,
        description=kind.name + (", read as I and Q" if datatype.is_complex else ""),
    )
    recording = Dataset(folder_files(path.parent), path.name, document, path.name, datatype)
    recording.warnings += filter(None, [header.warning])
    recording.damage += filter(None, [header.damage])
    return recording


def _header(file: IO[bytes], size: int, kind: Container, where: str) -> Header:
    file.seek(0)
    try:
        return _HEADERS[kind](file, size)
    except struct.error as error:
        raise InputError(
            f"{where}: {kind.name} whose header is cut short; copy it again"
        ) from error
    except ValueError as error:
        raise InputError(
            f"{where}: {kind.name}, but {error}; convert it with "
            "`sox FILE -e signed -b 16 iq.wav`, and name that file"
        ) from error
