"""Typed messages as ZeroMQ frames: a MessagePack header, then one raw frame for each array."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from testbed.core.errors import BenchError
from testbed.core.units import Array

_DTYPES = ("<f4", "<f8", "<c8", "<c16")


class Message(msgspec.Struct, tag=True, frozen=True):
    """Subclasses are told apart on the wire by their class name."""


class Codec:
    """Encodes any message and decodes those of one type. For use by one thread."""

    def __init__(self, incoming: Any) -> None:
        self._frames: list[bytes] = []
        self._encoder = msgspec.msgpack.Encoder(enc_hook=self._store)
        self._decoder = msgspec.msgpack.Decoder(incoming, dec_hook=self._restore)

    def encode(self, message: object) -> list[bytes]:
        self._frames = []
        header = self._encoder.encode(message)
        return [header, *self._frames]

    def decode(self, frames: Sequence[bytes]) -> Any:
        self._frames = list(frames[1:])
        try:
            return self._decoder.decode(frames[0])
        except (msgspec.DecodeError, IndexError) as error:
            raise BenchError(f"malformed message: {error}") from error

    def _store(self, value: Array | np.generic) -> object:
        if isinstance(value, np.generic):
            return value.item()
        self._frames.append(value.tobytes())
        return value.dtype.str, value.shape, len(self._frames) - 1

    def _restore(self, _kind: type, reference: Any) -> Array:
        dtype, shape, frame = reference
        if dtype not in _DTYPES:
            raise ValueError(f"arrays of type {dtype!r} are not accepted")
        return np.frombuffer(self._frames[frame], dtype).reshape(shape)
