"""A datatype that the samples contradict is doubted, and a right one never."""

import numpy as np
import pytest

from testbed.records.sigmf_metadata import parse_datatype
from testbed.tools.inspection.likely_type import better_type
from testbed.tools.inspection.text import as_text
from tests.recordings import report, write_pair

TIMES = np.arange(2048)
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=2 * len(TIMES)).view(complex)
QPSK = RANDOM.choice([-1.0, 1.0], 2 * len(TIMES)).view(complex)
USUAL = ("cf32_le", "cf64_le", "cf32_be", "ci16_le", "ci16_be", "ci8", "cu8")


def tone(turns):
    return np.exp(2j * np.pi * turns * TIMES)


def stored(samples, name):
    datatype, values = parse_datatype(name, name), np.asarray(samples, complex).view(float)
    if (kind := datatype.component.kind) != "f":
        top = datatype.full_scale
        values = np.clip(np.rint(values * top), -top, top - 1) + top * (kind == "u")
    return values.astype(datatype.component).tobytes()


def twelve_bits(samples):
    return np.clip(np.rint(2048 * samples.view(float)), -2048, 2047).view(complex)


def verdict(content, name, channels=1):
    return better_type(content, parse_datatype(name, name), channels)


@pytest.mark.parametrize("right", USUAL)
@pytest.mark.parametrize("samples", [0.05 * NOISE, 0.4 * tone(0.1234)], ids=["noise", "tone"])
def test_each_usual_type_is_named_when_stated_as_any_other(right, samples):
    verdicts = {name: verdict(stored(samples, right), name) for name in USUAL}
    assert verdicts == dict.fromkeys(USUAL, right) | {right: None}


@pytest.mark.parametrize(
    ("samples", "right", "stated"),
    [
        (twelve_bits(0.05 * NOISE), "cf64_le", "cf32_le"),
        (twelve_bits(0.05 * NOISE) / 32767, "cf32_le", "ci16_le"),
        (twelve_bits(0.05 * NOISE) / 32768, "ci16_le", "cf32_le"),
        (0.5 * tone(0.125), "cf64_le", "cf32_le"),
        (0.5 * tone(0.125), "cf32_le", "ci16_le"),
        (0.001 * NOISE, "cf32_le", "cf64_le"),
        (0.15 * NOISE, "cu8", "ci8"),
        (0.01 * NOISE, "cu16_le", "ci16_le"),
        (0.01 * NOISE, "ci16_le", "ci32_le"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_radios_and_scripts_write_is_named(samples, right, stated):
    assert verdict(stored(samples, right), stated) == right


RIGHT = {
    "zeros": 0 * NOISE,
    "a constant": 0 * NOISE + 0.3,
    "DC and weak noise": 0.5 + 0.002 * NOISE,
    "a short cycle": 0.9 * tone(0.1),
    "a full-scale tone": tone(0.0371),
    "a clipped cycle": 4 * tone(0.1),
    "a clipped tone": 1.3 * tone(0.1234),
    "clipped noise": 10 * NOISE,
    "12 bits": twelve_bits(0.3 * NOISE) / 32768,
    "12 bits, clipped and shifted": twelve_bits(NOISE) / 2048,
    "an RTL-SDR's floats": (np.rint(3 * NOISE) + 0.5 + 0.5j) / 127.5,
    "symbols": 0.5 * QPSK,
    "noisy symbols": 0.5 * QPSK + 0.01 * NOISE,
    "symbols at the rails": QPSK + 0.02 * NOISE,
    "I alone": 0.1 * np.abs(NOISE),
    "Q alone": 0.1j * NOISE.real,
    "a weak Q": 0.25 * NOISE.real + 0.0025j * NOISE.imag,
    "zeros between samples": 0.1 * NOISE * (TIMES % 2),
    "bursts": 0.1 * NOISE * (TIMES // 300 % 3 == 1),
    "a decay to nothing": 0.8 ** (TIMES % 1000) * (0.8 + 0.4j),
}


@pytest.mark.parametrize("samples", RIGHT.values(), ids=RIGHT)
def test_a_right_type_is_never_doubted(samples):
    names = ("cf32_le", "cf64_le", "ci16_le", "ci8", "cu8")
    assert [verdict(stored(samples, name), name) for name in names] == [None] * len(names)


def test_a_dead_channel_is_no_wider_type():
    both = np.stack([0.01 * NOISE, 0 * NOISE], axis=1).ravel()
    assert verdict(stored(both, "ci16_le"), "ci16_le", channels=2) is None


def test_the_report_doubts_the_type_and_its_remedy_ends_the_doubt(tmp_path):
    late = np.r_[np.zeros(150_001), 0.05 * NOISE, np.zeros(50_000)].astype("<c8")
    content = stored(late, "cf64_le")
    doubted = report(write_pair(tmp_path / "a", content, "cf32_le"))
    (warning,) = doubted["warnings"]
    assert warning.endswith("set core:datatype to cf64_le")
    assert doubted["likely_datatype"] == "cf64_le" and "look like cf64_le" in as_text(doubted)
    bare = report(tmp_path / "a.sigmf-data", datatype="ci16_le", sample_rate_hz=1e6)
    assert bare["warnings"][0].endswith("set --datatype to cf64_le")
    mended = report(write_pair(tmp_path / "a", content, "cf64_le"))
    assert (mended["likely_datatype"], mended["warnings"]) == (None, [])


def test_absurd_floats_are_doubted_even_with_no_type_to_name(tmp_path):
    for samples in (np.full(8, 1e30, "<c8"), np.full(8, 1e-40, "<c8")):
        (warning,) = report(write_pair(tmp_path / "a", samples.tobytes()))["warnings"]
        assert "is the datatype right?" in warning
