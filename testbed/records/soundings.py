"""A run's log of the channel on which each round was planned.

One line of JSON describes it. Each round is then three little-endian 32-bit counts (the round, the
devices, and the values for each) and that many complex64. The values are the response on each
subcarrier, or if they are fewer, its Chebyshev series over the band: one term for a flat channel.
"""

import json
import math
import os
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from testbed.core.errors import InputError
from testbed.core.units import Array, energy
from testbed.records.channel_file import MAX_VALUES, StoredChannels
from testbed.records.run_folder import write_through

FORMAT_VERSION = 1
_COUNTS = struct.Struct("<III")
_TERMS = (1, 8, 16, 32)
_LOST_SHARE = 1e-9


class SoundingLog:
    def __init__(self, run: Path) -> None:
        """``run`` is its folder, or a log that was set aside there."""
        self._run, self._path = run, run if run.is_file() else run / "soundings.bin"
        self._header = b""

    def go_on(self, after_round: int, frequencies_hz: Array, surveyed: tuple[Array, float]) -> None:
        """Drop what a round that was not finished has left. Nothing is written before a round.

        A log has one set of subcarriers. If the modem has changed, the old one is set aside.
        """
        end = 0
        if self._path.exists():
            end = max((at for index, _, at in self._rounds() if index <= after_round), default=0)
            os.truncate(self._path, end)
        if end and self._described()["frequencies_hz"] != frequencies_hz.tolist():
            self._path.rename(self._path.with_stem(f"soundings-to-round-{after_round}"))
            end = 0
        described = {
            "format_version": FORMAT_VERSION,
            "frequencies_hz": frequencies_hz.tolist(),
            "path_gains": surveyed[0].tolist(),
            "rician_k": None if math.isinf(surveyed[1]) else surveyed[1],
        }
        self._header = b"" if end else json.dumps(described).encode() + b"\n"

    def add(self, round_index: int, responses: Array) -> None:
        """complex ``[devices, subcarriers]``, or ``[devices, 1]``."""
        values = _series(responses).astype("<c8")
        record = _COUNTS.pack(round_index, *values.shape) + values.tobytes()
        write_through(self._path, "ab", self._header + record)
        self._header = b""

    def channels(self, first: int, last: int | None) -> tuple[StoredChannels, list[int]]:
        """Those of the rounds in this range that it has, and their numbers."""
        if not self._path.is_file():
            raise InputError(
                f"{self._run} has no {self._path.name}; name the folder of a run that has finished "
                "a round on the air, without --trials"
            )
        kept = {k: one for k, one, _ in self._rounds() if first <= k <= (last or k)}
        if not kept:
            raise InputError(f"{self._path} has no round from {first} on; lower --first")
        header = self._described()
        frequencies_hz, gains = np.array(header["frequencies_hz"]), np.array(header["path_gains"])
        width = len(frequencies_hz) if any(one.shape[1] > 1 for one in kept.values()) else 1
        if len(kept) > (most := MAX_VALUES // (len(gains) * width)):
            raise InputError(
                f"{self._path}: a file holds {most:,} rounds of these channels, and not "
                f"{len(kept):,}; choose some with --first and --last"
            )
        h = np.empty((len(kept), len(gains), width), np.complex64)
        for row, one in zip(h, kept.values(), strict=True):
            terms = one.shape[1]
            row[:] = one if terms in (1, width) else one @ _basis(width, terms)[0]
        rician_k = math.inf if header["rician_k"] is None else header["rician_k"]
        return StoredChannels(h, frequencies_hz, (gains, rician_k)), list(kept)

    def _described(self) -> dict[str, Any]:
        with self._path.open("rb") as file:
            try:
                header = json.loads(file.readline())
                version = header["format_version"]
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(
                    f"{self._path}: damaged ({error!s:.100}); restore it from a copy, or delete it"
                ) from error
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self._path}: this release reads version {FORMAT_VERSION}, not {version}; "
                "upgrade ota-testbed"
            )
        return header

    def _rounds(self) -> Iterator[tuple[int, Array, int]]:
        """Each whole one's number and values, and the byte at which it ends."""
        with self._path.open("rb") as file:
            if not file.readline().endswith(b"\n"):
                return
            header, latest = self._described(), 0
            devices, widths = len(header["path_gains"]), (*_TERMS, len(header["frequencies_hz"]))
            while len(counts := file.read(_COUNTS.size)) == _COUNTS.size:
                index, rows, terms = _COUNTS.unpack(counts)
                if index <= latest or rows != devices or terms not in widths:
                    return
                if len(content := file.read(8 * rows * terms)) < 8 * rows * terms:
                    return
                latest = index
                yield index, np.frombuffer(content, "<c8").reshape(rows, terms), file.tell()


def _series(responses: Array) -> Array:
    width = responses.shape[1]
    for terms in (terms for terms in _TERMS if terms < width / 2):
        basis, inverse = _basis(width, terms)
        series = responses @ inverse
        lost = np.sum(np.abs(series @ basis - responses) ** 2, axis=-1)
        if all(one <= _LOST_SHARE * energy(row) for one, row in zip(lost, responses, strict=True)):
            return series
    return responses


@cache
def _basis(width: int, terms: int) -> tuple[Array, Array]:
    half = width // 2
    basis = np.polynomial.chebyshev.chebvander(np.r_[-half:0, 1 : half + 1] / half, terms - 1).T
    return basis, np.linalg.pinv(basis)
