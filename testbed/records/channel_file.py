"""Measured channels in NumPy's and MATLAB's files. Nothing in them is unpickled."""

import io
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from testbed.core.errors import InfeasibleSettings, InputError, UserFacingError
from testbed.core.units import Array
from testbed.records.containers import MAT, MAT4, NPZ, container_of
from testbed.records.npy import shape_and_dtype

FORMAT_VERSION = 1
MAX_VALUES = 2**27
MAX_SUBCARRIERS = 4096
_NAMES = ("h", "frequencies_hz", "path_gains", "rician_k", "format_version")
_SAVE = "save it with numpy.savez('day.npz', h=h), or in MATLAB with save('day.mat', 'h', '-v7')"
_SHAPES = "[snapshots, devices] or [snapshots, devices, subcarriers]"


@dataclass(frozen=True)
class StoredChannels:
    h: Array
    """Amplitude gains with the path loss, complex ``[snapshots, devices, subcarriers]``."""
    frequencies_hz: Array | None = None
    """Of the subcarriers, from the carrier and rising."""
    surveyed: tuple[Array, float] | None = None
    """The average power gains and the Rician factor that a run's scheme was told."""

    def encoded(self, matlab: bool) -> bytes:
        arrays: dict[str, Array] = {"format_version": np.array(FORMAT_VERSION), "h": self.h}
        if self.h.shape[-1] == 1:
            arrays["h"] = self.h[..., 0]
        elif self.frequencies_hz is not None:
            arrays["frequencies_hz"] = self.frequencies_hz
        if self.surveyed:
            arrays |= {"path_gains": self.surveyed[0], "rician_k": np.array(self.surveyed[1])}
        file = io.BytesIO()
        if matlab:
            from scipy.io import savemat

            savemat(file, arrays)
        else:
            np.savez(file, allow_pickle=False, **arrays)
        return file.getvalue()


def read_channels(path: Path, devices: int, rounds: int) -> StoredChannels:
    """For the file's first ``devices``."""
    arrays = _arrays(path)
    if (version := arrays.get("format_version", np.array(1)).ravel().tolist()) != [FORMAT_VERSION]:
        raise InputError(
            f"{path}: this release reads version {FORMAT_VERSION}, not {version!s:.40}; "
            "upgrade ota-testbed"
        )
    h = _responses(path, arrays["h"], devices, rounds)
    frequencies_hz = arrays.get("frequencies_hz")
    if frequencies_hz is not None:
        frequencies_hz = frequencies_hz.real.ravel().astype(float)
        distinct = np.unique(frequencies_hz[np.isfinite(frequencies_hz)])
        if not len(distinct) == len(frequencies_hz) == h.shape[-1]:
            raise InputError(
                f"{path}: frequencies_hz has {len(frequencies_hz)} values, {len(distinct)} of them "
                f"distinct numbers; give one for each of h's {h.shape[-1]} subcarriers"
            )
        h, frequencies_hz = h[..., np.argsort(frequencies_hz)], distinct
    return StoredChannels(h, frequencies_hz, _surveyed(path, arrays, devices))


def _responses(path: Path, h: Array, devices: int, rounds: int) -> Array:
    if h.ndim not in (2, 3) or not h.size or math.prod(h.shape[2:]) > MAX_SUBCARRIERS:
        raise InputError(
            f"{path}: h has the shape {h.shape}; give {_SHAPES}, with up to {MAX_SUBCARRIERS} "
            "subcarriers"
        )
    snapshots, held = h.shape[:2]
    swapped = ", or swap its first two axes" * (snapshots >= devices and held >= rounds)
    if held < devices:
        raise InfeasibleSettings(
            f"{path}: h has {held} devices, as {_SHAPES} is {h.shape}, and the experiment has "
            f"{devices}; set devices = {held}{swapped}"
        )
    if snapshots < rounds:
        raise InfeasibleSettings(
            f"{path}: h has {snapshots} snapshots, as {_SHAPES} is {h.shape}, and {rounds} rounds "
            f"need one each; set rounds = {snapshots}, or repeat them in the file{swapped}"
        )
    h = h[:, :devices].reshape(snapshots, devices, -1)
    if len(bad := np.argwhere(~np.isfinite(h))):
        raise InputError(
            f"{path}: h is NaN or infinite in {len(bad)} places, first in snapshot {bad[0, 0]} for "
            f"device {bad[0, 1]}, counted from 0; drop those snapshots, or give 0 for no signal"
        )
    if (power := np.mean(np.abs(h.astype(complex)) ** 2, axis=(0, 2)).max()) > 10:
        raise InputError(
            f"{path}: h has a mean power gain of {power:.3g}, and no channel amplifies; give "
            "amplitudes with the path loss, such as 1e-5 for 100 dB, and no decibels or raw counts"
        )
    return h.astype(np.result_type(h, np.complex64), copy=False)


def _surveyed(path: Path, arrays: dict[str, Array], devices: int) -> tuple[Array, float] | None:
    if "path_gains" not in arrays and "rician_k" not in arrays:
        return None
    gains, factor = (arrays.get(name, np.zeros(0)).real.ravel() for name in _NAMES[2:4])
    sound = len(gains) == arrays["h"].shape[1] and (np.isfinite(gains) & (gains > 0)).all()
    if not (sound and len(factor) == 1 and factor[0] >= 0):
        raise InputError(
            f"{path}: path_gains must hold a power gain above 0 for each of h's devices, and "
            "rician_k one factor from 0 up; mend them, or leave both out"
        )
    return gains[:devices].astype(float), float(factor[0])


def _arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            kind = container_of(file)
        if kind not in (NPZ, MAT, MAT4):
            what = kind.name if kind else "no .npz or MATLAB file"
            raise InputError(f"channel.file: {path} is {what}; {_SAVE}")
        arrays = _from_npz(path) if kind is NPZ else _from_mat(path)
    except UserFacingError:
        raise
    except OSError as error:
        remedy = "correct the path"
        if path.is_dir():
            remedy = "for a run's channels, write them out with `testbed channels`"
        raise InputError(f"channel.file: {path}: {error.strerror or error}; {remedy}") from error
    except Exception as error:  # The two libraries have no one error for a broken file.
        raise InputError(f"{path}: cannot be read ({error!s:.200}); {_SAVE}") from error
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "iufc":
            raise InputError(f"{path}: {name} is no plain array of numbers; {_SAVE}")
    return arrays


def _from_npz(path: Path) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        members = (name for name in archive.namelist() if name.endswith(".npy"))
        shapes = {name[:-4]: shape_and_dtype(archive, name)[0] for name in members}
    with np.load(path) as stored:
        return {ours: stored[theirs] for ours, theirs in _chosen(path, shapes).items()}


def _from_mat(path: Path) -> dict[str, Array]:
    from scipy.io import loadmat, whosmat

    chosen = _chosen(path, {name: shape for name, shape, _ in whosmat(str(path), appendmat=False)})
    stored = loadmat(str(path), appendmat=False, variable_names=list(chosen.values()))
    return {ours: stored[theirs] for ours, theirs in chosen.items()}


def _chosen(path: Path, shapes: dict[str, tuple[int, ...]]) -> dict[str, str]:
    """The file's own spelling of each name: the exact one, or else one in another case."""
    spelt = {name.lower(): name for name in shapes} | {name: name for name in shapes}
    if "h" not in spelt:
        raise InputError(f"{path}: has no array 'h', only {', '.join(shapes):.200}; {_SAVE}")
    chosen = {name: spelt[name] for name in _NAMES if name in spelt}
    for name in chosen.values():
        if (count := math.prod(shapes[name])) > MAX_VALUES:
            raise InputError(
                f"{path}: {name} has {count:,} values, and at most {MAX_VALUES:,} are loaded; "
                "keep fewer snapshots or subcarriers"
            )
    return chosen
