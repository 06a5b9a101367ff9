"""Anyone's SigMF: every way of storing it, what is measured of it, and what is wrong with it."""

import json
import shutil
import tarfile

import numpy as np
import pytest
import sigmf
from scipy.signal import welch

from testbed.core.errors import InputError
from testbed.records.recording import bare_recording
from testbed.tools.inspection import levels
from testbed.tools.inspection.plot import check_plot_path, plot_findings
from testbed.tools.inspection.text import as_text
from tests.recordings import all_of, findings, report, write_pair
from tests.support import cli, cli_json

WIDE = [
    kind + order for kind in ("f32", "f64", "i16", "i32", "u16", "u32") for order in ("_le", "_be")
]
DATATYPES = [field + kind for field in "cr" for kind in ("i8", "u8", *WIDE)]


def tone(amplitude=0.5, turns=0.125, count=4096):
    return (amplitude * np.exp(2j * np.pi * turns * np.arange(count))).astype("<c8")


def noise(count, rms):
    return (
        (np.random.default_rng(1).normal(size=2 * count) * rms / 2**0.5).astype("<f4").view("<c8")
    )


@pytest.mark.parametrize("datatype", DATATYPES)
def test_every_datatype_reads_as_the_sigmf_package_reads_it(tmp_path, datatype):
    kind, bits = datatype[1], int(datatype[2:].split("_")[0])
    signal = np.stack([tone(0.5, 0.125) + 0.0625, tone(0.25, 0.25)], axis=1)
    values = signal.view("<f4") if datatype[0] == "c" else signal.real
    if kind != "f":
        values = np.round((values.astype(float) + (kind == "u")) * 2 ** (bits - 1))
    stored = values.astype(f"{'>' if datatype.endswith('be') else '<'}{kind}{bits // 8}")
    path = write_pair(tmp_path / "a", stored.tobytes(), datatype, num_channels=2)
    np.testing.assert_allclose(all_of(path).T, sigmf.fromfile(path).read_samples(), atol=1e-6)

    first, second = report(path)["channels"]
    assert second["level_dbfs"] == pytest.approx(-12.04 if datatype[0] == "c" else -15.05, abs=0.01)
    assert first["dc"] == pytest.approx([0.0625, 0], abs=1e-3)
    assert (first["strongest_hz"], second["strongest_hz"]) == (125e3, 250e3)


@pytest.mark.parametrize("datatype", ["cf32_le", "rf32_le"])
def test_the_spectrum_across_blocks_is_scipys(tmp_path, datatype):
    samples = noise(300_001, 0.01) + tone(0.1, -0.2, 300_001)
    samples = samples if datatype[0] == "c" else samples.real
    measured = findings(write_pair(tmp_path / "a", samples.tobytes(), datatype)).levels
    window = np.sin(np.pi * (np.arange(1024) + 0.5) / 1024) ** 2
    one_side = datatype[0] == "r"
    frequencies, density = welch(samples, 1e6, window, detrend=False, return_onesided=one_side)
    order = np.argsort(frequencies)
    assert measured.frequencies == pytest.approx(frequencies[order])
    assert measured.spectra[0] == pytest.approx(density[order], rel=1e-3, abs=0)


def test_clipping_is_counted_also_in_a_converter_narrower_than_the_file(tmp_path):
    loose = np.round(noise(200_000, 1000).view("<f4"))
    clipped = np.clip(loose, -2048, 2047).astype("<i2")
    share = np.mean((np.abs(clipped) >= 2047).reshape(-1, 2).any(axis=1))
    low = write_pair(tmp_path / "low", clipped.tobytes(), "ci16_le")
    high = write_pair(tmp_path / "high", (clipped * 16).tobytes(), "ci16_le")
    assert "-2048 or 2047" in report(low)["warnings"][0]
    for result in (report(low, full_scale=2048), report(high)):
        assert result["channels"][0]["clipped_share"] == pytest.approx(share)
        assert "reaches full scale" in result["warnings"][0]
    for quiet in (loose, np.round(loose / 2000)):
        assert not report(write_pair(tmp_path / "b", quiet.astype("<i2").tobytes(), "ci16_le"))[
            "warnings"
        ]
    assert "give --full-scale" in report(write_pair(tmp_path / "c", loose.tobytes()))["warnings"][0]


@pytest.mark.parametrize("offset", [0, 7000])
def test_header_and_trailing_bytes_are_left_out(tmp_path, offset):
    samples = noise(900, 0.1)
    content = b"abc" + samples[:500].tobytes() + b"defgh" + samples[500:].tobytes() + b"the end"
    segments = [
        {"sample_start": offset, "header_bytes": 3},
        {"sample_start": offset + 200},
        {"sample_start": offset + 500, "header_bytes": 5},
    ]
    path = write_pair(
        tmp_path / "a", content, captures=segments, dataset="a.bin", trailing_bytes=7, offset=offset
    )
    assert np.array_equal(all_of(path)[0], samples)
    result = report(tmp_path / "a.bin")
    assert result["checksum_matches"] and not result["damage"]


@pytest.mark.parametrize(
    ("kind", "suffix"), [("tar", ""), ("gztar", ".gz"), ("xztar", ".xz"), ("zip", ".zip")]
)
def test_each_recording_of_an_archive_has_its_own_samples(tmp_path, kind, suffix):
    for name, size in (("a", 0.5), ("b", 0.25)):
        (tmp_path / "in" / name).mkdir(parents=True)
        write_pair(tmp_path / "in" / name / name, tone(size).tobytes())
    made = shutil.make_archive(tmp_path / "x", kind, tmp_path / "in")
    path = tmp_path / f"x.sigmf{suffix}"
    shutil.move(made, path)
    assert np.array_equal(all_of(path, "b")[0], tone(0.25))
    first = report(path)
    assert first["checksum_matches"] and "b/b" in first["warnings"][0]
    with pytest.raises(InputError, match="choose from"):
        report(path, "c")
    whole = path.read_bytes()
    for length in (10, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged archive"):
            report(path)


def test_archives_and_collections_that_the_sigmf_package_writes(tmp_path):
    for name, size in (("a", 0.5), ("b", 0.25)):
        write_pair(tmp_path / name, tone(size).tobytes())
    sigmf.fromfile(tmp_path / "a.sigmf-meta").archive(tmp_path / "x.sigmf")
    assert np.array_equal(all_of(tmp_path / "x.sigmf")[0], tone(0.5))
    collection = sigmf.SigMFCollection(["a.sigmf-meta", "b.sigmf-meta"], base_path=tmp_path)
    collection.tofile(tmp_path / "both")
    assert np.array_equal(all_of(tmp_path / "both.sigmf-collection", "b")[0], tone(0.25))


@pytest.mark.parametrize("start", [0, 2**17 + 5, 2**19 - 20, 2**19 + 380])
def test_a_burst_anywhere_is_in_every_figure(tmp_path, monkeypatch, start):
    monkeypatch.setattr(levels, "MAX_SAMPLES", 2**17)
    samples = np.zeros(2**19 + 420, "<c8")
    samples[start : start + 40] = tone(1.0, count=40)
    found = findings(write_pair(tmp_path / "a", samples.tobytes()))
    (channel,), share = found.channels, 40 / len(samples)
    assert channel["peak_dbfs"] == pytest.approx(0, abs=1e-5) and channel["range"] == [-1, 1]
    assert channel["level_dbfs"] == pytest.approx(10 * np.log10(share))
    assert channel["clipped_share"] == share / 2 and found.checksum_matches
    assert channel["strongest_hz"] == 125e3
    # The squares of Hann windows that overlap by half add up to between 2/3 and 4/3 of their mean.
    assert 0.66 < found.levels.spectra.mean() * 1e6 / share < 1.34
    rows = found.levels.spectrogram.sum(axis=1)
    assert rows.argmax() / len(rows) == pytest.approx(start / len(samples), abs=0.005)


def test_a_terabyte_is_skimmed_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr(levels, "MAX_SAMPLES", 2**20)
    path = write_pair(tmp_path / "a", b"")
    with path.with_suffix(".sigmf-data").open("wb") as sparse:
        sparse.truncate(2**40)
        sparse.seek(7 * 2**37)
        sparse.write(tone(count=2**17).tobytes())
    found = findings(path, whole=False)
    assert (found.recording.count, found.levels.examined) == (2**37, 2**20)
    assert np.flatnonzero(found.levels.spectrogram.sum(axis=1)).tolist() == [7]
    assert found.checksum_matches is None and "--skim" in found.warnings[-1]
    assert "the figures are of 1,048,576 samples only" in as_text(found.report())

    longer = write_pair(tmp_path / "b", bytes(2**21), "ri8")
    assert report(longer, whole=False)["samples_examined"] == 2**20
    assert report(longer)["samples_examined"] == 2**21


def test_damage_is_named_and_the_rest_is_measured(tmp_path):
    samples = tone()
    path = write_pair(tmp_path / "a", samples.tobytes(), captures=[{"sample_start": 4000}])
    samples[7] = np.nan
    path.with_suffix(".sigmf-data").write_bytes(samples.tobytes()[:16003])
    result = report(path)
    causes = ("within a sample", "segment starts after", "core:sha512", "NaN")
    assert all(cause in line for cause, line in zip(causes, result["damage"], strict=True))
    assert result["channels"][0]["level_dbfs"] == pytest.approx(-6.02, abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"datatype": "ci12_le"}, "core:datatype cannot be 'ci12_le'"),
        ({"datatype": None}, "core:datatype"),
        ({"num_channels": 0}, "core:num_channels"),
        ({"num_channels": 10**9}, "<= 256"),
        ({"sample_rate": float("nan")}, "core:sample_rate"),
        ({"trailing_bytes": 10**9}, "holds no samples"),
        ({"captures": [{"header_bytes": 10**9}]}, "holds no samples"),
        ({"captures": [{"sample_start": -1}]}, "core:sample_start"),
    ],
)
def test_metadata_that_cannot_be_read_names_its_field(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        report(write_pair(tmp_path / "a", tone().tobytes(), **change))


def test_half_a_pair_or_the_wrong_file_gets_a_remedy(tmp_path):
    meta, data = write_pair(tmp_path / "a.1", tone().tobytes()), tmp_path / "a.1.sigmf-data"
    assert report(tmp_path / "a.1") == report(data) == report(meta)
    data.rename(tmp_path / "b.sigmf-data")
    (tmp_path / "c.sigmf-meta").write_text('{"global": {')
    (tmp_path / "d.sigmf-meta").write_text("[]")
    with tarfile.open(tmp_path / "e.sigmf", "w") as archive:
        archive.add(tmp_path / "b.sigmf-data", "b.sigmf-data")
    for name, message in {
        meta.name: "'a.1.sigmf-data', are missing",
        "b.sigmf-data": "no b.sigmf-meta beside it.*--datatype",
        "b.sigmf-meta": "no b.sigmf-meta beside it",
        "c.sigmf-meta": "not valid JSON",
        "d.sigmf-meta": "not SigMF",
        "e.sigmf": "holds no .sigmf-meta",
        "f.sigmf": "no such file",
        "g/h": "No such file",
        "": "is a folder",
    }.items():
        with pytest.raises(InputError, match=message):
            report(tmp_path / name)
    assert bare_recording(tmp_path / "b.sigmf-data", "CF32_LE", 1e6).count == 4096


def test_metadata_as_people_save_it(tmp_path):
    document = {"global": {"core:datatype": "CF32", "core:description": "a\x1b[2J\nb"}}
    (tmp_path / "A.SIGMF-META").write_text(
        json.dumps(document, indent=1), "utf-8-sig", newline="\r\n"
    )
    (tmp_path / "A.SIGMF-DATA").write_bytes(tone().tobytes())
    result = report(tmp_path / "A.SIGMF-DATA")
    assert result["channels"][0]["strongest_hz"] == 0.125
    assert "breaks the specification" in result["warnings"][0]
    assert "no sample rate" in result["warnings"][1]
    assert "a [2J b" in as_text(result)

    only = write_pair(tmp_path / "b", b"", metadata_only=True)
    only.with_suffix(".sigmf-data").unlink()
    assert "0 samples" in as_text(report(only))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("samples", [tone(count=1), tone(count=3), tone(0.0)], ids=len)
def test_the_shortest_and_the_silent_are_drawn(tmp_path, samples):
    found = findings(write_pair(tmp_path / "$x^$", samples.tobytes(), sample_rate=None))
    plot_findings(found, tmp_path / "a.png")
    check_plot_path(tmp_path / "a.png")
    assert f"{len(samples):,} samples" in as_text(found.report())


def test_a_plot_replaces_nothing_but_an_earlier_plot(tmp_path):
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    for name in ("photo.png", "a.sigmf-data", "nowhere/a.png"):
        with pytest.raises(InputError, match="--plot"):
            check_plot_path(tmp_path / name)


def test_the_command_reports_draws_and_fails_on_damage(tmp_path):
    path = write_pair(tmp_path / "a", tone().tobytes())
    result = cli_json("inspect", path, cwd=tmp_path)
    assert result["channels"][0]["strongest_hz"] == 125e3
    assert (tmp_path / result["plot"]).read_bytes().startswith(b"\x89PNG")
    path.with_suffix(".sigmf-data").write_bytes(tone(0.1).tobytes())
    damaged = cli("inspect", path, "--whole", cwd=tmp_path)
    assert damaged.returncode == 2 and "core:sha512" in damaged.stderr
    assert "-20.00" in damaged.stdout
