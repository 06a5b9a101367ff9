"""The kinds of file in which people keep samples, told by their first bytes and not their names."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

_HEAD_BYTES = 4096
_SAVE = "save the samples with numpy.save('iq.npy', {}), and name that file"
_UNPACK = "unpack it with {}, and name the file of samples that comes out"
_TO_WAV = "convert it with `sox FILE iq.wav`, and name that file"
_EXPORT = "export the samples as WAV, .mat or bare binary with the program that wrote it"


@dataclass(frozen=True)
class Container:
    name: str
    signature: bytes
    """A pattern for the start of the file."""
    remedy: str = "name that file instead"
    """By default, that for a kind which is read."""
    confirm: Callable[[bytes], bool] = bool
    """Where samples could match the signature by chance."""


def _inflates(head: bytes) -> bool:
    try:
        return bool(zlib.decompressobj(wbits=31).decompress(head, 1 << 16))
    except zlib.error:
        return False


def _has_crc(head: bytes) -> bool:
    return zlib.crc32(head[:28]).to_bytes(4, "little") == head[28:32]


def _name_fits(head: bytes) -> bool:
    return head.index(0, 20) == 19 + head[16]


def _is_text(head: bytes) -> bool:
    """Bytes about 127, or of a strong DC, may all be letters, but make no lines of numbers."""
    text = head.decode("utf-8-sig", "replace")
    odd = len(re.findall(r"[\0-\x08\x0e-\x1f\x7f\ufffd]", text))
    laid_out = len(re.findall("[\r\n]", text)) > 1 or re.fullmatch(r"[-+.,;\d\seEij()\[\]]+", text)
    return bool(odd <= len(text) / 100 and laid_out and re.search(r"\d[ij)]*[,;\s]", text))


WAV = Container("a WAV file", rb"(RIFF|RIFX|RF64|BW64).{4}WAVE")
SDRIQ = Container("an SDRangel recording", rb".{20}[\x10\x18]\0{3}", confirm=_has_crc)
NPY = Container("a NumPy array", rb"\x93NUMPY[\x01-\x03]\0")
MAT = Container("a MATLAB file", rb"MATLAB 5\.0 MAT-file|.{124}(\0\x01IM[\x0e\x0f]\0{3})")
MAT4 = Container(
    "a MATLAB file",
    rb"[\0\n\x14\x1e\x28\x32]\0{3}.{8}[\0\x01]\0{3}[\x02-\x40]\0{3}[A-Za-z]\w*\0",
    confirm=_name_fits,
)
NPZ = Container("a NumPy archive", rb"PK\x03\x04.{26}[^\0]+\.npy")
ZIP = Container(
    "a zip archive",
    rb"PK\x03\x04[\n-\x3f].{3}[\0\x08\x09\x0c\x0e\x5d\x5f\x63]\0",
    _UNPACK.format("unzip"),
)
TAR = Container("a tar archive", rb".{257}ustar[\0 ]", _UNPACK.format("`tar xf`"))
IQ_TAR = Container(
    "an R&S iq.tar",
    rb"(?=.{257}ustar)([^\0]*\.(complex|real)\.\d+ch\.|.*RS_IQ_TAR_FileFormat)",
    "unpack it with `tar xf`, and name its NAME.complex.1ch.float32 with --datatype cf32_le, "
    "and the Clock of its XML as --sample-rate-hz",
)
GZIP = Container("compressed by gzip", rb"\x1f\x8b\x08", _UNPACK.format("gunzip"), _inflates)
XZ = Container("compressed by xz", rb"\xfd7zXZ\0\0", _UNPACK.format("unxz"))
BZIP2 = Container("compressed by bzip2", rb"BZh[1-9]1AY&SY", _UNPACK.format("bunzip2"))
_TEXT = _SAVE.format("numpy.loadtxt(FILE, delimiter=',', skiprows=LINES_OF_HEADING)")

_CONTAINERS = (
    *(WAV, SDRIQ, NPY),
    Container(
        "a MATLAB 7.3 file",
        rb"MATLAB 7\.3 MAT-file",
        "save it again in MATLAB with save('iq.mat', 'NAME', '-v7'), and name that file",
    ),
    *(MAT, MAT4),
    Container(
        "a PyTorch file",
        rb"PK\x03\x04.{26}[^\0/]+/data\.pkl",
        _SAVE.format("torch.load(FILE).numpy()"),
    ),
    *(NPZ, ZIP, IQ_TAR, TAR, GZIP, XZ, BZIP2),
    Container(
        "compressed by zstd",
        rb"\x28\xb5\x2f\xfd[\0\x04\x20\x24\x40\x44\x60\x64\x80\x84\xa0\xa4\xc0\xc4\xe0\xe4]",
        _UNPACK.format("unzstd"),
    ),
    Container("compressed by lz4", rb"\x04\x22\x4d\x18[\x40-\x7d][@P`p]", _UNPACK.format("unlz4")),
    Container("a 7z or RAR archive", rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", _UNPACK.format("`7z x`")),
    Container(
        "an HDF5 file",
        rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n\x1a\n",
        _SAVE.format("h5py.File(FILE)[NAME]"),
    ),
    Container(
        "a Python pickle",
        rb"\x80[\x02-\x05].{,300}(numpy|torch)",
        "if you trust it, load it, and " + _SAVE.format("samples"),
    ),
    Container(
        "a safetensors file",
        rb'.{3}\0{5}\{".*"dtype"',
        _SAVE.format("safetensors.numpy.load_file(FILE)[NAME]"),
    ),
    Container("a FLAC file", rb"fLaC[\0\x80]\0\0\x22", _TO_WAV),
    Container(
        "an audio file",
        rb"FORM.{4}AIF[FC]|\.snd\0\0|riff\x2e\x91\xcf\x11|caff\0\x01|OggS\0\x02",
        _TO_WAV,
    ),
    Container(
        "a MIDAS BLUE file",
        rb"BLUE(EEEI|IEEE)",
        "convert it with `sigmf_convert FILE iq`, and name iq.sigmf-meta",
    ),
    Container(
        "a GNU Radio meta file",
        rb"[\x07\x09]\x07\x02\0.{,149}rx_rate",
        "play it from a File Meta Source into a File Sink, and name that file with --datatype",
    ),
    Container("an R&S waveform", rb"\{TYPE: ?[A-Z]+-", _EXPORT),
    Container("a SatDump ZIQ file", rb"ZIQ_[\0\x01][\x08\x10\x20]", _EXPORT),
    Container("a LabVIEW TDMS file", rb"TDSm.{4}[hi]\x12\0\0", _EXPORT),
    Container("an Octave file", rb"Octave-1-[LB]|# Created by Octave", "save it again with -v7"),
    Container(
        "a packet capture",
        rb"(\xd4\xc3|\x4d\x3c)\xb2\xa1\x02\0\x04\0|\n\r\r\n.{4}\x4d\x3c\x2b\x1a",
        "write the packets' samples alone to a file, and name that with --datatype",
    ),
    Container("SigMF metadata", rb'[^\0]*"core:datatype"', "rename it to end in .sigmf-meta"),
    Container("UTF-16 text", rb"\xff\xfe([\t\n\r -~]\0){32}", f"save it as UTF-8, then {_TEXT}"),
    Container("text", rb".{16}", f"if it lists I and Q, {_TEXT}", _is_text),
    Container(
        "a file with a header of text",
        rb"([\t -~]{6,}\r?\n){3}",
        "give the header's length as --header-bytes, with --datatype",
    ),
)


def container_of(file: IO[bytes]) -> Container | None:
    """None for what may be bare samples."""
    head = file.read(_HEAD_BYTES)
    matching = (one for one in _CONTAINERS if re.match(one.signature, head, re.DOTALL))
    return next((one for one in matching if one.confirm(head)), None)
