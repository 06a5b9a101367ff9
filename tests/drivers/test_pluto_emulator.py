"""The emulated Pluto, as programs other than our driver meet it."""

import errno
import subprocess

import numpy as np
import pytest

from sim_backend.emulators.pluto import PlutoEmulator, Unit, names
from testbed.core.errors import InputError
from testbed.core.units import db
from testbed.drivers.host import find_interpreter
from tests.drivers.pluto_rig import rig
from tests.drivers.waiting import eventually

pytestmark = pytest.mark.radio_stack

STOCK_SOURCE = """
import os, sys
from gnuradio import blocks, gr, iio

source = iio.fmcomms2_source_fc32(sys.argv[1], [True, True], 16384)
source.set_frequency(2_400_000_000)
source.set_samplerate(2_500_000)
source.set_gain_mode(0, "manual")
source.set_gain(0, 20)
source.set_filter_params("Auto", "", 0, 0)
source.set_samplerate(1_000_000)
top, sink = gr.top_block(), blocks.file_sink(gr.sizeof_gr_complex, sys.argv[2])
top.connect(source, blocks.head(gr.sizeof_gr_complex, 500_000), sink)
top.run()
sink.close()
os._exit(0)
"""


@pytest.fixture
def plutos():
    with rig(units=[Unit(), Unit()], simulation={"gain_error_db": 0, "dc_dbc": -300}) as plutos:
        yield plutos


def client(emulator):
    import adi

    sdr = adi.Pluto(emulator.address)
    sdr.sample_rate = 1_000_000
    sdr.rx_lo = sdr.tx_lo = 2_400_000_000
    sdr.gain_control_mode_chan0 = "manual"
    sdr.rx_hardwaregain_chan0 = 20
    sdr.rx_buffer_size = 10_000
    return sdr


def strongest_hz(samples):
    return np.fft.fftfreq(len(samples), 1e-6)[abs(np.fft.fft(samples)).argmax()]


def hears_tone(sdr, frequency_hz):
    samples = sdr.rx()
    return samples.std() > 20 and strongest_hz(samples) == pytest.approx(frequency_hz)


def test_a_tone_outlives_its_program_and_its_buffers_until_the_driver_opens(plutos):
    listener, emulator = client(plutos.emulators[0]), plutos.emulators[1]
    client(emulator).dds_single_tone(100_000, 0.5)
    try:
        eventually(lambda: hears_tone(listener, 100e3))
        plutos.open(1, streaming="pyadi")
        assert emulator.emission().quiet
        assert emulator.emission().attenuated
        eventually(lambda: listener.rx().std() < 2)
    finally:
        listener.rx_destroy_buffer()


def test_the_kernel_keeps_old_buffers_for_a_slow_reader(plutos):
    listener, talker = (client(emulator) for emulator in plutos.emulators)
    adc = listener.ctx.find_device("cf-ad9361-lpc")
    try:
        listener.rx()
        adc.reg_write(0x80000088, 0b100)
        eventually(lambda: adc.reg_read(0x80000088))
        talker.dds_single_tone(100_000, 0.5)
        assert all(listener.rx().std() < 2 for _ in range(4))
        eventually(lambda: hears_tone(listener, 100e3))
    finally:
        listener.rx_destroy_buffer()


def test_a_cyclic_buffer_repeats_and_an_unlocked_radio_is_off_frequency(plutos):
    listener, talker = (client(emulator) for emulator in plutos.emulators)
    talker.tx_cyclic_buffer = True
    try:
        talker.tx(2**14 * np.exp(-2j * np.pi * 0.05 * np.arange(1000)))
        eventually(lambda: hears_tone(listener, -50e3))
        plutos.emulators[1].inject("unlock")
        eventually(lambda: hears_tone(listener, -50e3 + 2e-6 * 2.4e9))
    finally:
        talker.tx_destroy_buffer()
        listener.rx_destroy_buffer()
    eventually(lambda: plutos.emulators[1].emission().quiet)


def test_gnu_radios_own_pluto_source_hears_a_tone(plutos, tmp_path):
    client(plutos.emulators[1]).dds_single_tone(100_000, 0.5)
    arguments = [STOCK_SOURCE, plutos.emulators[0].address, tmp_path / "samples"]
    subprocess.run([find_interpreter("iio"), "-c", *arguments], check=True, timeout=60)
    samples = np.fromfile(tmp_path / "samples", np.complex64)
    assert strongest_hz(samples) == pytest.approx(100e3, abs=100)
    assert db(np.percentile(abs(samples), 95) ** 2) == pytest.approx(-6 + 7 - 10 - 40 + 20, abs=0.5)


def test_what_a_pluto_rejects_is_rejected(plutos):
    import iio

    context = iio.Context(plutos.emulators[0].address)
    phy = context.find_device("ad9361-phy")
    for channel, output, name, value, code in [
        ("voltage0", False, "sampling_frequency", "1000000", errno.EINVAL),
        ("voltage0", False, "hardwaregain", "20", errno.EOPNOTSUPP),
        ("voltage0", True, "hardwaregain", "1", errno.EINVAL),
        ("altvoltage1", True, "frequency", "5800000000", errno.EINVAL),
        ("altvoltage1", True, "frequency", "2.4e9", errno.EINVAL),
        ("altvoltage1", True, "external", "1", errno.ENODEV),
        ("voltage0", True, "rf_port_select", "B", errno.EINVAL),
    ]:
        with pytest.raises(OSError) as refusal:
            phy.find_channel(channel, output).attrs[name].value = value
        assert refusal.value.errno == code


def test_what_a_pluto_clamps_is_clamped(plutos):
    sdr = client(plutos.emulators[0])
    sdr.rx_rf_bandwidth = 50_000_000
    sdr.rx_hardwaregain_chan0, sdr.tx_hardwaregain_chan0 = -20, -10.2
    assert (sdr.rx_rf_bandwidth, sdr.rx_hardwaregain_chan0) == (20e6, -3)
    assert sdr.tx_hardwaregain_chan0 == -10
    sdr.rx_lo = 915_000_000
    assert sdr.rx_hardwaregain_chan0 == -1


def test_a_tone_is_not_heard_while_either_lo_is_powered_down(plutos):
    listener = client(plutos.emulators[0])
    client(plutos.emulators[1]).dds_single_tone(100_000, 0.5)
    try:
        for emulator, direction in zip(plutos.emulators, ("rx", "tx"), strict=True):
            eventually(lambda: hears_tone(listener, 100e3))
            emulator.power_down_lo(direction)
            eventually(lambda: listener.rx().std() < 2)
            emulator.write(names.POWERDOWN[direction], 0)
    finally:
        listener.rx_destroy_buffer()


def test_it_listens_on_loopback_only(plutos):
    with pytest.raises(InputError, match="loopback"):
        PlutoEmulator(plutos.air, 0, "")
