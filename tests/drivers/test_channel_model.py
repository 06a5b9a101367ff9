"""An outside check: the medium against GNU Radio's ``channel_model``."""

import numpy as np
import pytest

from testbed.core.config.bench import Modem
from testbed.core.units import db, energy
from testbed.modem.ofdm import Ofdm
from testbed.modem.preamble import preamble
from tests.support import gnu_radio_channel, tuned_medium

pytestmark = pytest.mark.radio_stack
ECHO = [{"delay_s": 3e-6, "power_db": -6.0}]


@pytest.mark.parametrize(("ppm", "echoes"), [(25.0, []), (0.0, ECHO), (25.0, ECHO)])
def test_offset_drift_and_multipath_agree(ppm, echoes, tmp_path):
    # GNU Radio's interpolator is specified up to a quarter of the sample rate.
    narrow = Ofdm(Modem(subcarriers=100))
    samples = np.concatenate([preamble(narrow, k) for k in range(16)])
    impulse = tuned_medium(echoes=echoes)
    impulse.emit(1, 0, np.array([0.5], np.complex64))
    taps = impulse.render(0, 0, 4)[0] / 0.5
    air = tuned_medium(clock="free", oscillator_ppm=ppm, echoes=echoes)
    air.emit(1, 0, samples)
    ours = air.render(0, 0, len(samples))[0]

    listener, sender = (1 + station.oscillator.error_ppm * 1e-6 for station in air.stations)
    assert ppm == 0 or abs(sender - listener) * len(samples) > 0.5, "the drift must show"
    offset = 2400 * (sender - listener) / listener
    theirs, _ = gnu_radio_channel(tmp_path, samples, taps, offset, sender / listener)
    # Its output leads by three samples, and starts at another phase.
    theirs, ours = theirs[100:65_000], ours[103:65_003]
    theirs = theirs * np.exp(1j * np.angle(np.vdot(theirs, ours)))
    print(f"{db(energy(ours - theirs) / energy(ours)):.1f} dB")
    assert db(energy(ours - theirs) / energy(ours)) < -35
