"""Figures 3 to 6 of the movable-antenna paper, at its link budget and at one that pilots allow,
and its claims over a sweep of the noise."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from testbed.antenna import dc
from testbed.core.config.experiment import Experiment
from testbed.core.config.reading import merged, validate
from testbed.core.errors import InputError
from testbed.experiment.reproduce import require_bound, start_folder
from testbed.experiment.reproduce.claims import Claim
from testbed.experiment.reproduce.movable_antenna.figures import draw_figures, write_tables
from testbed.experiment.reproduce.movable_antenna.noise_output import (
    draw_noise_figure,
    write_noise_tables,
)
from testbed.experiment.reproduce.movable_antenna.noise_sweep import judge_sweep, noise_levels
from testbed.experiment.reproduce.movable_antenna.study import METHODS, Study
from testbed.experiment.reproduce.movable_antenna.verdicts import judge
from testbed.settings.catalog import load_experiment

_DRAWS, _QUICK_DRAWS = 16, 3
_QUICK_EFFORT = 0.25
_PAPER_IMAGES = 270
_SIZES = (
    ("data", "samples_per_device"),
    ("learning", "gradient_bound"),
    ("array", "antennas"),
    ("array", "region_wavelengths"),
)


def reproduce(
    experiment: Experiment, out: Path, quick: bool, announce: Callable[[str], None]
) -> list[Claim]:
    require_bound(experiment)
    assert experiment.array is not None
    if not experiment.array.movable:
        raise InputError(
            "array.movable = false, and a reproduction compares antennas that move with fixed "
            "ones; remove it"
        )
    small, printed = (load_experiment(f"movable-antenna{end}") for end in ("", "-printed"))
    experiment = _at_paper_size(experiment, small, printed, quick)
    noise, printed_noise = (one.link.noise_psd_dbm_per_hz for one in (experiment, printed))
    budgets = {
        "printed": printed_noise,
        "audible": small.link.noise_psd_dbm_per_hz if noise == printed_noise else noise,
    }
    no_dc = _why_no_dc(experiment)
    methods = [name for name in METHODS if not (name == "dc" and no_dc)]
    levels = noise_levels(budgets, quick)
    study = Study(experiment, levels, methods)
    start_folder(out, experiment)
    if no_dc:
        announce(f"dc is left out: {no_dc}")
    if experiment.data.source == "sample":
        announce(f"the paper's {_PAPER_IMAGES} images a user need --set data.source=download")
    announce(f"every solver designs and trains at {len(levels)} levels of noise")
    swept = study.run(_QUICK_DRAWS if quick else _DRAWS, announce)
    results, sweep = swept.at(budgets), judge_sweep(swept, no_dc)
    write_tables(results, out)
    write_noise_tables(sweep, out)
    draw_figures(results, out)
    draw_noise_figure(sweep, out)
    return [*judge(results, no_dc), *sweep.claims()]


def _why_no_dc(experiment: Experiment) -> str | None:
    assert experiment.array is not None
    if experiment.array.antennas > dc.MAX_ANTENNAS:
        return f"it takes at most {dc.MAX_ANTENNAS} antennas"
    return None if find_spec("cvxpy") else f"it {dc.NEEDS_CVXPY}"


def _at_paper_size(
    experiment: Experiment, small: Experiment, printed: Experiment, quick: bool
) -> Experiment:
    """Sizes that are still the small built-in's grow to the paper's, as far as the data allow."""
    given, built_in, paper = (one.model_dump() for one in (experiment, small, printed))
    changes: dict[str, Any] = {"scheme": "joint", "data": {}, "learning": {}}
    changes["array"] = {"solver": "default"}
    listed = experiment.channel.distances_m or experiment.channel.path_loss_db
    if experiment.devices == small.devices and not (listed or experiment.data.sample_counts):
        changes["devices"] = printed.devices
    for section, key in _SIZES:
        if given[section][key] == built_in[section][key]:
            changes[section][key] = paper[section][key]
    images = changes["data"].get("samples_per_device", experiment.data.samples_per_device)
    if experiment.data.source != "sample" and images == printed.data.samples_per_device:
        changes["data"]["samples_per_device"] = _PAPER_IMAGES
    if quick:
        changes["array"]["effort"] = min(given["array"]["effort"], _QUICK_EFFORT)
    origin = f"{experiment.name}, grown to the paper's size"
    return validate(Experiment, merged(given, changes), lambda _: origin)
