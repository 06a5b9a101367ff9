"""All that ``testbed inspect`` finds in a recording."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from testbed.link.stored_shot import NAMESPACE, StoredShot, stored_shot
from testbed.records.run_folder import FORMAT_VERSION
from testbed.records.samples import Recording
from testbed.records.sigmf_files import listed
from testbed.records.sigmf_metadata import violation
from testbed.tools.inspection.estimates import Replay, describe, replay
from testbed.tools.inspection.levels import COARSEST_STEP, Levels
from testbed.tools.inspection.likely_type import HUGE, TINY, likely_type

_PILE_VALUES = 8
_PILE_SHARE = 1e-4
_PILE_STEPS = 64
"""A weak signal of a few steps meets its own extremes often, without any clipping."""
_SURELY_NOT_FULL_SCALE = 2.0


@dataclass
class Findings:
    recording: Recording
    levels: Levels | None = None
    channels: list[dict[str, Any]] = field(default_factory=list)
    likely_datatype: str | None = None
    checksum_matches: bool | None = None
    stored: StoredShot | None = None
    replay: Replay | None = None
    warnings: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)

    def report(self) -> dict[str, Any]:
        """Fit for JSON: a figure that is not finite is None."""
        recording, levels, stored = self.recording, self.levels, self.stored
        metadata, rate = recording.metadata, recording.sample_rate_hz
        shot = stored and {
            "id": stored.shot.id,
            "purpose": stored.shot.purpose,
            "round": stored.shot.round,
            "trouble": stored.trouble,
        }
        return _plain(
            {
                "format_version": FORMAT_VERSION,
                "recording": recording.where,
                "description": metadata.overall.description,
                "hardware": metadata.overall.hw,
                "datatype": metadata.overall.datatype,
                "likely_datatype": self.likely_datatype,
                "sample_rate_hz": rate,
                "frequency_hz": recording.frequency_hz,
                "samples": recording.count,
                "samples_examined": levels.examined if levels else 0,
                "duration_s": recording.count / rate if rate else None,
                "full_scale": levels and levels.full_scale,
                "checksum_matches": self.checksum_matches,
                "segments": list(map(msgspec.structs.asdict, metadata.captures)),
                "annotations": list(map(msgspec.structs.asdict, metadata.annotations)),
                "channels": self.channels,
                "frequencies_hz": levels and levels.frequencies.tolist(),
                "shot": shot,
                "estimates": self.replay and describe(self.replay.heard, rate or 1.0),
                "other_recordings": recording.others,
                "warnings": self.warnings,
                "damage": self.damage,
            }
        )


def examine(recording: Recording, full_scale: float | None = None, whole: bool = True) -> Findings:
    found = Findings(recording, warnings=_about_metadata(recording), damage=list(recording.damage))
    if recording.count:
        found.levels = levels = Levels(recording, full_scale, whole)
        found.channels = [levels.channel(index) for index in range(recording.channels)]
        found.likely_datatype = likely = likely_type(recording, levels.first_sound)
        if likely:
            found.warnings.append(
                f"the datatype looks wrong, and with it every figure: the bytes make a signal as "
                f"{likely}, not as {recording.datatype}; set {recording.typed_by} to {likely}"
            )
        else:
            found.warnings += _about_levels(levels, found.channels)
        if levels.examined == recording.count:
            found.checksum_matches = recording.checksum_matches()
        else:
            found.warnings.append(
                f"read {100 * levels.examined / recording.count:.2g}% of the samples, "
                "evenly spaced, and the figures are of those alone; leave out --skim to read all"
            )
        if found.checksum_matches is False:
            found.damage.append("the samples do not match core:sha512")
        if levels.not_finite:
            found.damage.append(
                f"{levels.not_finite:,} values are NaN, infinite or absurd, and count as 0; "
                "is the datatype right?"
            )
    try:
        found.stored = stored_shot(recording.document["global"])
        if found.stored and recording.count:
            found.replay = replay(recording, found.stored)
    except ValueError as error:
        found.warnings.append(f"no estimates: {error}")
    return found


def _about_metadata(recording: Recording) -> list[str]:
    metadata, warnings = recording.metadata, list(recording.warnings)
    if recording.others:
        warnings.append(
            f"this is one of {len(recording.others) + 1} recordings; "
            f"--recording chooses from the others: {listed(recording.others)}"
        )
    with suppress(LookupError, TypeError):  # Metadata so loose that the validator itself trips.
        if recording.typed_by and (problem := violation(recording.document)):
            warnings.append(f"the metadata breaks the specification: {problem}")
    if isinstance(extensions := metadata.overall.extensions, list):
        needed = [one.name for one in extensions if not one.optional and one.name != NAMESPACE]
        if needed:
            warnings.append(f"read without the extensions that it requires: {listed(needed)}")
    if not recording.count:
        return [*warnings, "this is metadata only, with no samples"]
    if not recording.sample_rate_hz:
        source = "core:sample_rate" if recording.typed_by == "core:datatype" else "--sample-rate-hz"
        warnings.append(f"no sample rate, so frequencies are in cycles a sample; set {source}")
    if len({segment.frequency for segment in metadata.captures} - {None}) > 1:
        warnings.append("the centre frequency changes; spectra are about each segment's own")
    ends = (note.sample_start + (note.sample_count or 0) for note in metadata.annotations)
    if max(ends, default=0) > recording.count:
        warnings.append("annotations reach past the last sample; is the file cut short?")
    return warnings


def _about_levels(levels: Levels, channels: list[dict[str, Any]]) -> list[str]:
    largest = max(abs(end) for channel in channels for end in channel["range"])
    if largest and not TINY < largest * levels.full_scale < HUGE:
        return [f"values peak at {largest * levels.full_scale:g}; is the datatype right?"]
    if largest > _SURELY_NOT_FULL_SCALE:
        return [
            f"values reach {largest * levels.full_scale:g}, so full scale is not "
            f"{levels.full_scale:g} and clipping cannot be judged; give --full-scale"
        ]
    warnings = []
    for index, channel in enumerate(channels):
        (low, high), piled = channel["range"], channel["values_at_range_ends"]
        if channel["clipped_share"]:
            warnings.append(f"channel {index} reaches full scale; lower the receive gain")
        elif piled >= max(
            _PILE_VALUES, _PILE_SHARE * levels.examined
        ) and high - low > _PILE_STEPS * (levels.step or COARSEST_STEP):
            warnings.append(
                f"channel {index} has {piled:,} values at exactly {low * levels.full_scale:g} or "
                f"{high * levels.full_scale:g}; unless the signal is synthetic, it clipped in a "
                "converter narrower than the file's type, and --full-scale says where"
            )
    return warnings


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float() | np.floating():
            return float(value) if math.isfinite(value) else None
    return value
