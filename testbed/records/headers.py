"""Where the samples lie in a WAV or SDRangel file, which is then read like a SigMF dataset.

``wave`` reads no floats or RF64. SciPy maps neither 24 bits nor more than the computer's memory.
Both believe the size in the header, which is wrong whenever a recorder was stopped abruptly.
"""

import re
import struct
from dataclasses import dataclass
from itertools import count
from typing import IO

import numpy as np

from testbed.records.sigmf_metadata import Datatype

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_MOST_CHUNKS = 1000


@dataclass(frozen=True)
class Header:
    datatype: Datatype
    """Complex where the values of an instant pair up."""
    values: int
    """In each instant."""
    sample_rate_hz: float
    start: int
    stop: int
    frequency_hz: float | None = None
    warning: str | None = None
    damage: str | None = None


def sdriq_header(file: IO[bytes], size: int) -> Header:
    rate, frequency, _, bits = struct.unpack("<IQQI", file.read(24))
    datatype = Datatype(np.dtype("<i2" if bits == 16 else "<i4"), True, bits=bits)
    return Header(datatype, 2, rate, 32, size, frequency)


def wav_header(file: IO[bytes], size: int) -> Header:
    """Raises ``ValueError``, ``LookupError`` or ``struct.error``."""
    order = ">" if file.read(12).startswith(b"RIFX") else "<"
    chunks = {}
    for index in count():
        name, length = struct.unpack(f"{order}4sI", file.read(8))
        start = file.tell()
        if name == b"data" or index == _MOST_CHUNKS:
            break
        chunks[name] = file.read(min(length, 64))
        file.seek(start + length + length % 2)
    if name != b"data" or b"fmt " not in chunks:
        raise ValueError("it has no fmt chunk with a data chunk after it")

    coding, values, rate, _, frame = struct.unpack_from(f"{order}HHIIH", chunks[b"fmt "])
    if coding == _EXTENSIBLE:
        (coding,) = struct.unpack_from(f"{order}H", chunks[b"fmt "], 24)
    width, spare = divmod(frame, values or frame + 1)
    if spare or width not in {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}.get(coding, ()):
        raise ValueError(f"its format {coding}, of {width} bytes, is neither PCM nor floats")
    kind = "f" if coding == _FLOAT else "u" if width == 1 else "i"
    component = np.dtype(f"{order}{kind}{4 if width == 3 else width}")
    datatype = Datatype(component, values % 2 == 0, packed=width == 3)

    # SpectraVue's chunk, which HDSDR, SDRuno and SDRangel write too: two times, then the centre.
    auxi = chunks.get(b"auxi", b"")
    dated = len(auxi) >= 36 and 1970 <= int.from_bytes(auxi[:2], "little") < 2200
    frequency = int.from_bytes(auxi[32:36], "little") if dated else 0

    if b"ds64" in chunks and length == 2**32 - 1:
        (length,) = struct.unpack_from("<Q", chunks[b"ds64"], 8)
    stop, warning, damage = start + length, None, None
    if stop > size and length < 2**31 - 2**13:  # Writers to a pipe leave about 2^31 or 2^32.
        stop, damage = size, f"its header promises {length:,} bytes of samples: it is cut short"
    elif stop > size or not _only_chunks_follow(file, stop + length % 2, size, order):
        stop = size - (size - start) % frame
        warning = (
            f"its header gives {length:,} bytes of samples; read all {stop - start:,} there are"
        )
    return Header(datatype, values, rate, start, stop, frequency or None, warning, damage)


def _only_chunks_follow(file: IO[bytes], at: int, size: int, order: str) -> bool:
    if size - at < 8:
        return True
    file.seek(at)
    name, length = struct.unpack(f"{order}4sI", file.read(8))
    is_tag = name.startswith((b"ID3", b"TAG"))
    return is_tag or bool(re.fullmatch(rb"[\w ]{4}", name) and at + 8 + length <= size)
