"""The USRP driver on the real gr-uhd and libuhd, against emulated B210s and B200minis."""

from dataclasses import replace

import numpy as np
import pytest

from sim_backend.emulators.b2xx.emulator import RX_FULL_SCALE_DBM, TX_FULL_SCALE_DBM
from sim_backend.emulators.real_time import CABLE_LOSS_DB
from testbed.core.errors import BenchError
from testbed.core.radio import Flags, RadioSettings
from tests.drivers.usrp_rig import LEAD, PPS, SHOT, Rig, burst, fit, of_profile, power_db
from tests.drivers.waiting import eventually

pytestmark = pytest.mark.radio_stack

SETTINGS = RadioSettings(carrier_hz=2.437e9, sample_rate_hz=1e6, tx_gain_db=70, rx_gain_db=30)
LINK_DB = TX_FULL_SCALE_DBM + 70 + 30 - CABLE_LOSS_DB - RX_FULL_SCALE_DBM


@pytest.fixture(scope="module")
def opened():
    """They have just been plugged in, and are all opened at once."""
    options = PPS | {"rx_channels": [0, 1]}, PPS, PPS | {"lo_offset_hz": 6e5, "tx_channel": 1}
    with Rig(*options, bench=of_profile("b210"), cold=True) as rig:
        rig.open()
        yield rig


@pytest.fixture
def rig(opened):
    opened.configure(SETTINGS)
    return opened


def test_radios_that_have_no_firmware_yet_are_opened_in_turn(opened):
    """The first search loads them all. One beside it would claim the radio that is being opened."""
    loads = [radio.read_back().log.count("Loading firmware image") for radio in opened.radios]
    assert sorted(loads) == [0, 0, 3]


def test_capabilities_are_a_b210s(opened):
    listener, sender, _ = (radio.capabilities for radio in opened.radios)
    assert (sender.tx_gain_db, sender.rx_gain_db) == ((0, 89.75), (0, 76))
    assert (listener.tx_channels, listener.rx_channels, sender.tx_channels) == (0, 2, 1)
    assert (listener.sample_rate_hz[1], sender.sample_rate_hz[1]) == (30.72e6, 61.44e6)
    assert sender.serial in opened.emulators[1].address


def test_two_bursts_sum_from_their_first_sample_to_their_last_on_both_channels(rig):
    first, second = burst(1, 300), burst(2, 300)
    for channel in rig.clean_shot({1: first, 2: second}, count=300):
        gains_db, residual_db = fit(channel, first, second)
        assert gains_db == pytest.approx([LINK_DB] * 2, abs=0.1)
        assert residual_db < -38


def test_a_shot_holds_nothing_of_the_one_before(rig):
    rig.clean_shot({1: burst(1)}, count=2000)
    assert power_db(rig.clean_shot({1: 0 * burst(1)}, count=200, after=50)) < -58


def test_the_phase_holds_from_shot_to_shot_with_an_offset_oscillator(rig):
    gains = [
        np.vdot(burst(1), rig.clean_shot({2: burst(1)}, count=5000, after=at)[0, at : at + 4000])
        for at in (0, 137, 999)
    ]
    assert np.abs(np.angle(np.array(gains) / gains[0], deg=True)).max() < 10


def test_the_receivers_image_stays_put(rig):
    sent = burst(1, 20_000)
    heard = rig.clean_shot({1: sent}, count=20_000)[0]
    assert fit(heard, sent, sent.conj())[0][1] < LINK_DB - 50


def test_it_changes_its_master_clock_for_another_rate(rig):
    for rate_hz in (20e6, 1.92e6):
        applied = rig.radios[1].configure(replace(SETTINGS, sample_rate_hz=rate_hz))
        tuning = rig.air.medium.stations[1].tx.tuning
        assert applied.sample_rate_hz == pytest.approx(rate_hz, rel=1e-7)
        assert tuning.sample_rate_hz == pytest.approx(applied.sample_rate_hz, rel=1e-12)
        assert tuning.carrier_hz == pytest.approx(SETTINGS.carrier_hz, abs=0.01)


def test_both_directions_end_on_the_carrier_after_a_calibration(rig):
    """Tuning far away calibrates the receiver, for which UHD borrows the transmitter's LO."""
    station = rig.air.medium.stations[1]
    for carrier_hz in (915e6, 2.437e9, 5.18e9, 2.412e9):
        rig.radios[1].configure(replace(SETTINGS, carrier_hz=carrier_hz))
        tuned_hz = [chain.tuning.carrier_hz for chain in (station.tx, station.rx)]
        assert tuned_hz == pytest.approx([carrier_hz] * 2, abs=0.01)


def test_a_late_burst_and_an_underflow_are_flagged(rig):
    rig.emulators[1].inject("late")
    assert rig.shot({1: burst(1)})[1] == [Flags(late=True)]
    rig.emulators[1].starve_bursts()
    assert rig.shot({1: burst(1, 9000)}, lead=3 * LEAD)[1] == [Flags(overflowed=True)]
    assert fit(rig.clean_shot({1: burst(2)})[0], burst(2))[1] < -35


def test_make_safe_withdraws_a_burst_that_the_radio_already_holds(rig):
    radio, emulator = rig.radios[1], rig.emulators[1]
    before = emulator.emission().bursts
    radio.transmit(SHOT, radio.now().tx + 60_000_000, burst(1))
    eventually(lambda: not emulator.emission().quiet)
    radio.make_safe()
    eventually(lambda: emulator.emission().quiet and emulator.emission().attenuated)
    assert emulator.emission().bursts == before


def test_a_lost_reference_and_a_rejected_frequency_are_refused(rig):
    """It comes last, since UHD leaves the transceiver idle after that."""
    rig.emulators[1].inject("unlock")
    with pytest.raises(BenchError, match="10 MHz"):
        rig.shot({1: burst(1)})
    rig.emulators[1].inject("unlock", 0)
    rig.emulators[1].inject("reject-frequency")
    with pytest.raises(BenchError, match="does not lock at this frequency"):
        rig.radios[1].configure(replace(SETTINGS, carrier_hz=2.45e9))
    rig.emulators[1].inject("reject-frequency", 0)
