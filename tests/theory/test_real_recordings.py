"""The modem and ``inspect`` on what real radios recorded."""

import numpy as np
import pytest
import sigmf

from testbed.modem.preamble import find_bursts
from tests.recordings import findings, real_recording

RATE_HZ = 20e6


def symbol(subcarriers, signs, scale):
    bins = np.zeros(64, complex)
    bins[subcarriers] = [scale * {"+": 1, "-": -1}[sign] for sign in signs]
    return np.fft.ifft(bins).astype(np.complex64)


# The training fields of IEEE 802.11a.
SHORT = symbol(np.r_[-24:0:4, 4:25:4], "+-+--+--++++", (1 + 1j) * np.sqrt(13 / 6))
LONG = symbol(np.r_[-26:0, 1:27], "++--++-+-++++++--++-+-+++++--++-+-+-----++--+-+-++++", 1)
TRAINING = np.r_[np.tile(SHORT[:16], 10), LONG[32:], LONG, LONG]
PARTS = {"both fields": 0, "the long field": 160, "the two long symbols": 192}


@pytest.mark.parametrize("any_offset", [False, True])
@pytest.mark.parametrize("skipped", PARTS.values(), ids=PARTS)
def test_the_detector_finds_the_wifi_bursts_and_their_offset(skipped, any_offset):
    path = real_recording("wifi-cabled-20msps.ci16")
    samples = np.fromfile(path, "<i2").astype(np.float32).view(np.complex64) / 32768
    found = find_bursts(samples, TRAINING[skipped:], any_offset=any_offset)
    found.sort(key=lambda one: one.start)

    # Neither reference knows the training sequence: where the power rises out of silence, and the
    # phase between the two long symbols.
    loud = np.flatnonzero(np.abs(samples) > 0.03)
    onsets = loud[np.diff(loud, prepend=-99) > 12]
    pairs = [samples[onset + 184 : onset + 312].reshape(2, 64) for onset in onsets]
    offsets_hz = [np.angle(np.vdot(*pair)) / (2 * np.pi * 64) * RATE_HZ for pair in pairs]

    assert len(found) == len(onsets) == 19
    assert [one.start - skipped for one in found] == pytest.approx(onsets, abs=6)
    measured_hz = [one.turns_per_sample * RATE_HZ for one in found]
    assert measured_hz == pytest.approx(offsets_hz, abs=2000)
    assert np.mean(measured_hz) == pytest.approx(-35e3, abs=1000)


def test_a_template_that_repeats_is_not_placed_a_period_away():
    template = TRAINING[192:]
    rng = np.random.default_rng(0)
    samples = (rng.normal(size=(20, 1000)) + 1j * rng.normal(size=(20, 1000))) * 0.003
    samples[:, 100:420] += TRAINING
    starts = sorted(one.start for one in find_bursts(samples.ravel(), template))
    assert starts == pytest.approx(292 + 1000 * np.arange(20), abs=0.05)


def test_inspect_doubts_every_usual_datatype_of_the_wifi_recording_but_its_own():
    path = real_recording("wifi-cabled-20msps.ci16")
    assert findings(path, datatype="ci16_le").likely_datatype is None
    for wrong in ("cf32_le", "cf64_le", "ci16_be", "cu16_le", "ci8", "cu8"):
        assert findings(path, datatype=wrong).likely_datatype == "ci16_le"


def test_inspect_reads_the_nb_iot_recording():
    path = real_recording("nb-iot-uplink.sigmf-meta")
    found = findings(path)
    report, samples = found.report(), sigmf.fromfile(path).read_samples().astype(complex)
    assert report["checksum_matches"] and not report["warnings"] and not report["damage"]
    assert (report["samples"], report["sample_rate_hz"]) == (len(samples), 640e3)
    (channel,) = report["channels"]
    assert channel["level_dbfs"] == pytest.approx(10 * np.log10(np.mean(np.abs(samples) ** 2)))
    assert complex(*channel["dc"]) == pytest.approx(samples.mean())

    # The spectrogram is strongest where the recording's author says that each burst is.
    spectrogram, frequencies = found.levels.spectrogram, found.levels.frequencies
    assert len(report["annotations"]) == 19
    for note in report["annotations"]:
        row = (note["sample_start"] + note["sample_count"] // 2) * len(spectrogram) // len(samples)
        strongest_hz = report["frequency_hz"] + frequencies[spectrogram[row].argmax()]
        assert note["freq_lower_edge"] < strongest_hz < note["freq_upper_edge"]
