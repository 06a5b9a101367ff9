"""What happens between opening a bench and its first round."""

import math
from typing import Any

import numpy as np

from testbed.core.coding import Access
from testbed.core.errors import InfeasibleLink
from testbed.link.causes import of_noise
from testbed.link.levels import Scale, data_noise, refuses
from testbed.link.radio_uplink import RadioUplink
from testbed.link.rephasing import practise
from testbed.link.state import LinkState
from testbed.link.unheard import Unheard
from testbed.link.uplink import Uplink
from testbed.tools.calibration.prediction import Flaws, Prediction, what_would_work, why_distorted
from testbed.tools.calibration.raw_sounder import GROUP, RawSounder
from testbed.tools.calibration.store import apply_stored

_FIRST_LOOK = 6
_SECOND_LOOK = 24
_FAINT_SUM = 0.3
"""Of the amplitude at which the weakest device alone can arrive."""


def start_up(uplink: Uplink, access: Access) -> dict[str, Any]:
    """Apply stored calibration, and refuse a bench that cannot carry the experiment.

    Returns fields for the run's record. Call it before the uplink's ``statistics`` is read.
    """
    if not uplink.radios:
        return {"warnings": []}
    link = uplink.radios.link
    calibration, warnings = apply_stored(link)
    fields = {"calibration": calibration, "warnings": warnings}
    if access == "coherent":
        prediction = _check(uplink.radios, _flaws(uplink.radios, warnings))
        fields["preflight"] = prediction.describe()
        if not prediction.coherent_ok:
            _object(link, *what_would_work(link, prediction), warnings)
    if access != "exact" and link.wiring.channel == "overlay":
        _require_quiet(uplink.radios)
    return fields


def _require_quiet(uplink: RadioUplink) -> None:
    """Refuse radios that are too noisy even for a faint sum. Each shot checks its own level."""
    link, path_gains = uplink.link, uplink.statistics.path_gains
    level = _FAINT_SUM * Scale.of(link).per_gain * math.sqrt(path_gains.min())
    excess = data_noise(link, 0.0, level, 0.0).excess
    if refuses(link, excess):
        raise InfeasibleLink(f"even in a faint sum {of_noise(link, excess)}")


def _object(link: LinkState, finding: str, remedy: str, warnings: list[str]) -> None:
    problem = f"this bench cannot carry a coherent sum: {finding}"
    if not link.config.force:
        raise InfeasibleLink(f"{problem}; {remedy}; --force starts it anyway")
    warnings.append(problem)


def _flaws(uplink: RadioUplink, warnings: list[str]) -> Flaws:
    """Of some of the radios. It refuses what would keep the survey from working."""
    link, count = uplink.link, len(uplink.link.wiring.radios)
    chosen = np.linspace(0, count - 1, min(count, GROUP)).round().astype(int).tolist()
    sounder = RawSounder(uplink.shots, chosen)
    try:
        sounder.find_all()
        if not sounder.radios:
            raise Unheard("every link is too weak")
        if offset := next(sounder.offsets(), None):
            finding, _, remedy = offset.text.partition("; ")
            _object(link, finding, remedy, warnings)
        flaws = Flaws.of([(sounder, record := sounder.record(_FIRST_LOOK))])
        if flaws.exceed(link.modem):
            flaws = Flaws.of([(sounder, sounder.record(_SECOND_LOOK, record))])
    except Unheard as error:  # The survey knows whether the run needs that radio.
        warnings.append(f"the radios' distortion was not checked: {error}")
        return Flaws()
    if flaws.exceed(link.modem) and not link.config.force:
        _object(link, *why_distorted(link, flaws), warnings)
    return flaws


def _check(uplink: RadioUplink, flaws: Flaws) -> Prediction:
    """A good bench passes on a few shots, and no bench is refused on so few."""
    uplink.survey()
    for count in (_FIRST_LOOK, _SECOND_LOOK):
        practise(uplink.shots, uplink.sounder, count)
        if (prediction := Prediction.of(uplink, flaws)).holds_phase:
            break
    return prediction
