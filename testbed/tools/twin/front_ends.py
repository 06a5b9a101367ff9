"""Each radio's noise, gain, delay, image, DC and compression."""

import cmath
import math
from collections.abc import Iterator

import numpy as np

from testbed.core.config.simulation import DC_REFERENCE_DBFS
from testbed.core.units import db, from_db
from testbed.tools.calibration.compression import loss_db
from testbed.tools.twin.echoes import interplay_db
from testbed.tools.twin.entries import Entry, lacking, measured
from testbed.tools.twin.loop import held_samples
from testbed.tools.twin.report import Iq, Level, Radio, Report

_NOTHING_DBC = -120.0
_REFERENCE = "the devices' figures are against the server's"


def of_the_server(report: Report) -> Iterator[Entry]:
    links_db = [radio.link.gain_db.value for radio in report.radios if radio.link]
    if report.channel == "overlay" and links_db:
        # A simulated link fills the converter, and an overlay only as far as its weakest radio can.
        yield _noise(report.server, -min(*links_db, 0.0), "against the weakest link's full scale")
    else:
        yield _noise(report.server)
    gain_db = _server_gain_db(report)
    if gain_db is None:
        yield Entry("gain_error_db", 0.0, "assumed", _REFERENCE)
    else:
        yield Entry("gain_error_db", gain_db, "measured", "from the noise at its antenna")
    if _delays_hold(report):
        yield Entry("delay_samples", 0.0, "assumed", _REFERENCE)
    yield from _lines(report, report.server)


def of_a_device(report: Report, radio: Radio) -> Iterator[Entry]:
    yield _noise(radio)
    yield _gain(report, radio)
    if radio.link and _delays_hold(report):
        yield measured("delay_samples", radio.link.delay_samples, -_earliest_samples(report))
    elif radio.link:
        why = "it cannot be told from the offset between the radios' counts"
        yield Entry("delay_samples", None, "assumed", why)
    else:
        yield lacking("delay_samples", "link")
    yield from _lines(report, radio)
    if not radio.linearity or "compression_dbfs" not in radio.linearity.model_fields_set:
        yield lacking("compression_dbfs", "linearity")
    elif point := radio.linearity.compression_dbfs:
        yield measured("compression_dbfs", point)
    else:
        yield Entry("compression_dbfs", None, "measured", "linear at every level that was tried")


def _noise(radio: Radio, shift_db: float = 0.0, note: str = "") -> Entry:
    if radio.noise and radio.noise.own_dbfs:
        return measured("noise_dbfs", radio.noise.own_dbfs, shift_db, note)
    if radio.noise and radio.noise.own_below_dbfs is not None:
        limit_dbfs = radio.noise.own_below_dbfs + shift_db
        return Entry("noise_dbfs", None, "measured", f"none shows, down to {limit_dbfs:.0f} dBFS")
    return lacking("noise_dbfs", "noise")


def _server_gain_db(report: Report) -> float | None:
    """Only in simulation is the noise at the antenna known."""
    noise = report.server.noise
    if not (noise and noise.power_dbfs and report.reported) or noise.nominal_dbfs is None:
        return None
    own = 4.0 ** (1 - report.reported.converter_bits) / 6
    own += from_db(noise.own_dbfs.value) if noise.own_dbfs else 0.0
    heard = from_db(noise.power_dbfs[0].value) - own
    return db(heard) - noise.nominal_dbfs if heard > own / 4 else None


def _gain(report: Report, radio: Radio) -> Entry:
    key, link = "gain_error_db", radio.link
    if link and link.nominal_gain_db is not None:
        others_db = link.nominal_gain_db + (_server_gain_db(report) or 0.0)
        others_db += interplay_db(report, radio) - _pilots_loss_db(report, radio)
        return measured(key, link.gain_db, -others_db)
    heard = f"; its link has {link.gain_db.value:.2f} dB" if link else ""
    if errors_db := [report.gain_errors_db[k] for k in radio.devices if report.gain_errors_db[k:]]:
        error_db = float(np.mean(errors_db)) - interplay_db(report, radio)
        return Entry(key, error_db, "measured", f"what the overlay leaves{heard}")
    if report.channel == "physical":
        why = f"it cannot be told from the path's, which is the experiment's{heard}"
        return Entry(key, 0.0, "assumed", why)
    return lacking(key, "path-gains" if report.channel == "overlay" else "link")


def _pilots_loss_db(report: Report, radio: Radio) -> float:
    """What compression took of the pilots that measured the gain: Bussgang's, for Gaussian ones."""
    if not (radio.linearity and (point := radio.linearity.compression_dbfs)):
        return 0.0
    modem = report.modem
    shares, weights = np.polynomial.laguerre.laggauss(24)
    levels_dbfs = 10 * np.log10(shares * modem.subcarriers / modem.fft_size) - modem.backoff_db
    return -2 * db(float(weights * shares @ 10 ** (-loss_db(levels_dbfs, point.value) / 20)))


def _delays_hold(report: Report) -> bool:
    reported = report.reported
    in_step = bool(reported and reported.timing == "timed" and reported.pps and reported.locked)
    return in_step and report.clock == "shared" and any(radio.link for radio in report.radios)


def _earliest_samples(report: Report) -> float:
    """The part of each link's delay that is not its radio's. No simulated radio is early."""
    delays = [radio.link.delay_samples.value for radio in report.radios if radio.link]
    return min(held_samples(report), *delays)


def _lines(report: Report, radio: Radio) -> Iterator[Entry]:
    for name, reference_db in (("image", 0.0), ("dc", DC_REFERENCE_DBFS)):
        if radio.iq is None:
            yield lacking(f"{name}_dbc", "iq")
        elif getattr(radio.iq, name) is None:
            yield _older_line(report, radio.iq, name)
        else:
            yield from _line(radio, name, reference_db)


def _line(radio: Radio, name: str, reference_db: float) -> Iterator[Entry]:
    """Noise adds its own power to an estimate's, and that is taken off."""
    found = getattr(radio.iq, name)
    value, note = complex(*found.value), "as found"
    if radio.applied:
        note = f"left by the stored correction, of {db(abs(value) ** 2) - reference_db:.1f}"
        value -= complex(*getattr(radio.applied, name))
    level_dbc = max(db(abs(value) ** 2 - found.uncertainty**2) - reference_db, _NOTHING_DBC)
    floor_dbc = db(found.uncertainty**2) - reference_db
    yield Entry(f"{name}_dbc", level_dbc, "measured", f"{note}; noise at {floor_dbc:.0f}")
    yield Entry(f"{name}_deg", math.degrees(cmath.phase(value)), "measured")


def _older_line(report: Report, iq: Iq, name: str) -> Entry:
    """Without a phase, and without saying what a link test applies."""
    corrected = bool(report.stored) and report.channel != "simulated"
    levels = getattr(iq, f"{'corrected_' * corrected}{name}_dbc")
    level = levels if isinstance(levels, Level) else levels[0]
    note = "left by the stored correction" if corrected else "as found"
    return measured(f"{name}_dbc", level, note=note)
