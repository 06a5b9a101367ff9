"""A calibration report as text."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from testbed.core.config.calibration import SIMULATED

_Columns = dict[str, tuple[str, str]]
"""For each heading, the step and the name of its figure."""

_IQ = {
    "DC (dBc)": ("iq", "dc_dbc"),
    "corrected DC": ("iq", "corrected_dc_dbc"),
    "image (dBc)": ("iq", "image_dbc"),
    "corrected image": ("iq", "corrected_image_dbc"),
}
_OF_RADIOS: list[_Columns] = [
    {
        "oscillator (ppm)": ("oscillator", "error_ppm"),
        "xo_correction (Hz)": ("oscillator", "xo_correction_hz"),
        "drift (Hz/s)": ("drift", "frequency_hz_per_s"),
        "phase per loop (deg)": ("drift", "phase_per_loop_deg"),
    },
    {
        "delay (samples)": ("link", "delay_samples"),
        "gain (dB)": ("link", "gain_db"),
        "SNR (dB)": ("link", "snr_db"),
        "linear from (dBFS)": ("linearity", "from_dbfs"),
        "to (dBFS)": ("linearity", "to_dbfs"),
    },
    _IQ,
]
_OF_OSCILLATORS = {
    "phase wander (deg)": "phase_wander_deg",
    "flicker (ppb)": "frequency_flicker_ppb",
    "frequency wander (ppb)": "frequency_wander_ppb",
}
_OF_THE_SERVER: list[_Columns] = [
    {
        "noise (dBFS)": ("noise", "power_dbfs"),
        "noise (dBm/Hz)": ("noise", "density_dbm_per_hz"),
        "phase (deg)": ("channels", "phase_deg"),
        "gain (dB)": ("channels", "gain_db"),
    },
    _IQ,
]
_MAX_DECIMALS = 5


def tables(report: dict[str, Any]) -> str:
    return "\n\n".join(filter(None, _parts(report)))


def _parts(report: dict[str, Any]) -> Iterator[str]:
    server = report["server"]
    yield (
        f"{report['bench']} at {server['carrier_hz'] / 1e6:g} MHz and "
        f"{server['sample_rate_hz'] / 1e6:g} MS/s, against the server's radio; "
        "+- is one standard error"
    )
    for columns in _OF_RADIOS:
        present = _present(columns, report["radios"][0])
        cells = {
            title: [radio[step][name] for radio in report["radios"]]
            for title, (step, name) in present.items()
        }
        yield _table("radio", cells)
    yield from _oscillators(report)
    yield "\n".join(_findings(report))
    for columns in _OF_THE_SERVER:
        present = _present(columns, server)
        yield _table("rx channel", {title: server[s][name] for title, (s, name) in present.items()})
    if "path_gains_db" in report:
        pairs = zip(report["path_gains_db"], report["path_gains_uncertainty_db"], strict=True)
        gains = [{"value": value, "uncertainty": unsure} for value, unsure in pairs]
        yield _table("device", {"path gain (dB)": gains})
    if latency := report.get("latency"):
        mean_ms = {key: 1e3 * value for key, value in latency["mean_s"].items()}
        yield f"Loop latency: {_text(mean_ms)} ms, at most {1e3 * latency['longest_s']:.1f} ms"
    simulated = server["identity"].startswith(SIMULATED)
    if report["stored"]:
        fits = f", for seed {report['seed']} only" * simulated
        fits += " and this experiment's link" * (report["channel"] == "simulated")
        yield f"Stored in {Path(report['stored'][0]).parent.parent}{fits}"
    elif simulated:
        yield (
            "Not stored: for simulated radios, add --set bench.calibration.folder=DIR "
            "here and to the run."
        )


def _oscillators(report: dict[str, Any]) -> Iterator[str]:
    ends = {name: end["allan"] for name, end in _ends(report).items() if "allan" in end}
    if not ends:
        return
    first = ends["server"]
    cells = {
        f"Allan at {1e3 * first['tau_s'][at]:.0f} ms (ppb)": [
            own["deviation_ppb"][at] for own in ends.values()
        ]
        for at in (0, -1)
    }
    for title, name in _OF_OSCILLATORS.items():
        if name in first:
            cells[title] = [own[name] for own in ends.values()]
    yield _table("radio", cells, list(ends))


def _findings(report: dict[str, Any]) -> Iterator[str]:
    """What most radios do not have."""
    for name, end in _ends(report).items():
        who = "The server" if name == "server" else f"Radio {name}"
        if point := end.get("linearity", {}).get("compression_dbfs"):
            yield f"{who} compresses by 1 dB at {_text(point)} dBFS"
        if noise := end.get("noise", {}).get("own_dbfs"):
            yield f"{who} has noise of its own at {_text(noise)} dBFS"
        if (paths := end.get("echoes")) and len(paths["delays_s"]) > 1:
            each = zip(paths["delays_s"], paths["powers_db"], strict=True)
            listed = ", ".join(f"{power:.1f} dB at {1e6 * delay:.2f} us" for delay, power in each)
            yield f"{who} has paths of {listed}"


def _ends(report: dict[str, Any]) -> dict[str, Any]:
    return {str(k): radio for k, radio in enumerate(report["radios"])} | {
        "server": report["server"]
    }


def _present(columns: _Columns, measured: dict[str, Any]) -> _Columns:
    return {title: at for title, at in columns.items() if at[1] in measured.get(at[0], {})}


def _table(
    subject: str, cells: dict[str, list[dict[str, float]]], rows: list[str] | None = None
) -> str:
    if not cells:
        return ""
    columns = [[title, *map(_text, figures)] for title, figures in cells.items()]
    columns.insert(0, [subject, *(rows or map(str, range(len(columns[0]) - 1)))])
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(row) for row in zip(*padded, strict=True))


def _text(figure: dict[str, float]) -> str:
    """With as many decimals as the uncertainty needs."""
    value, unsure = figure["value"], figure["uncertainty"]
    decimals = min(max(-math.floor(math.log10(unsure / 2)), 0), _MAX_DECIMALS) if unsure else 0
    return f"{value:z.{decimals}f} +- {unsure:.{decimals}f}"
