"""A recording's report, for a terminal."""

from collections.abc import Sequence
from typing import Any

_MOST_ANNOTATIONS = 10
_CHECKSUM = {True: "matches", False: "DOES NOT MATCH", None: "not checked"}


def printable(text: str, most: int = 1000) -> str:
    """Another's text on one line, with nothing in it that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:most])


def as_text(report: dict[str, Any]) -> str:
    rate, centre = report["sample_rate_hz"], report["frequency_hz"]
    size = f"{report['samples']:,} samples of {report['datatype']}"
    size += f" at {rate:,.10g} S/s, {report['duration_s']:.6g} s" if rate else ""
    size += f", centred on {centre / 1e6:.10g} MHz" if centre is not None else ""
    about = [report[key] for key in ("recording", "description", "hardware") if report[key]]
    parts = [[*about, f"{size}; checksum {_CHECKSUM[report['checksum_matches']]}"]]
    if likely := report["likely_datatype"]:
        parts[0].append(f"Doubtful: the samples look like {likely}")
    if report["samples_examined"] < report["samples"]:
        parts[0].append(f"Skimmed: the figures are of {report['samples_examined']:,} samples only")
    if report["channels"]:
        parts.append(_table([_channel(k, one, rate) for k, one in enumerate(report["channels"])]))
    if shot := report["shot"]:
        parts.append([f"Shot {shot['id']}: {shot['purpose']}, round {shot['round']}"])
        parts[-1] += [f"Trouble: {one}" for one in shot["trouble"]]
    if estimates := report["estimates"]:
        parts[-1].append("Estimates, made again from the samples:")
        parts[-1] += [
            f"  {key}: {_cell(one, '.6g')}" for key, one in estimates.items() if key != "slots"
        ]
        parts[-1] += [f"  {line}" for line in _table(estimates.get("slots", []))]
    elif notes := report["annotations"]:
        shown = [_annotation(note) for note in notes[:_MOST_ANNOTATIONS]]
        parts.append([f"Annotations, {len(shown)} of {len(notes):,}:", *_table(shown)])
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts)


def _channel(index: int, channel: dict[str, Any], rate: float | None) -> dict[str, Any]:
    unit, form = ("Hz", ",.0f") if rate and rate > 1000 else ("Hz" if rate else "cycles", ".4g")
    band = channel["occupied_hz"]
    return {
        "channel": index,
        "level dBFS": channel["level_dbfs"],
        "peak dBFS": channel["peak_dbfs"],
        "clipped": f"{100 * channel['clipped_share']:.3g}%",
        "DC dBFS": channel["dc_dbfs"],
        f"strongest {unit}": band and f"{channel['strongest_hz']:{form}}",
        f"99% of power, {unit}": band and f"{band[0]:{form}} to {band[1]:{form}}",
    }


def _annotation(note: dict[str, Any]) -> dict[str, Any]:
    label = printable(note["label"] or note["comment"] or "", most=60)
    return {"start": note["sample_start"], "samples": note["sample_count"], "label": label}


def _table(rows: Sequence[dict[str, Any]]) -> list[str]:
    if not rows:
        return []
    cells = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.rjust, line, widths)) for line in cells]


def _cell(value: Any, form: str = "z.2f") -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case float():
            return format(value, form)
        case list():
            return " ".join(_cell(item, form) for item in value)
        case dict():
            return ", ".join(f"{key} {_cell(item, form)}" for key, item in value.items())
    return str(value)
