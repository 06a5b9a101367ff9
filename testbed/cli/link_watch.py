"""What ``testbed link-test --watch`` prints: a line for each reading."""

import math
import sys
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import typer

from testbed.cli.json_output import print_json
from testbed.core.errors import printable

_EVERY_S = 0.5
_MOST_RADIOS = 12


def warn(text: str) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr, flush=True)


def show_readings(readings: Iterator[dict[str, Any]], most: int | None, as_json: bool) -> None:
    """With ``as_json``, the last of them is the result, also after Ctrl-C."""
    last: dict[str, Any] = {"readings": 0}
    due_s = 0.0
    try:
        for reading in islice(readings, most):
            if not last["readings"] and (radios := reading["radios"]):
                devices = sum(len(one["devices"]) for one in radios)
                print(f"Devices: {devices}; their radios: {len(radios)}")
            earlier, last = last, reading
            print(_line(reading), flush=True)
            if reading["problem"] and reading["problem"] != earlier.get("problem"):
                warn(reading["problem"])
            time.sleep(max(due_s - time.monotonic(), 0))
            due_s = time.monotonic() + _EVERY_S
    except KeyboardInterrupt:
        if as_json:
            print_json(last)
        raise
    if as_json:
        print_json(last)
    if last["problem"]:
        raise typer.Exit(1)


def _line(reading: dict[str, Any]) -> str:
    parts = [f"{reading['readings']:4}"]
    if reading["nmse_db"] is None:
        parts.append(f"{'no sum':29}")
    else:
        parts.append(f"error {reading['nmse_db']:5.1f} dB (floor {reading['floor_db']:5.1f})")
    if radios := reading["radios"]:
        if len(radios) > _MOST_RADIOS:
            radios = sorted(radios, key=lambda one: one["snr_db"] or -math.inf)[:3]
            parts.append(f"weakest devices {' '.join(str(one['devices'][0]) for one in radios)}:")
        parts.append(f"level {_each(radios, 'level_dbfs', 3)} dBFS")
        parts.append(f"SNR {_each(radios, 'snr_db', 2)} dB")
    if clipping := [str(index) for index, one in enumerate(reading["radios"]) if one["clips"]]:
        parts.append(f"clips at full power: radio {' '.join(clipping)}")
    if repeats := len(reading.get("repeats", ())):
        parts.append(f"{repeats} repeated")
    if reading.get("failed_shots"):
        parts.append("failed its checks")
    return "  ".join(parts).rstrip()


def _each(radios: list[dict[str, Any]], key: str, width: int) -> str:
    texts = ("--" if one[key] is None else f"{one[key]:.0f}" for one in radios)
    return " ".join(text.rjust(width) for text in texts)
