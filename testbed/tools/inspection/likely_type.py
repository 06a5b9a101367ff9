"""Whether a recording's bytes make a better signal as another datatype than as the stated one.

Each type is asked how many bits a byte it would take to store its reading. A value takes
log2(sqrt(2 pi e) sigma / step), where sigma is the spread of what linear prediction leaves of its
neighbours, and step the finest difference that they use. A wrong type mixes high bytes with low
ones, and so needs more. The stated type gets the benefit of every doubt.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from testbed.core.units import Array
from testbed.records.samples import Recording
from testbed.records.sigmf_metadata import Datatype, parse_datatype

_WIDE = ("f32", "f64", "i16", "i32", "u16", "u32")
_TYPES = [*(f"{kind}_le" for kind in _WIDE), "i8", "u8", *(f"{kind}_be" for kind in _WIDE)]
"""The commoner first."""
_STRETCHES, _STRETCH_SAMPLES = 4, 2048
_ROW_DOUBLES = 32
"""Samples are judged in rows, each as many bytes as this many of the widest type."""
_TAPS = 2
_FEWEST_BYTES = 2048
TINY, HUGE = 1e-25, 1e10
"""No signal in floats peaks outside these."""
_SHORT_CYCLE = 32
_MARGIN_BITS, _FLOAT_SHARE, _TIE_BITS = 0.3, 0.9, 0.05


def likely_type(recording: Recording, first_sound: int | None) -> str | None:
    """From a few stretches, evenly spaced between the first sample that is not 0 and the end."""
    if first_sound is None or not recording.typed_by:
        return None
    count, first = recording.count, first_sound // 8 * 8
    length = max(_STRETCH_SAMPLES // recording.channels // _ROW_DOUBLES // 8, 1) * _ROW_DOUBLES * 8
    starts = range(first, count, max(((count - first) // _STRETCHES // 8 + 1) * 8, length))
    content = b"".join(recording.contents(range(at, min(at + length, count)) for at in starts))
    return better_type(content, recording.datatype, recording.channels)


def better_type(content: bytes, stated: Datatype, channels: int) -> str | None:
    """None unless the bytes contradict ``stated``. They must start at a multiple of 8 samples."""
    widest = 8 * channels * (1 + stated.is_complex)
    size = _ROW_DOUBLES * widest
    rows = np.frombuffer(content, np.uint8, len(content) // size * size).reshape(-1, size)
    rows = rows[(rows[:, widest:] != rows[:, :-widest]).any(axis=1)]
    if rows.size < _FEWEST_BYTES:
        return None

    def read(datatype: Datatype) -> Array:
        values = datatype.decode(rows.tobytes(), channels)
        return values.reshape(channels, len(rows), -1, values.shape[-1]).swapaxes(2, 3)

    # A short cycle can be predicted however it is read.
    words = rows.reshape(-1, widest)
    predict = len(np.unique(words.view(f"V{widest}"))) > _SHORT_CYCLE
    cost = _bits(read(stated), stated, predict, lenient=True)
    field = "c" if stated.is_complex else "r"
    types = {field + name: parse_datatype(field + name, name) for name in _TYPES}
    if stated.component.kind == "f" and np.isfinite(cost):  # Integers hardly ever pass for floats.
        types = {name: one for name, one in types.items() if one.component.kind == "f"}
    if not predict:  # So few values may well look like big-endian floats by chance.
        types = {name: one for name, one in types.items() if not name.endswith("_be")}
    if cost < 8 - _MARGIN_BITS:  # The low half of a 32-bit integer is noise that fills its type.
        types = {name: one for name, one in types.items() if name[1:4] not in ("i32", "u32")}
    costs = {name: _bits(read(one), one, predict, lenient=False) for name, one in types.items()}
    least = min(costs.values())
    name = next(name for name in costs if costs[name] <= least + _TIE_BITS)
    best = types[name].component
    if np.isinf(cost):
        return name if least < 8 - _MARGIN_BITS and (predict or best.kind == "f") else None
    # Integers whose bytes hold less than the model says are no noise, and its costs prove nothing.
    # Floats made of a converter's few values always hold less, so they must win by more.
    most = (
        _FLOAT_SHARE * min(cost, 8)
        if best.kind == "f"
        else np.mean(list(map(_entropy, words.T))) + _MARGIN_BITS
    )
    if least > min(most, min(cost, 8) - _MARGIN_BITS):
        return None
    # Clipping makes a signal costly, and with the other sign its two rails pass for weak noise.
    far_better = (
        stated.component.kind != "f" and best.itemsize != stated.width and least < 0.6 * cost
    )
    if _at_rails(read(stated)) and not far_better:
        return None
    return name if _ordinary(read(types[name])) else None


@np.errstate(all="ignore")
def _bits(values: Array, datatype: Datatype, predict: bool, lenient: bool) -> float:
    """For each byte of ``[channels, rows, I and Q, samples]``; infinite for absurd floats."""
    sizes = np.abs(values)
    huge, tiny = ~(sizes < HUGE), (sizes < TINY) & (sizes > 0)
    nonzero = np.count_nonzero(values)
    if huge.sum() > 0.02 * nonzero or tiny.sum() > (0.99 if lenient else 0.05) * nonzero:
        return np.inf
    sizes[huge] = 0
    used = sizes > np.maximum(1e-10 * sizes.max(axis=(2, 3), keepdims=True), TINY)
    values = np.where(used, values, 0)

    fractions, exponents = np.frexp(values)
    digits = np.ldexp(fractions, 53).astype(np.int64)
    lowest = digits & -digits
    grids = np.ldexp(lowest, exponents - 53).min((2, 3), keepdims=True, where=used, initial=np.inf)
    steps = np.maximum(
        grids, np.ldexp(lowest.min(where=used, initial=2**53), exponents - 53) * used
    )

    powers = values.var(axis=3)
    if predict:
        spans = sliding_window_view(np.diff(values), _TAPS + 1, axis=3)
        flat = spans.reshape(-1, _TAPS + 1)
        taps = np.linalg.lstsq(flat[:, :-1], flat[:, -1])[0]
        powers = np.minimum(powers, (spans @ np.r_[-taps, 1]).var(axis=3))
    shared = powers.mean(axis=2, keepdims=True) * (powers > 0 if lenient else 1)
    bits = np.log2(1 + 2 * np.pi * np.e * shared[..., None] / steps**2) / 2
    return float(np.where(huge | tiny, 9, np.minimum(bits / datatype.width, 9)).mean())


def _ordinary(values: Array) -> bool:
    """It takes several values and passes through zero, which bare symbols do not."""
    levels = np.sqrt(np.mean(values**2, axis=(2, 3), keepdims=True))
    near_zero = np.mean(np.abs(values) <= 0.2 * levels, where=levels > 0)
    return len(np.unique(values)) > 4 and bool(near_zero > 0.03)


def _at_rails(values: Array) -> bool:
    counts = np.unique(values[values != 0], return_counts=True)[1]
    if len(counts) <= 4:
        return True
    ends = counts[[0, -1]].sum()
    return bool(ends > max(0.1 * counts.sum(), 5 * counts[[1, -2]].sum()))


def _entropy(lane: Array) -> float:
    """In bits, with Miller and Madow's correction for few values."""
    shares = np.unique(lane, return_counts=True)[1] / len(lane)
    return float(-shares @ np.log2(shares) + (len(shares) - 1) / (2 * len(lane) * np.log(2)))
