"""What a capture's metadata holds of its shot: all that the server knew in reducing the samples."""

from typing import Any

import msgspec
import numpy as np

from testbed.core.radio import Flags, Shot
from testbed.core.units import Array
from testbed.net import messages as m

NAMESPACE = "ota_testbed"
FORMAT_VERSION = 1


class StoredShot(msgspec.Struct, frozen=True):
    shot: Shot
    frame: m.Frame
    tick: int
    """Of the first sample, on the server's clock."""
    modem: dict[str, Any]
    converter_step: float
    flags: Flags
    """The server's own."""
    trouble: list[str]
    """What any radio reported of this shot, in words."""
    format_version: int = FORMAT_VERSION

    def fields(self) -> dict[str, Any]:
        """As fields of SigMF's ``global`` object."""
        plain = msgspec.to_builtins(self, enc_hook=_from_array)
        return {f"{NAMESPACE}:{key}": value for key, value in plain.items()}


def stored_shot(fields: dict[str, Any]) -> StoredShot | None:
    """The inverse of ``fields``, or None for another's recording. Raises ``ValueError``."""
    prefix = f"{NAMESPACE}:"
    ours = {key[len(prefix) :]: value for key, value in fields.items() if key.startswith(prefix)}
    if not ours:
        return None
    if (version := ours.get("format_version")) != FORMAT_VERSION:
        raise ValueError(
            f"this release reads {prefix}format_version {FORMAT_VERSION}, not {version!r:.20}; "
            "upgrade ota-testbed"
        )
    try:
        return msgspec.convert(ours, StoredShot, dec_hook=_to_array)
    except msgspec.ValidationError as error:
        raise ValueError(f"the {NAMESPACE} fields are not as we write them: {error}") from error


def _from_array(value: Array | np.generic) -> object:
    if isinstance(value, np.generic):
        return value.item()
    parts = {"dtype": value.dtype.name, "real": value.real.tolist()}
    return parts | ({"imag": value.imag.tolist()} if np.iscomplexobj(value) else {})


def _to_array(_kind: type, stored: Any) -> Array:
    match stored:
        case {"dtype": "complex64" | "complex128" as dtype, "real": list(real), "imag": list(imag)}:
            return (np.array(real, float) + 1j * np.array(imag, float)).astype(dtype)
        case {"dtype": "float32" | "float64" as dtype, "real": list(real)}:
            return np.array(real, dtype)
    raise ValueError("expected an array")
