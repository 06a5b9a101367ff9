"""What has changed in a Pluto since it was configured. Any program may write to it at any time."""

from collections.abc import Collection, Iterator, Mapping

from testbed.drivers.hosted.pluto_attributes import (
    CARRIER_TOLERANCE_HZ,
    RATE,
    RATE_TOLERANCE_HZ,
    RX_GAIN,
    RX_LO,
    TX_GAIN,
    TX_LO,
    agrees,
)
from testbed.drivers.hosted.pluto_device import CORES

_REMEDY = "close other programs that use this radio, and start again"
_PATHS = {"tx": ("transmit", "out", TX_LO, TX_GAIN), "rx": ("receive", "in", RX_LO, RX_GAIN)}
_OF_BOTH = {
    "ensm_mode": "its ENSM mode",
    "loopback": "its loopback",
    "bist_prbs": "its test pattern, bist_prbs,",
    "bist_tone": "its test tone, bist_tone,",
    "xo_correction": "its xo_correction",
    "filter_fir_config": "its FIR filter",
    "in_out_voltage_filter_fir_en": "the switch of its FIR filter",
}
_OF_THE_RECEIVER = {
    "in_voltage0_gain_control_mode": "its gain control mode",
    "in_voltage_quadrature_tracking_en": "its quadrature tracking",
    "in_voltage_rf_dc_offset_tracking_en": "its RF DC tracking",
    "in_voltage_bb_dc_offset_tracking_en": "its baseband DC tracking",
}


def faults(
    configured: Mapping[str, str], now: Mapping[str, str], directions: Collection[str]
) -> list[str]:
    """Only of the directions that stream."""
    changed = {name: (now[name], was) for name, was in configured.items() if name in now}
    changed = {name: pair for name, pair in changed.items() if pair[0] != pair[1]}
    labels = dict(_OF_BOTH)
    if RATE in changed and not agrees(now[RATE], float(configured[RATE]), RATE_TOLERANCE_HZ):
        labels[RATE] = "its sample rate"
    findings: list[str] = []
    for direction in directions:
        findings += _of_the_lo(changed, direction)
        labels |= _labels(direction, with_rate=RATE not in changed)
    findings += [
        "{} is {}, not {}".format(label, *changed[name]).replace(".000000", "")
        for name, label in labels.items()
        if name in changed
    ]
    return [f"{finding}; {_REMEDY}" for finding in findings]


def _of_the_lo(changed: Mapping[str, tuple[str, str]], direction: str) -> Iterator[str]:
    word, _, lo, _ = _PATHS[direction]
    if f"{lo}_powerdown" in changed:
        yield f"its {word} LO is powered down"
    if f"{lo}_external" in changed:
        yield f"its {word} LO is switched to an external input"
    if f"{lo}_frequency" in changed:
        now_hz, was_hz = map(float, changed[f"{lo}_frequency"])
        if abs(now_hz - was_hz) > CARRIER_TOLERANCE_HZ:
            now_mhz, was_mhz = (round(hz, -1) / 1e6 for hz in (now_hz, was_hz))
            yield f"its {word} LO is on another carrier, {now_mhz:.10g} MHz, not {was_mhz:.10g} MHz"


def _labels(direction: str, with_rate: bool) -> dict[str, str]:
    """The FPGA's rate follows the transceiver's, so it is news only if that has not changed."""
    word, side, _, gain = _PATHS[direction]
    labels = {
        gain: f"its {word} gain",
        f"{side}_voltage0_rf_port_select": f"its {word} port",
        f"{side}_voltage_rf_bandwidth": f"its {word} bandwidth",
    }
    for name in (f"{side}_voltage{rail}_calib{x}" for rail in "01" for x in ("scale", "phase")):
        labels[f"{CORES[direction]}/{name}"] = f"its FPGA's {name}"
    if with_rate:
        labels[f"{CORES[direction]}/{side}_voltage_sampling_frequency"] = f"its FPGA's {word} rate"
    return labels | (_OF_THE_RECEIVER if direction == "rx" else {})
