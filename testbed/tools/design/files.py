"""The JSON files that a pre-scaler design starts from."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field

from testbed.core.config.experiment import MAX_DEVICES
from testbed.core.config.fields import FORMAT_VERSION, Number, Section, Version, Whole
from testbed.core.config.reading import MAX_FILE_BYTES, S, validate
from testbed.core.errors import InputError
from testbed.core.scheme import LinkStatistics
from testbed.core.units import Array

# Wide enough for any link, and narrow enough that no product of them leaves double precision.
Positive = Annotated[Number, Field(ge=1e-30, le=1e30)]


class _Case(Section):
    model_config = ConfigDict(extra="ignore")

    format_version: Version = FORMAT_VERSION
    dimension: Whole = Field(ge=1, le=10**12)
    symbol_energy_j: Positive
    noise_psd_w_per_hz: Number = Field(ge=0, le=1e30)
    gradient_bound: Positive
    path_gains: tuple[Positive, ...]
    kappa: Number = Field(ge=0, le=1e30)
    mu: Positive
    step_size: Positive


class _Calibration(Section):
    model_config = ConfigDict(extra="ignore")

    path_gains_db: tuple[Annotated[Number, Field(gt=-300, le=300)], ...]


def read_case(path: Path) -> LinkStatistics:
    """A link under Rayleigh fading, and a task's constants."""
    case = read_json(_Case, path)
    if not 1 <= len(case.path_gains) <= MAX_DEVICES:
        raise InputError(
            f"{path}: path_gains has {len(case.path_gains)} values; "
            f"give one for each of 1 to {MAX_DEVICES} devices"
        )
    return LinkStatistics(
        dimension=case.dimension,
        symbol_energy_j=case.symbol_energy_j,
        noise_psd_w_per_hz=case.noise_psd_w_per_hz,
        gradient_bound=case.gradient_bound,
        path_gains=np.array(case.path_gains),
        step_size=case.step_size,
        strong_convexity=case.mu,
        kappa=lambda: case.kappa,
    )


def read_path_gains(path: Path, devices: int) -> Array:
    """The linear path gains in a calibration report."""
    gains_db = read_json(_Calibration, path).path_gains_db
    if len(gains_db) != devices:
        raise InputError(
            f"{path}: path_gains_db has {len(gains_db)} values but the experiment has "
            f"{devices} devices; calibrate for as many, or change devices with --set"
        )
    return 10 ** (np.array(gains_db) / 10)


def read_json(schema: type[S], path: Path, max_bytes: int = MAX_FILE_BYTES) -> S:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(f"{path}: larger than {max_bytes:,} bytes; is it the right file?")
        table = json.loads(content)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a JSON file") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(table, dict):
        raise InputError(f"{path}: must hold one JSON object, in curly brackets")
    return validate(schema, table, lambda _: str(path))
