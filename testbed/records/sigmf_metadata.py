"""The fields of SigMF's core namespace that reading a recording takes."""

import re
import warnings
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from testbed.core.errors import InputError
from testbed.core.units import Array

MAX_CHANNELS = 256
_VALIDATED_SEGMENTS = 1000
_DATATYPE = re.compile(r"([rc])(?:([iu]8)(?:_[lb]e)?|(f32|f64|[iu]16|[iu]32)(?:_([lb])e)?)")

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Hertz = Annotated[float, Meta(ge=-1e12, le=1e12)]


class _Core(Struct, rename=lambda name: f"core:{name}"):
    pass


class Extension(Struct):
    name: str
    optional: bool = True


class Overall(_Core):
    datatype: str
    sample_rate: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    num_channels: Annotated[int, Meta(ge=1, le=MAX_CHANNELS)] = 1
    offset: Count = 0
    trailing_bytes: Count = 0
    dataset: str | None = None
    metadata_only: bool = False
    sha512: str | None = None
    description: str | None = None
    hw: str | None = None
    extensions: list[Extension] | dict[str, Any] = []
    """Drafts of the specification had a table of versions here."""


class Segment(_Core):
    sample_start: Count = 0
    header_bytes: Count = 0
    frequency: Hertz | None = None
    datetime: str | None = None


class Annotation(_Core):
    sample_start: Count = 0
    sample_count: Count | None = None
    freq_lower_edge: Hertz | None = None
    freq_upper_edge: Hertz | None = None
    label: str | None = None
    comment: str | None = None


class Metadata(Struct):
    overall: Overall = msgspec.field(name="global")
    captures: list[Segment] = []
    annotations: list[Annotation] = []


@dataclass(frozen=True)
class Datatype:
    component: np.dtype[Any]
    is_complex: bool
    bits: int | None = None
    """Of an integer that does not fill its component."""
    packed: bool = False
    """Whether its unused byte is left out of the file."""

    def __str__(self) -> str:
        order = {"<": "_le", ">": "_be", "|": ""}[self.component.str[0]]
        return f"{'c' if self.is_complex else 'r'}{self.component.kind}{8 * self.width}{order}"

    @property
    def width(self) -> int:
        """The bytes that I or Q takes in the file."""
        return self.component.itemsize - self.packed

    @property
    def full_scale(self) -> float:
        """In the file's own numbers."""
        return 1.0 if self.component.kind == "f" else 2.0 ** ((self.bits or 8 * self.width) - 1)

    def decode(self, content: bytes, channels: int) -> Array:
        """float64 ``[channels, samples, I and Q or just one]``, with unsigned types centred."""
        if self.packed:
            low_byte = (1, 0) if self.component.str[0] == "<" else (0, 1)
            octets = np.frombuffer(content, np.uint8).reshape(-1, self.width)
            stored = np.pad(octets, ((0, 0), low_byte)).view(self.component) >> 8
        else:
            stored = np.frombuffer(content, self.component)
        stored = stored.reshape(-1, channels, 1 + self.is_complex)
        with np.errstate(invalid="ignore"):
            values = stored.transpose(1, 0, 2).astype(float, order="C")
        return values - self.full_scale if self.component.kind == "u" else values


def parse_datatype(text: str, where: str) -> Datatype:
    """A type that leaves out its byte order is taken to be little-endian."""
    parts = _DATATYPE.fullmatch(text.strip().lower())
    if parts is None:
        raise InputError(
            f"{where} cannot be {text!r:.40}; write c or r, then i8 or u8, or else f32, f64, i16, "
            "i32, u16 or u32 with _le or _be, such as ci16_le"
        )
    number, order = parts[2] or parts[3], ">" if parts[4] == "b" else "<"
    return Datatype(np.dtype(f"{order}{number[0]}{int(number[1:]) // 8}"), parts[1] == "c")


def made_document(
    datatype: Datatype, segment: dict[str, Any] | None = None, **overall: Any
) -> dict[str, Any]:
    """Metadata for samples that came without SigMF's. Keys lack their ``core:``."""

    def core(fields: dict[str, Any]) -> dict[str, Any]:
        return {f"core:{key}": value for key, value in fields.items() if value}

    captures = [{"core:sample_start": 0} | core(segment)] if segment else []
    fields = core({"version": "1.2.0", "datatype": str(datatype)} | overall)
    return {"global": fields, "captures": captures, "annotations": []}


def parse_metadata(document: Any, where: str) -> Metadata:
    """Indices come back counted from the dataset's first sample, and segments in order."""
    try:
        metadata = msgspec.convert(document, Metadata, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(
            f"{where}: not SigMF that can be read: {error}; mend that field"
        ) from error
    metadata.captures.sort(key=lambda segment: segment.sample_start)
    # The specification has indices count from core:offset, yet many writers count from 0.
    offset = metadata.overall.offset
    for entries in (metadata.captures, metadata.annotations):
        if all(entry.sample_start >= offset for entry in entries):
            for entry in entries:
                entry.sample_start -= offset
    return metadata


def violation(document: dict[str, Any]) -> str | None:
    """What the ``sigmf`` package objects to. It is slow, so long lists are cut short."""
    from sigmf.validate import jsonschema, validate

    lists = {
        key: document[key][:_VALIDATED_SEGMENTS]
        for key in ("captures", "annotations")
        if key in document
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            validate(document | lists)
    except jsonschema.ValidationError as error:
        return f"{'.'.join(map(str, error.absolute_path))}: {error.message[:200]}".lstrip(": ")
    return None
