"""The USRP driver on the real gr-uhd and libuhd, against emulated N210s that stay healthy."""

import re
from dataclasses import replace

import numpy as np
import pytest

from sim_backend.emulators.n210.registers import RX_FULL_SCALE_DBM, TX_FULL_SCALE_DBM
from sim_backend.emulators.real_time import CABLE_LOSS_DB
from testbed.core.errors import BenchError
from testbed.core.radio import Flags
from tests.drivers.usrp_rig import LEAD, PPS, SETTINGS, SHOT, Rig, burst, fit, power_db
from tests.drivers.waiting import eventually

pytestmark = pytest.mark.radio_stack

# A fault that is tested for must not be masked by a burst that a busy computer made late.
SURE_LEAD = 3 * LEAD


@pytest.fixture(scope="module")
def opened():
    two_channels = {"rx_subdev": "A:0 A:0", "rx_channels": [0, 1]}
    with Rig(PPS, PPS | {"lo_offset_hz": 3e6}, PPS | two_channels) as rig:
        # The window that an emulator offers where the kernel's socket buffers are the default.
        small = re.sub(r"send_buff_size=\d+", "send_buff_size=106496", rig.specs[1].address)
        rig.specs[1] = rig.specs[1].model_copy(update={"address": small})
        rig.open()
        yield rig


@pytest.fixture
def rig(opened):
    opened.configure()
    return opened


def link_db(settings):
    gains_db = settings.tx_gain_db + settings.rx_gain_db
    return TX_FULL_SCALE_DBM + gains_db - CABLE_LOSS_DB - RX_FULL_SCALE_DBM


def test_capabilities_come_from_the_device(opened):
    capabilities = opened.radios[2].capabilities
    assert (capabilities.tx_gain_db, capabilities.rx_gain_db) == ((0, 31.5), (0, 38))
    assert (capabilities.timing, capabilities.rx_channels) == ("timed", 2)


def test_two_timed_bursts_sum_on_the_exact_sample_at_a_third_radio(rig):
    first, second = burst(1, 60_000), burst(2, 60_000)
    heard = rig.clean_shot({1: first, 2: second}, count=60_000)
    gains_db, residual_db = fit(heard[0], first, second)
    assert gains_db == pytest.approx([link_db(SETTINGS)] * 2, abs=0.1)
    assert residual_db < -45


def test_every_receive_channel_hears_the_burst(rig):
    heard = rig.clean_shot({0: burst(1)}, listener=2)
    assert heard.shape == (2, 4000)
    assert max(fit(channel, burst(1))[1] for channel in heard) < -45


def test_settings_are_read_back_and_act_on_the_medium(rig):
    asked = replace(SETTINGS, carrier_hz=2_412_345_678.0, tx_gain_db=20.2, rx_gain_db=3)
    applied = rig.configure(asked)[1]
    assert applied.tx_gain_db in (20.0, 20.5)
    assert applied.carrier_hz == pytest.approx(asked.carrier_hz, abs=0.1)
    for station in rig.air.medium.stations:
        for chain in (station.tx, station.rx):
            assert chain.tuning.carrier_hz == pytest.approx(asked.carrier_hz, abs=0.1)
    gains_db, _ = fit(rig.clean_shot({1: burst(1)})[0], burst(1))
    assert gains_db == pytest.approx([link_db(applied)], abs=0.1)


@pytest.mark.parametrize("carrier_hz", [868e6, 2.437e9, 2.45e9])
def test_the_phase_does_not_depend_on_when_a_burst_or_a_capture_starts(rig, carrier_hz):
    """The first two leave 2.44 kHz to the shifter, and radio 1 has an offset of its own."""
    rig.configure(replace(SETTINGS, carrier_hz=carrier_hz))
    gains = []
    for after in (0, 137, 1001):
        heard = rig.clean_shot({1: burst(1), 2: burst(2)}, count=6000, after=after)
        basis = np.concatenate([burst(1), burst(2)]).T
        gains.append(np.linalg.lstsq(basis, heard[0, after : after + 4000])[0])
    # The shifters' steps of 0.02 Hz leave the radios on carriers that differ by about as much.
    assert np.abs(np.angle(np.array(gains) / gains[0], deg=True)).max() < 15


def test_a_burst_arrives_whole_and_leaves_nothing_to_the_next_shot(rig):
    heard = rig.clean_shot({1: burst(1, 200)}, count=200)
    assert fit(heard[0], burst(1, 200))[1] < -40
    assert power_db(rig.clean_shot({1: 0 * burst(1)}, count=200, after=50)) < -65


def test_the_noise_of_a_silent_capture_lies_above_one_converter_step(rig):
    silence = rig.clean_shot({})
    assert min(silence.real.std(), silence.imag.std()) > rig.radios[0].capabilities.converter_step


def test_tuning_again_to_the_same_carrier_gives_another_phase(rig):
    before = rig.air.medium.stations[1].tx.phase_turns
    rig.radios[1].configure(SETTINGS)
    assert rig.air.medium.stations[1].tx.phase_turns != before


def test_a_radio_on_another_carrier_is_not_heard(rig):
    rig.radios[1].configure(replace(SETTINGS, carrier_hz=920e6))
    assert power_db(rig.clean_shot({1: burst(1)})) < -65


def test_samples_beyond_full_scale_are_limited_and_flagged(rig):
    _, sent = rig.shot({1: 6 * burst(1)}, lead=SURE_LEAD)
    assert sent == [Flags(clipped=True)]
    heard = rig.clean_shot({1: 6 * burst(1)})[0] / 10 ** (link_db(SETTINGS) / 20)
    assert 0.99 < np.abs(heard).min() < np.abs(heard).max() < 1.43, "limited, and not wrapped"
    assert fit(heard, burst(1))[1] < -10


def test_an_overdriven_receiver_is_flagged(rig):
    rig.configure(replace(SETTINGS, tx_gain_db=31.5, rx_gain_db=38))
    capture, _ = rig.shot({1: burst(1)}, lead=SURE_LEAD)
    assert capture.flags == Flags(clipped=True)


def test_a_tick_that_has_passed_is_late_and_nothing_goes_out(rig):
    before = rig.emulators[1].emission().bursts
    capture, sent = rig.shot({1: burst(1, 60_000)}, lead=-1000)
    assert [capture.flags, *sent] == [Flags(late=True)] * 2
    assert not capture.samples.any()
    assert rig.emulators[1].emission().bursts == before


def test_no_part_of_a_burst_that_reaches_the_radio_late_goes_out(rig):
    rig.emulators[1].inject("late")
    capture, sent = rig.shot({1: burst(1)})
    assert sent == [Flags(late=True)]
    assert power_db(capture.samples) < -65
    assert fit(rig.clean_shot({1: burst(2)})[0], burst(2))[1] < -45


def test_warm_up_bursts_are_silent_and_take_the_first_mishaps(rig):
    before = rig.emulators[1].emission().bursts
    rig.emulators[1].inject("late", 2)
    rig.radios[1].configure(SETTINGS)
    assert rig.emulators[1].emission().bursts == before
    assert rig.shot({1: burst(1)}, lead=SURE_LEAD)[1] == [Flags()]


def test_an_underflow_is_flagged(rig):
    rig.emulators[1].starve_bursts()
    assert rig.shot({1: burst(1)}, lead=SURE_LEAD)[1] == [Flags(overflowed=True)]
    assert fit(rig.clean_shot({1: burst(2)})[0], burst(2))[1] < -45


def test_lost_samples_are_zero_and_flagged_and_the_rest_keep_their_places(rig):
    rig.emulators[0].lose_packets(2)
    capture, _ = rig.shot({1: burst(1)}, lead=SURE_LEAD)
    assert capture.flags == Flags(overflowed=True)
    kept = capture.samples[0] != 0
    assert kept[0] and kept[-1] and 500 < np.sum(~kept) < 1000
    assert fit(capture.samples[0, kept], burst(1)[:, kept])[1] < -45


def test_stale_samples_are_never_returned(rig):
    rig.clean_shot({1: burst(1)})
    rig.emulators[0].inject("stale")
    capture, _ = rig.shot({1: burst(2)}, lead=SURE_LEAD)
    assert capture.flags == Flags(overflowed=True)
    assert not capture.samples.any()
    assert fit(rig.clean_shot({1: burst(3)})[0], burst(3))[1] < -45


def test_a_slip_moves_every_later_burst(rig):
    rig.emulators[1].inject("slip", 3)
    heard = [rig.clean_shot({1: burst(1)})[0] for _ in range(2)]
    rig.emulators[1].inject("slip", -3)
    assert max(fit(samples[3:], burst(1)[:, :-3])[1] for samples in heard) < -45


def test_a_rejected_frequency_is_refused_with_the_gain_down(rig):
    rig.emulators[1].inject("reject-frequency")
    with pytest.raises(BenchError, match="does not lock at this frequency"):
        rig.radios[1].configure(replace(SETTINGS, carrier_hz=2.4e9))
    rig.emulators[1].inject("reject-frequency", 0)
    assert rig.emulators[1].emission().attenuated
    with pytest.raises(BenchError, match="not configured"):
        rig.radios[1].transmit(SHOT, 0, burst(1))


def test_what_the_device_cannot_do_is_refused(rig):
    with pytest.raises(BenchError, match="outside this radio's range"):
        rig.radios[1].configure(replace(SETTINGS, carrier_hz=5.8e9))
    with pytest.raises(BenchError, match="finite"):
        rig.radios[1].transmit(SHOT, 0, np.nan * burst(1))
    with pytest.raises(BenchError, match="coherence_s"):
        rig.radios[1].receive(SHOT, 0, 2**21)
    with pytest.raises(BenchError, match=r"cannot sample at 1920000 Hz.*such as 1923076"):
        rig.radios[1].configure(replace(SETTINGS, sample_rate_hz=1.92e6))


def test_a_reference_lost_in_a_run_is_an_error_and_stays_one(rig):
    rig.emulators[1].inject("unlock")
    with pytest.raises(BenchError, match="10 MHz"):
        rig.shot({1: burst(1)})
    with pytest.raises(BenchError, match="10 MHz"):
        rig.radios[1].configure(SETTINGS)
    rig.emulators[1].inject("unlock", 0)
    rig.configure()
    assert fit(rig.clean_shot({1: burst(1)})[0], burst(1))[1] < -45


def test_make_safe_withdraws_a_burst_that_the_radio_already_holds(rig):
    radio, emulator = rig.radios[1], rig.emulators[1]
    before = emulator.emission().bursts
    radio.transmit(SHOT, radio.now().tx + 60_000_000, burst(1))
    radio.receive(SHOT, radio.now().rx + 60_000_000, 1000)
    eventually(lambda: not emulator.emission().quiet)
    radio.make_safe()
    radio.make_safe()
    eventually(lambda: emulator.emission().quiet)
    assert emulator.emission().attenuated
    assert emulator.emission().bursts == before
    rig.configure()
    assert fit(rig.clean_shot({0: burst(2)}, listener=1)[0], burst(2))[1] < -45


def test_the_read_back_names_the_radio_and_what_is_wrong_with_it(rig):
    """It comes last, since the radio's time drifts while its reference is gone."""
    radio = rig.radios[1]
    healthy = radio.read_back()
    assert healthy.faults == [] and "UHD" in healthy.log
    assert healthy.values["mboard_serial"] == radio.capabilities.serial
    assert len({each.capabilities.serial for each in rig.radios}) == 3
    assert float(healthy.values["tx_gain"]) == SETTINGS.tx_gain_db
    for fault, word in (("unlock", "10 MHz"), ("reject-frequency", "local oscillator")):
        rig.emulators[1].inject(fault)
        (finding,) = radio.read_back().faults
        rig.emulators[1].inject(fault, 0)
        assert word in finding
