"""One of our own shots, reduced again from its samples by the server's own function."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pydantic

from testbed.core.config.bench import Modem
from testbed.core.radio import Capture
from testbed.core.units import Array, db
from testbed.link.stored_shot import StoredShot
from testbed.modem.ofdm import Ofdm
from testbed.net import messages as m
from testbed.node.receiver import frame_samples, reduce_capture
from testbed.records.samples import Recording
from testbed.tools.inspection.levels import MAX_SAMPLES, as_samples

_MOST_VALUES_LISTED = 64


@dataclass(frozen=True)
class Replay:
    ofdm: Ofdm
    heard: m.Heard


def replay(recording: Recording, stored: StoredShot) -> Replay:
    """Raises ``ValueError`` if the samples and what is stored of the shot do not fit together."""
    try:
        ofdm = Ofdm(Modem.model_validate(stored.modem))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"modem {' '.join(map(str, problem['loc']))}: {problem['msg']}") from error
    count, expected = recording.count, frame_samples(ofdm, stored.frame)
    if count != expected:
        raise ValueError(f"its frame has {expected:,} samples, but the file has {count:,}")
    if count * recording.channels > MAX_SAMPLES or getattr(stored.frame, "participants", 0) > count:
        raise ValueError("the shot is too large")
    (values,) = recording.blocks([range(count)])
    try:
        with np.errstate(all="ignore"):
            samples = as_samples(values / recording.datatype.full_scale).astype(np.complex64)
            if not np.isfinite(samples).all():
                raise ValueError("some samples are not numbers")
            capture = Capture(samples, stored.flags)
            heard = reduce_capture(ofdm, stored.shot, stored.frame, capture, stored.converter_step)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"the samples do not fit the frame: {error}") from error
    return Replay(ofdm, heard)


@np.errstate(all="ignore")
def describe(heard: m.Heard, sample_rate_hz: float) -> dict[str, Any]:
    """Figures of the whole shot, and under ``slots`` a row for each device in it."""
    match heard:
        case m.Ranged(detection=None):
            return {"found": False, "noise_dbfs": db(heard.noise_power)}
        case m.Ranged(detection=found) if found:
            return {
                "found": True,
                "start_samples": found.start,
                "offset_hz": found.turns_per_sample * sample_rate_hz,
                "gain_db": db(found.gain**2),
                "match": found.match,
                "noise_dbfs": db(heard.noise_power),
            }
        case m.Sounded(estimates=estimates):
            powers = np.mean(np.abs(estimates.responses) ** 2, axis=-1)
            each_antenna = {}
            if (gains := estimates.antennas) is not None:
                each_antenna["antennas_dbfs"] = _decibels(np.abs(gains) ** 2)
                each_antenna["antennas_deg"] = np.angle(gains, deg=True)
            return {"noise_dbfs": db(estimates.noise_power)} | _slots(
                heard=estimates.heard > 0,
                full_power_dbfs=_decibels(powers),
                delay_samples=estimates.delays_samples,
                error_db=_decibels(estimates.error_powers) - _decibels(powers),
                offset_hz=estimates.turns_per_sample * sample_rate_hz,
                offset_sigma_hz=estimates.turns_errors * sample_rate_hz,
                **each_antenna,
            )
        case m.Summed(grid=grid, checks=checks):
            head, tail = checks
            return {"data_symbols": len(grid), "sum_dbfs": _mean_db(grid)} | _slots(
                head_dbfs=_decibels(np.abs(head) ** 2),
                head_deg=np.angle(head, deg=True),
                tail_dbfs=_decibels(np.abs(tail) ** 2),
                tail_deg=np.angle(tail, deg=True),
            )
    fields = msgspec.structs.asdict(heard)
    del fields["flags"], fields["samples"]
    return msgspec.to_builtins(fields, enc_hook=_in_brief)


def _slots(**columns: Array) -> dict[str, Any]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    keys = ("slot", *columns)
    return {"slots": [dict(zip(keys, (k, *row), strict=True)) for k, row in enumerate(rows)]}


def _decibels(powers: Array) -> Array:
    return np.vectorize(db, otypes=[float])(powers)


def _mean_db(values: Array) -> float:
    return db(float(np.mean(np.abs(values) ** 2))) if values.size else math.nan


def _in_brief(values: Array | np.generic) -> object:
    if np.isrealobj(values) and values.size <= _MOST_VALUES_LISTED:
        return values.tolist()
    return {"shape": list(values.shape), "mean_square_db": _mean_db(np.asarray(values))}
