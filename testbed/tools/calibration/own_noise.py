"""The noise that each radio adds itself, apart from what reaches the server's antenna."""

import math
from dataclasses import replace

import numpy as np
from scipy import fft

from testbed.core.units import Array, db, from_db
from testbed.net.messages import SERVER_RADIO
from testbed.tools.calibration.figures import DB_PER_NEPER, Figures, figure
from testbed.tools.calibration.levels import NOISE_SAMPLES, listen
from testbed.tools.calibration.raw_sounder import RawSounder

_TURNED_DOWN_DB = (10.0, 30.0)
_SURE_SIGMAS = 5.0
_LOOKS = 5
_SEGMENT = 512
_SCATTER = 2.5 / math.sqrt(NOISE_SAMPLES)
"""Of a difference of two floors, as a share of the floor."""


def of_the_server(sounder: RawSounder) -> Figures:
    """Its converter's rounding is left out. Under an overlay all of its floor is its own, and
    elsewhere what stays when its gain is turned down. Without room for that, nothing is given."""
    link = sounder.link
    server = link.states[SERVER_RADIO]
    rounding, floor = server.capabilities.rounding_power, _floor(listen(sounder)[0])
    if link.wiring.channel == "overlay":
        return _own(floor - rounding, _SCATTER * floor)
    room_db = min(
        server.settings.rx_gain_db - server.capabilities.rx_gain_db[0], _TURNED_DOWN_DB[1]
    )
    if room_db < _TURNED_DOWN_DB[0]:
        return {}
    lower = replace(server.settings, rx_gain_db=server.settings.rx_gain_db - room_db)
    link.configure({SERVER_RADIO: lower})
    share = from_db(link.states[SERVER_RADIO].settings.rx_gain_db - server.settings.rx_gain_db)
    quiet = _floor(listen(sounder)[0])
    link.configure({SERVER_RADIO: server.settings})
    # A converter that noise does not dither rounds by up to three times its usual power.
    unsure = _SCATTER * quiet + 2 * rounding / _SURE_SIGMAS
    return _own((quiet - share * floor) / (1 - share) - rounding, unsure)


def of_a_sender(sounder: RawSounder, radio: int) -> Figures:
    """What the server's floor gains while the radio sends zeros. An interferer raises the floor
    too, so if anything shows, the median of several looks counts."""
    looks = [_look(sounder, radio)]
    if looks[0][0] > _SURE_SIGMAS * looks[0][1]:
        looks += [_look(sounder, radio) for _ in range(_LOOKS - 1)]
    return _own(*np.median(looks, axis=0).tolist())


def _look(sounder: RawSounder, radio: int) -> tuple[float, float]:
    sending = _floor(sounder.capture(radio, np.zeros(NOISE_SAMPLES)).samples[0])
    rounding = sounder.link.states[SERVER_RADIO].capabilities.rounding_power
    silent = max(_floor(listen(sounder)[0]), rounding)
    gain = (sounder.found[radio].gain / sounder.amplitudes[radio]) ** 2
    return (sending - silent) / gain, _SCATTER * silent / gain


def _floor(samples: Array) -> float:
    """The median of the spectrum, which a line does not raise."""
    window = np.blackman(_SEGMENT)
    spectra = np.abs(fft.fft(samples.reshape(-1, _SEGMENT) * window)) ** 2
    return float(np.median(spectra.mean(axis=0)) / np.sum(window**2))


def _own(power: float, unsure: float) -> Figures:
    """``None``, with the least that would have shown, if it is not clear of its error."""
    if power <= _SURE_SIGMAS * unsure:
        return {"own_dbfs": None, "own_below_dbfs": db(_SURE_SIGMAS * unsure)}
    return {"own_dbfs": figure(db(power), DB_PER_NEPER / 2 * unsure / power)}
