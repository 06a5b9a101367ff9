"""What the radios are as a whole: their kind, their clock and the loop."""

from collections.abc import Iterator
from statistics import fmean

from testbed.core.config.simulation import Simulation
from testbed.drivers.framing import Framing
from testbed.tools.twin.entries import Entry, lacking
from testbed.tools.twin.report import Report

_B2XX_GAINS_DB = (0.0, 89.75), (0.0, 76.0)
_LEADS_PER_UNCERTAINTY = 2.5
"""A simulated radio's lead is at least so many times what its streams hide."""
_B2XX_FILTERS_SAMPLES = 40
_STEADY_SAMPLES = 2
_OLDER = "an older release did not record it; calibrate again"


def of_the_bench(report: Report) -> Iterator[Entry]:
    declared, reported, server = report.declared, report.reported, report.server
    if reported:
        yield Entry("timing", reported.timing, "reported")
    else:
        yield Entry("timing", "timed", "assumed", _OLDER)
    if report.clock:
        yield Entry("clock", report.clock, "declared")
    else:
        yield Entry("clock", "shared", "assumed", _OLDER)
    for key in ("carrier_hz", "sample_rate_hz"):
        value, used = getattr(declared, key) if declared else None, getattr(server, key)
        note = f"the experiment's, which was {used:g}" * (value is None)
        yield Entry(key, value, "declared" if declared else "assumed", note)


def of_the_radios(report: Report) -> Iterator[Entry]:
    if (reported := report.reported) is None:
        yield from (Entry(key, None, "assumed", _OLDER) for key in ("profile", "converter_bits"))
        return
    yield Entry("profile", profile := _profile(report), "reported", "by the ranges of their gains")
    if profile != "generic" and (offset_hz := round(-report.server.shift_hz, -1)):
        yield Entry("lo_offset_hz", offset_hz, "reported")
    yield Entry("converter_bits", reported.converter_bits, "reported")
    if reported.timing == "timed":
        yield Entry("pps", reported.pps and profile != "b200mini", "reported")


def of_the_loop(report: Report, ahead_s: float) -> Iterator[Entry]:
    """A uniform jitter with the shortest and the mean of the loops that were seen.

    ``ahead_s`` is what delays and echoes add to a simulated radio's lead.
    """
    rate_hz, shortest_s = report.server.sample_rate_hz, Simulation().loop_latency_s
    if report.latency:
        loops_s = report.latency.loops_s
        above_s = fmean(loops_s) - min(loops_s)
        jitter_s = 2 * above_s * (len(loops_s) + 1) / (len(loops_s) - 1)
        jitter_s *= above_s * rate_hz > _STEADY_SAMPLES
        shortest_s = fmean(loops_s) - jitter_s / 2
        if held := held_samples(report):
            ahead_s += (Framing.of(rate_hz, (0, 0)).guard + held) / rate_hz
        ahead_s += report.modem.cyclic_prefix / rate_hz
        note = f"{len(loops_s)} loops of {1e3 * min(loops_s):.1f} to {1e3 * max(loops_s):.1f} ms"
        yield Entry("loop_latency_s", shortest_s - ahead_s, "measured", note)
        yield Entry("loop_jitter_s", jitter_s, "measured")
    else:
        yield from (lacking(key, "latency") for key in ("loop_latency_s", "loop_jitter_s"))
    if report.reported and report.reported.timing == "ranged":
        hidden_s = min(report.reported.tick_uncertainty_s, shortest_s / _LEADS_PER_UNCERTAINTY)
        yield Entry("stream_latency_s", hidden_s, "reported")
    yield Entry("compute_s", None, "assumed", "a calibration computes no gradients")


def held_samples(report: Report) -> int:
    """What the filters of the twin's profile delay a link by, without being told."""
    return 0 if _profile(report) == "generic" else _B2XX_FILTERS_SAMPLES


def _profile(report: Report) -> str:
    """A B200mini on a reference says that it is not locked, since it only steers its crystal."""
    reported = report.reported
    if not reported or reported.timing != "timed":
        return "generic"
    if (reported.tx_gain_db, reported.rx_gain_db) != _B2XX_GAINS_DB:
        return "generic"
    return "b200mini" if report.clock == "shared" and not reported.locked else "b210"
