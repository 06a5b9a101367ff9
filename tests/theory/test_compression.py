"""The amplifier against Bussgang's theorem, and what the server measures of it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate

from sim_backend.analog import compress
from testbed.core.seeds import complex_normal
from testbed.core.units import amplitude, db, energy, from_db
from testbed.modem.ofdm import Placement
from testbed.modem.tone import tone
from testbed.net import messages as m
from tests.busy_band import carrying, link_config

IN_BAND = 192 / 256


def bussgang(drive):
    """The gain, the distortion against the output, and the bend, for Gaussian samples of this
    power over the 1 dB point's."""

    def mean(function):
        def weighted(power):
            gain = (1 + (10**0.2 - 1) * (drive * power) ** 2) ** -0.25
            return function(power, gain) * np.exp(-power)

        return integrate.quad(weighted, 0, 60)[0]

    gain = mean(lambda power, gain: power * gain)
    distortion = mean(lambda power, gain: power * gain**2) / gain**2 - 1
    return gain, distortion, mean(lambda power, gain: power * (2 - power) * gain) / 2 / gain


@pytest.mark.parametrize("back_off_db", [-6, 0, 6])
def test_gain_and_distortion_are_bussgangs(back_off_db):
    sent = complex_normal(np.random.default_rng(0), 1_000_000)
    out = compress(sent, amplitude(back_off_db))
    gain, distortion, _ = bussgang(from_db(-back_off_db))
    assert np.vdot(sent, out) / energy(sent) == pytest.approx(gain, abs=0.002)
    assert db(energy(out / gain - sent) / energy(sent)) == pytest.approx(db(distortion), abs=0.2)


@pytest.mark.parametrize("channel", ["simulated", "overlay"])
def test_a_tone_loses_one_decibel_at_the_stated_level(channel):
    with carrying(channel, link_config(snr_db=25.0, compression_db=-2.0)) as (uplink, _):
        uplink.survey()
        link = uplink.link

        def gain_db(over_limit_db):
            size = link.ofdm.full_power * amplitude(over_limit_db) / link.trims[0]
            sent = tone(0.05, 20_000) * np.float32(size)

            def bursts_at(tick):
                return [m.Burst(0, Placement(link.alignments[0].place(tick).tick), [], sent)]

            fired = uplink.shots.fire("survey", 0, None, m.RawFrame(20_000), bursts_at)
            heard = np.vdot(sent[500:-500], fired.heard.samples[0, 500:-500])
            return db(abs(heard) ** 2 / size**4)

        assert gain_db(-2) - gain_db(-16) == pytest.approx(-1, abs=0.06)


@pytest.mark.parametrize("channel", ["simulated", "overlay"])
@pytest.mark.parametrize(("compression_db", "snr_db"), [(None, 20), (3, 10), (0, -6), (-4, 10)])
def test_pilots_show_the_bend_also_below_the_noise(channel, compression_db, snr_db):
    config = link_config(snr_db=snr_db, compression_db=compression_db)
    modem = config.bench.modem.model_copy(update={"pilot_snr_db": 30.0})
    config = replace(config, bench=config.bench.model_copy(update={"modem": modem}))
    with carrying(channel, config) as (uplink, _):
        uplink.survey()
        found = [uplink.sounder.sound(index + 1).estimates.bends for index in range(20)]
        drive = IN_BAND * np.mean(uplink.sounder.state()["pilot_amplitudes"]) ** 2
    bends, variances = np.concatenate(found).T
    expected = 0 if compression_db is None else bussgang(drive / from_db(compression_db))[2]
    assert bends.mean() == pytest.approx(expected, rel=0.1, abs=4 * np.sqrt(variances.mean() / 40))
    if compression_db is None:
        assert bends.var() == pytest.approx(variances.mean(), rel=0.7)
