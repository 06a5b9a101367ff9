"""Typed messages as ZeroMQ frames: a MessagePack header, then the raw bytes of its arrays."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from testbed.core.errors import BenchError
from testbed.core.units import Array

_DTYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<c8", "<c16", "<i8", "|b1")}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_ALIGNMENT = 16
_MAX_AXES = 8
# ZeroMQ's heartbeats pass only between frames, so a large model must not be a single one.
_PIECE_BYTES = 2**18


class Message(msgspec.Struct, tag=True, frozen=True):
    """Subclasses are told apart on the wire by their class name."""


class Malformed(BenchError):
    """Bytes that are not a message of the expected type."""


class Codec:
    """Encodes any message and decodes those of one type. For use by one thread at a time."""

    def __init__(self, incoming: Any) -> None:
        self._arrays: list[bytes] = []
        self._size = 0
        self._body = b""
        self._encoder = msgspec.msgpack.Encoder(enc_hook=self._store)
        self._decoder = msgspec.msgpack.Decoder(incoming, dec_hook=self._restore)

    def encode(self, message: object) -> list[bytes]:
        self._arrays, self._size = [], 0
        frames = [self._encoder.encode(message)]
        if self._size:
            body, self._arrays = b"".join(self._arrays), []
            frames += [body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES)]
        return frames

    def decode(self, frames: Sequence[bytes]) -> Any:
        """Its arrays are read-only views of what arrived."""
        self._body = b"".join(frames[1:])
        try:
            return self._decoder.decode(frames[0])
        except (
            msgspec.DecodeError,
            ValueError,
            IndexError,
            OverflowError,
            RecursionError,
        ) as error:
            raise Malformed(f"malformed message: {error!s:.200}") from error
        finally:
            self._body = b""

    def _store(self, value: Array | np.generic) -> object:
        if isinstance(value, np.generic):
            return value.item()
        offset, content = self._size, value.tobytes()
        if spare := -len(content) % _ALIGNMENT:
            content += bytes(spare)
        self._arrays.append(content)
        self._size = offset + len(content)
        return _NAMES[value.dtype], value.shape, offset

    def _restore(self, _kind: type, reference: Any) -> Array:
        name, shape, offset = reference
        if name not in _DTYPES:
            raise ValueError(f"arrays of type {name!r:.20} are not accepted")
        if type(shape) is not list or len(shape) > _MAX_AXES:
            raise ValueError("an array has no valid shape")
        count = 1
        for size in shape:
            if type(size) is not int or size < 0:
                raise ValueError("an array has no valid shape")
            count *= size
        array = np.frombuffer(self._body, _DTYPES[name], count, offset)
        return array if len(shape) == 1 else array.reshape(shape)
