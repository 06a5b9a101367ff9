"""Each radio's oscillator."""

import math
from collections.abc import Iterator
from statistics import fmean, median

from testbed.core.config.simulation import Simulation
from testbed.tools.twin.entries import Entry, lacking, measured
from testbed.tools.twin.report import Radio, Report

_PHASE_WANDER_S = 0.1
_USUAL_WANDER_PPB = 2.0
_WRAPPED_DEG = 80.0
"""A surprise of more is of whole turns too, and says nothing of their number."""
_SHORTEST_S = 1e-5
_NOISES = ("phase_wander_deg", "frequency_wander_ppb", "frequency_flicker_ppb")


def of_all(report: Report) -> Iterator[Entry]:
    """For the radios that have no figure of their own, and what the simulator has only once."""
    free = report.clock == "free"
    if not all(radio.allan for radio in (report.server, *report.radios)):
        yield from (_typical(report, name) for name in (_NOISES if free else _NOISES[:1]))
    if not free:
        yield Entry("oscillator_ppm", None, "assumed", "the shared reference cannot be measured")
        return
    found = report.allan
    if not (found and found.watched_s):
        yield from (lacking(key, "allan") for key in ("frequency_step_ppb", "warm_up_ppm"))
        return
    seen = f"{len(found.jumps_ppb)} jumps in {found.watched_s:.0f} s of all oscillators together"
    size_ppb = math.sqrt(fmean(one**2 for one in found.jumps_ppb or [0.0]))
    yield Entry("frequency_step_ppb", size_ppb, "measured", seen)
    if size_ppb:
        yield Entry("frequency_step_s", found.watched_s / len(found.jumps_ppb), "measured")
    if any(
        one.allan and one.allan.warm_up_ppm and one.allan.warm_up_ppm.value for one in report.radios
    ):
        if found.warm_up_s:
            yield Entry("warm_up_s", found.warm_up_s, "measured")
        else:
            yield Entry("warm_up_s", None, "assumed", "the calibration shows only the slope")


def of_a_radio(report: Report, radio: Radio) -> Iterator[Entry]:
    free, allan = report.clock == "free", radio.allan
    for name in _NOISES if free else _NOISES[:1]:
        if figure := allan and getattr(allan, name):
            alone = "half of the link's variance" * (len(report.radios) == 1)
            yield measured(name, figure, note=alone)
    if not free:
        return
    if radio is report.server:
        if report.radios[0].allan or report.radios[0].oscillator:
            why = "the devices' figures are against the server's"
            yield from (
                Entry(key, 0.0, "assumed", why) for key in ("oscillator_ppm", "warm_up_ppm")
            )
    elif allan and allan.first_error_ppm and allan.warm_up_ppm:
        yield measured("oscillator_ppm", allan.first_error_ppm, note="as the calibration began")
        yield measured("warm_up_ppm", allan.warm_up_ppm)
    elif radio.oscillator:
        yield measured("oscillator_ppm", radio.oscillator.error_ppm)
    else:
        yield lacking("oscillator_ppm", "oscillator")


def _typical(report: Report, name: str) -> Entry:
    figures = [getattr(radio.allan, name) for radio in report.radios if radio.allan]
    if values := [figure.value for figure in figures if figure]:
        return Entry(
            name, median(values), "assumed", "the other radios' median, where none is given"
        )
    if name == ("frequency_wander_ppb" if report.clock == "free" else "phase_wander_deg"):
        if entry := _from_the_drift(report, name):
            return entry
        if report.clock == "free":
            return lacking(name, "allan", _USUAL_WANDER_PPB)
    return lacking(name, "allan")


def _from_the_drift(report: Report, name: str) -> Entry | None:
    """Without an Allan deviation, from the phase that a link gains between soundings T apart.

    Each end's walk of the phase adds the variance q T. Foretold from the last frequency but one,
    it adds 2 q T, a walk of the frequency adds 5 q T^3 / 3, and a slope s adds (2 s T^2)^2.
    """
    drifts = [radio.drift for radio in report.radios if radio.drift]
    times_s = drifts[0].curve.time_s if drifts else [0.0, 0.0]
    if (apart_s := times_s[-1] / (len(times_s) - 1)) < _SHORTEST_S:
        return None
    link_deg2 = fmean(one.phase_per_loop_deg.value**2 for one in drifts)
    if report.clock == "free":
        slope = fmean((720 * one.frequency_hz_per_s.value * apart_s**2) ** 2 for one in drifts)
        walk = 4 * Simulation().phase_wander_deg ** 2 * apart_s / _PHASE_WANDER_S
        hertz = math.sqrt(max(link_deg2 - slope - walk, 0) / (10 / 3 * apart_s**3)) / 360
        value = 1e9 * hertz / report.server.carrier_hz
    else:
        value = math.sqrt(link_deg2 / 2 * _PHASE_WANDER_S / apart_s)
    if link_deg2 > _WRAPPED_DEG**2:
        return None
    return Entry(name, value, "measured", "roughly, from the step 'drift'; 'allan' does better")
