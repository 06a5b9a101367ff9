"""Samples in other containers than SigMF: read exactly, or refused by name, whatever the suffix."""

import bz2
import gzip
import io
import lzma
import pickle
import shutil
import struct
import tarfile
import wave
import zipfile
import zlib

import numpy as np
import pytest
import safetensors.numpy
import torch
from scipy.io import savemat, wavfile

from testbed.core.errors import InputError
from testbed.records import arrays
from tests.recordings import all_of, report, write_pair
from tests.support import cli_json

PAIRS = np.random.default_rng(0).normal(0, 25, (600, 2)).astype(int)
IQ = (PAIRS[:, 0] + 1j * PAIRS[:, 1]) / 128
SHORTS = (PAIRS * 256).astype("<i2")
RAW = SHORTS.tobytes()


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def put(folder, content, name="capture.bin"):
    (folder / name).write_bytes(content)
    return folder / name


def chunk(name, content, length=None, order="<"):
    length = len(content) if length is None else length
    return name + struct.pack(f"{order}I", length) + content + bytes(len(content) % 2)


def wav(data=RAW, length=None, before=b"", after=b"", form=b"RIFF", coding=1, more=b"", width=2):
    order = ">" if form == b"RIFX" else "<"
    fields = (coding, 2, 48000, 96000 * width, 2 * width, 8 * width)
    layout = chunk(b"fmt ", struct.pack(f"{order}HHIIHH", *fields) + more, order=order)
    body = b"WAVE" + before + layout + chunk(b"data", data, length, order) + after
    return chunk(form, body, order=order)


def by_wave(buffer):
    with wave.open(buffer, "wb") as file:
        file.setparams((2, 3, 48000, 0, "NONE", ""))
        file.writeframes((PAIRS << 24).astype("<i4").reshape(-1, 1).view("u1")[:, 1:].tobytes())


def by_scipy(values):
    return written(lambda buffer: wavfile.write(buffer, 48000, values))


def sdriq(bits, values):
    header = struct.pack("<IQQII", 48000, 5_800_000_000, 1_700_000_000, bits, 0)
    return header + struct.pack("<I", zlib.crc32(header)) + values.tobytes()


def tar(name, content):
    def write(buffer):
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))

    return written(write)


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("iq.wav", wav())


PCM_GUID = bytes.fromhex("0100000000001000800000aa00389b71")
WITH_HEADERS = {
    "8 bits": by_scipy((PAIRS + 128).astype("u1")),
    "16 bits": by_scipy(SHORTS),
    "24 bits": written(by_wave),
    "32 bits": by_scipy((PAIRS << 24).astype("<i4")),
    "floats": by_scipy((PAIRS / 128).astype("<f4")),
    "doubles": by_scipy(PAIRS / 128),
    "big-endian": wav(SHORTS.astype(">i2").tobytes(), form=b"RIFX"),
    "24 bits, big-endian": wav(
        (PAIRS << 24).astype(">i4").reshape(-1, 1).view("u1")[:, :3].tobytes(),
        form=b"RIFX",
        width=3,
    ),
    "extensible": wav(coding=0xFFFE, more=struct.pack("<HHI", 22, 16, 3) + PCM_GUID),
    "chunks": wav(before=chunk(b"JUNK", b"data!"), after=chunk(b"LIST", b"INFO" * 9)),
    "RF64": wav(
        length=2**32 - 1,
        form=b"RF64",
        before=chunk(b"ds64", struct.pack("<QQQI", 0, len(RAW), 600, 0)),
        after=chunk(b"id3 ", bytes(40)),
    ),
    "sdriq": sdriq(16, SHORTS),
    "sdriq, 24 bits": sdriq(24, (PAIRS << 16).astype("<i4")),
}


@pytest.mark.parametrize("content", WITH_HEADERS.values(), ids=WITH_HEADERS)
def test_a_header_gives_the_type_and_the_rate_and_is_no_sample(tmp_path, content):
    path = put(tmp_path, content)
    result = report(path)
    assert (result["sample_rate_hz"], result["warnings"], result["damage"]) == (48000, [], [])
    assert np.array_equal(all_of(path), [IQ])
    with pytest.raises(InputError, match="not ci8; leave out --datatype"):
        report(path, datatype="ci8")


@pytest.mark.parametrize("length", [0, 400, 2**31 - 4096, 2**32 - 1])
def test_a_wav_that_was_never_finalised_is_read_to_its_end(tmp_path, length):
    path = put(tmp_path, wav(length=length) + b"\1")
    assert np.array_equal(all_of(path), [IQ])
    assert "read all 2,400" in report(path)["warnings"][0]


def test_a_wav_that_is_cut_or_coded_says_so(tmp_path):
    cut = report(put(tmp_path, wav()[:1044]))
    assert cut["samples"] == 250 and "cut short" in cut["damage"][0]
    for content, message in {
        wav()[:30]: "header is cut short",
        wav(b""): "holds no samples",
        wav(coding=7): "neither PCM nor floats.*sox",
        wav().replace(b"fmt ", b"fnt "): "no fmt chunk",
    }.items():
        with pytest.raises(InputError, match=message):
            report(put(tmp_path, content))


def test_the_centre_frequency_comes_from_the_header(tmp_path):
    auxi = struct.pack("<16HI", *(2024, 5, 1, 6, 7, 8, 9, 0) * 2, 433_920_000) + bytes(128)
    for content, centre in {
        wav(before=chunk(b"auxi", auxi)): 433.92e6,
        wav(before=chunk(b"auxi", "<?xml version='1.0'?>".encode("utf-16-le"))): None,
        sdriq(16, SHORTS): 5.8e9,
    }.items():
        assert report(put(tmp_path, content))["frequency_hz"] == centre


def test_a_wavs_channels_pair_up_unless_the_datatype_says_otherwise(tmp_path):
    mono = put(tmp_path, by_scipy(SHORTS.ravel()), "mono")
    assert np.array_equal(all_of(mono), [PAIRS.ravel() / 128])
    assert np.array_equal(all_of(mono, datatype="ci16_le"), [IQ])
    assert report(mono, datatype="ci16_le")["sample_rate_hz"] == 24000
    assert np.array_equal(all_of(put(tmp_path, wav()), datatype="ri16_le"), PAIRS.T / 128)
    four = put(tmp_path, by_scipy(np.hstack([SHORTS, -SHORTS])))
    assert np.array_equal(all_of(four), [IQ, -IQ])
    assert report(four, sample_rate_hz=2e6)["sample_rate_hz"] == 2e6


SHAPES = {
    "complex": (IQ, [IQ]),
    "big-endian": (IQ.astype(">c8"), [IQ]),
    "a row": (IQ[None], [IQ]),
    "columns of I and Q": (SHORTS, [IQ]),
    "rows of I and Q": (np.ascontiguousarray(PAIRS.T / 128), [IQ]),
    "channels in rows": (np.stack([IQ, -IQ, 2 * IQ]), [IQ, -IQ, 2 * IQ]),
    "channels in columns": (np.stack([IQ, -IQ], axis=1), [IQ, -IQ]),
    "channels of pairs": (np.stack([SHORTS, -SHORTS, SHORTS]), [IQ, -IQ, IQ]),
    "channels of rows": (np.stack([SHORTS.T, -SHORTS.T, SHORTS.T]), [IQ, -IQ, IQ]),
    "two channels of pairs": (np.stack([SHORTS, -SHORTS]), [IQ, -IQ]),
    "two channels of rows": (np.stack([SHORTS.T, -SHORTS.T]), [IQ, -IQ]),
    "real": (IQ.real, [IQ.real]),
    "Python's integers": (PAIRS, [IQ * 128]),
}
SAVERS = {
    "npy": np.save,
    "npz": lambda file, array: np.savez_compressed(file, fs=1e6, name="a", iq=array),
    "mat": lambda file, array: savemat(file, {"fs": 1e6, "iq": array}, do_compression=True),
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_an_array_of_any_usual_shape_is_read(tmp_path, save):
    for array, expected in SHAPES.values():
        path = put(tmp_path, written(lambda file: save(file, array)))  # noqa: B023
        assert np.array_equal(all_of(path), expected)
    assert report(path, sample_rate_hz=5e6)["duration_s"] == 600 / 5e6
    path = put(tmp_path, written(lambda file: save(file, SHORTS.ravel())))
    assert np.array_equal(all_of(path, datatype="ci16_le"), [IQ])


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_an_array_that_is_no_recording_is_refused(tmp_path, save):
    for array in (np.ones((257, 300), complex), np.ones((3, 4, 5)), np.array([{"a": 1}, "b"])):
        with pytest.raises(InputError, match="save "):
            report(put(tmp_path, written(lambda file: save(file, array))))  # noqa: B023
    with pytest.raises(InputError, match="copy it again"):
        report(put(tmp_path, written(lambda file: save(file, IQ))[:-300]))


def test_of_several_arrays_the_largest_is_read_and_the_others_are_named(tmp_path, monkeypatch):
    several = {"pilot": IQ[:50], "rx": IQ}
    np.savez(tmp_path / "a.npz", **several)
    savemat(tmp_path / "a.mat", several)
    savemat(tmp_path / "old.mat", several, format="4")
    for path in list(tmp_path.iterdir()):
        monkeypatch.setattr(arrays, "MAX_LOADED_VALUES", 600)
        assert (report(path)["samples"], report(path)["other_recordings"]) == (600, ["pilot"])
        monkeypatch.setattr(arrays, "MAX_LOADED_VALUES", 599)
        assert np.array_equal(all_of(path, "pilot"), [IQ[:50]])
        for chosen, message in ((None, "at most 599"), ("tx", "choose from 'rx', 'pilot'")):
            with pytest.raises(InputError, match=message):
                report(path, chosen)


def test_matlabs_whole_doubles_are_not_taken_for_the_bytes_that_store_them(tmp_path):
    content = bytearray(written(lambda file: savemat(file, {"x": np.arange(200, dtype="u1")})))
    assert content[144] == 9  # The array's class, uint8, becomes double.
    content[144] = 6
    assert np.array_equal(all_of(put(tmp_path, content)), [np.arange(200)])


TABLE = written(lambda file: np.savetxt(file, PAIRS / 128, delimiter=",", header="I,Q"))
REFUSED = [
    ("gzip.*gunzip", gzip.compress(RAW)),
    ("xz.*unxz", lzma.compress(RAW)),
    ("bzip2.*bunzip2", bz2.compress(RAW)),
    ("zstd.*unzstd", b"\x28\xb5\x2f\xfd\x64" + RAW),
    ("zip archive.*unzip", written(zipped)),
    ("tar archive.*tar xf", tar("iq.cs16", RAW)),
    ("iq.tar.*Clock", tar("a.xml", b'<?xml version="1.0"?><RS_IQ_TAR_FileFormat>')),
    ("iq.tar.*Clock", tar("a.complex.1ch.float32", RAW)),
    ("MATLAB 7.3.*-v7", b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF\r\n\x1a\n" + RAW),
    ("HDF5.*h5py", b"\x89HDF\r\n\x1a\n" + RAW),
    ("PyTorch.*torch.load", written(lambda file: torch.save(torch.tensor(IQ), file))),
    ("pickle", pickle.dumps(IQ)),
    ("safetensors", safetensors.numpy.save({"iq": SHORTS})),
    ("FLAC.*sox", b"fLaC\0\0\0\x22" + RAW),
    ("BLUE.*sigmf_convert", b"BLUEEEEIEEEI".ljust(512, b"\0") + RAW),
    ("GNU Radio.*File Meta Source", b"\x09\x07\x02\0\x07rx_rate\x04" + RAW),
    ("R&S waveform", b"{TYPE: SMU-WV,0}{CLOCK: 1e6}{WAVEFORM-2401:#" + RAW + b"}"),
    ("text.*loadtxt", TABLE),
    ("text.*loadtxt", "\ufeffµs;I;Q\r\n".encode() + b"1;0,5;-0,25\r\n" * 9),
    ("text.*loadtxt", b"0.5+0.25i," * 900),
    ("UTF-16 text", b"\xff\xfe" + TABLE.decode().encode("utf-16-le")),
    ("header of text.*--header-bytes", b"Format: 1\r\nRate: 1e6\r\nType: int16\r\n" + RAW),
]


@pytest.mark.parametrize(("message", "content"), REFUSED, ids=[one[0] for one in REFUSED])
def test_any_other_container_is_refused_by_name(tmp_path, message, content):
    meta = write_pair(tmp_path / "a", content, "ci16_le")
    path = put(tmp_path, content, "b.cs16")
    for file, datatype in ((path, None), (path, "ci16_le"), (meta, None)):
        with pytest.raises(InputError, match=message):
            report(file, datatype=datatype)


@pytest.mark.parametrize(
    "start",
    [
        *(
            b"RIFF",
            b"RF64",
            b"\x1f\x8b",
            b"\x1f\x8b\x08\0",
            b"\x1f\x8b\x08\x08",
            b"PK\3\4",
            b"BZh9",
        ),
        *(
            b"BLUE",
            b"fLaC",
            b"\x93NUM",
            b"\x80\4",
            b"\xff\xfe1\0",
            b"{",
            b"1,2\n",
            b"\x28\xb5\x2f\xfd",
        ),
        *(bytes(20) + b"\x10\0\0\0", bytes(600), b"0" * 4096, b"~\x7f\x80" * 2000, b"AZ~ 9," * 900),
    ],
    ids=lambda start: start[:8].hex(),
)
def test_bare_samples_may_begin_like_a_signature(tmp_path, start):
    content = start.ljust(len(start) + len(start) % 2, b"\0") + bytes(range(255, -1, -1)) * 20
    expected = np.frombuffer(content, "i1").astype(float).view(complex) / 128
    assert np.array_equal(all_of(put(tmp_path, content), datatype="ci8"), [expected])


def test_header_bytes_skip_any_header_or_none(tmp_path):
    path = put(tmp_path, b"fLaC\0\0\0\x22" + RAW)
    assert np.array_equal(all_of(path, datatype="ci16_le", header_bytes=8), [IQ])
    assert all_of(path, datatype="ci16_le", header_bytes=0).size == 602
    with pytest.raises(InputError, match="only 2,408 bytes"):
        all_of(path, datatype="ci16_le", header_bytes=2408)


def test_a_dataset_is_a_container_only_if_its_metadata_frames_the_samples(tmp_path):
    content = wav(after=chunk(b"LIST", b"INFO"))

    def described(header_bytes, trailing_bytes):
        framing = {"captures": [{"header_bytes": header_bytes}], "trailing_bytes": trailing_bytes}
        return write_pair(tmp_path / "a", content, "ci16_le", dataset="a.wav", **framing)

    for framing in ((40, 12), (44, 0), (0, 0)):
        with pytest.raises(InputError, match="header_bytes to 44 and core:trailing_bytes to 12"):
            report(described(*framing))
    assert report(tmp_path / "a.wav")["sample_rate_hz"] == 48000
    assert np.array_equal(all_of(described(44, 12)), [IQ])
    assert report(tmp_path / "a.wav")["sample_rate_hz"] == 1e6

    write_pair(tmp_path / "b", b"mine" + RAW, "ci16_le", [{"header_bytes": 4}], dataset="b.dat")
    with pytest.raises(InputError, match="not all of its bytes are samples"):
        report(tmp_path / "b.dat", datatype="ci16_le")


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "zip"])
def test_a_sigmf_archive_is_known_under_any_name_and_is_never_bare_samples(tmp_path, kind):
    (tmp_path / "in").mkdir()
    write_pair(tmp_path / "in" / "a", RAW, "ci16_le")
    path = tmp_path / "download"
    shutil.move(shutil.make_archive(tmp_path / "x", kind, tmp_path / "in"), path)
    assert np.array_equal(all_of(path), [IQ])
    with pytest.raises(InputError, match="leave out --datatype"):
        report(path, datatype="ci16_le")


@pytest.mark.parametrize("options", [(), ("--datatype", "ci16_le")])
def test_the_command_reads_a_weak_tone_in_a_wav(tmp_path, options):
    tone = np.rint(33 * np.exp(2j * np.pi * 0.1234 * np.arange(20000)).view(float))
    result = cli_json(
        "inspect", put(tmp_path, wav(tone.astype("<i2").tobytes())), *options, cwd=tmp_path
    )
    assert (result["samples"], result["sample_rate_hz"]) == (20000, 48000)
    assert result["channels"][0]["peak_dbfs"] == pytest.approx(-60, abs=0.3)
