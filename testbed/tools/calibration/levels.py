"""The noise floor, and the range of levels over which a link is linear."""

import math

import numpy as np

from testbed.core.errors import BenchError
from testbed.core.units import Array, amplitude, db
from testbed.link.shots import LATE_REMEDY, Attempts
from testbed.modem.peaks import strongest_tone
from testbed.net.messages import SERVER_RADIO
from testbed.tools.calibration.compression import compression_point
from testbed.tools.calibration.figures import DB_PER_NEPER, Figures, figure
from testbed.tools.calibration.raw_sounder import CLIPPED_REMEDY, RawSounder

NOISE_SAMPLES = 65536
_STEP_DB = 3.0
_LEVELS_DBFS = np.arange(-60.5, 0, _STEP_DB)
_STEP_SAMPLES = 2048
_SETTLING_SAMPLES = 128
_TONE_TURNS = 0.0313
_TOLERANCE_DB = 1.0
_ROUNDING_BEND = 0.15
_MAX_OVERDRIVE_DB = 6.0
"""The server's converter is not driven further than this above its full scale."""


def listen(sounder: RawSounder) -> Array:
    """``[channels, samples]``, with every radio silent."""
    attempts = Attempts(sounder.shots, "listening")
    while (fired := sounder.fire(NOISE_SAMPLES, lambda _tick: [])).trouble:
        attempts.failed(fired.trouble, LATE_REMEDY)
    if fired.clipped:
        raise BenchError(f"the server clipped while every radio was silent; {CLIPPED_REMEDY}")
    return fired.heard.samples


def noise_floor(sounder: RawSounder) -> Figures:
    """For each receive channel, over the whole sampled band and without DC."""
    link = sounder.link
    unsure = DB_PER_NEPER / 2 / math.sqrt(NOISE_SAMPLES)
    powers_db = [db(float(power)) for power in listen(sounder).var(axis=1)]
    figures: Figures = {"power_dbfs": [figure(power, unsure) for power in powers_db]}
    if link.wiring.channel != "overlay":  # Whose full scale is the experiment's, not the radio's.
        server = link.states[SERVER_RADIO]
        full_scale_dbm = server.capabilities.rx_full_scale_dbm - server.settings.rx_gain_db
        to_density = full_scale_dbm - db(link.sample_rate_hz)
        figures["density_dbm_per_hz"] = [figure(power + to_density, unsure) for power in powers_db]
    if link.wiring.channel == "simulated":
        figures["nominal_dbfs"] = link.config.experiment.link.noise_psd_dbm_per_hz - to_density
    return figures


def linear_range(sounder: RawSounder, radio: int) -> Figures:
    """A tone climbs a staircase. The range is where its gain is within 1 dB of that at the modem's
    full power, and where noise would let a departure of 1 dB be seen."""
    if radio not in sounder.found:
        sounder.find(radio)
    levels_db = _LEVELS_DBFS[_LEVELS_DBFS + db(sounder.found[radio].gain ** 2) <= _MAX_OVERDRIVE_DB]
    count = len(levels_db) * _STEP_SAMPLES
    tone = np.exp(1j * math.tau * _TONE_TURNS * np.arange(count))
    sent = np.repeat([amplitude(level) for level in levels_db], _STEP_SAMPLES) * tone
    samples = sounder.capture(radio, sent, may_clip=True).samples
    steps = samples[0].reshape(-1, _STEP_SAMPLES)[:, _SETTLING_SAMPLES:-_SETTLING_SAMPLES]
    step = sounder.link.states[SERVER_RADIO].capabilities.converter_step
    unclipped = np.maximum(np.abs(steps.real), np.abs(steps.imag)).max(axis=1) < 1 - 1.5 * step
    steps = steps - steps[0].mean()

    reference = int(np.abs(levels_db + sounder.link.modem.backoff_db).argmin())
    turns = float(strongest_tone(steps[reference]))
    steady = np.exp(-1j * math.tau * turns * np.arange(steps.shape[1]))
    outputs = np.abs(steps @ steady)
    outputs = np.maximum(outputs / steps.shape[1], 1e-12)
    noise_power = float(np.var(steps[0] * steady))
    unsure_db = DB_PER_NEPER * math.sqrt(noise_power / 2 / steps.shape[1]) / outputs
    gains_db = 20 * np.log10(outputs) - levels_db
    errors_db = gains_db - gains_db[reference]
    visible = unsure_db < _TOLERANCE_DB / 3
    low, high = _run_around(visible & (np.abs(errors_db) < _TOLERANCE_DB), reference)
    # Rounding bends the gain of a tone that spans few of the sender's steps, and so does its end.
    step = sounder.link.states[radio].capabilities.converter_step
    sizes = 10 ** (levels_db / 20)
    bent_db = DB_PER_NEPER * _ROUNDING_BEND * (step / sizes) ** 1.5
    usable = visible & unclipped & (sizes < 1 - step)
    unsure_db = np.hypot(unsure_db, bent_db)
    return {
        "compression_dbfs": compression_point(
            *(x[usable] for x in (levels_db, gains_db, unsure_db))
        ),
        "from_dbfs": figure(levels_db[low], _STEP_DB / 2),
        "to_dbfs": figure(levels_db[high], _STEP_DB / 2),
        "compresses": high < len(levels_db) - 1,
        "curve": {
            "level_dbfs": levels_db[visible].tolist(),
            "gain_error_db": errors_db[visible].round(3).tolist(),
        },
    }


def _run_around(good: Array, index: int) -> tuple[int, int]:
    bad = np.flatnonzero(~good)
    low = bad[bad < index].max(initial=-1) + 1
    return int(low), int(bad[bad > index].min(initial=len(good)) - 1)
