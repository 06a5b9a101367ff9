"""What happens between opening a bench and its first round."""

from typing import Any

import numpy as np

from testbed.calibration.prediction import Prediction, predict, what_would_work
from testbed.calibration.probe import GROUP, Probe, Unheard
from testbed.calibration.store import apply_stored
from testbed.core.errors import BenchError
from testbed.core.scheme import Transport
from testbed.core.uplink import Uplink
from testbed.uplink.radio_uplink import RadioUplink
from testbed.uplink.shots import Shots

_FIRST_LOOK = 6
_SECOND_LOOK = 24


def start_up(uplink: Uplink, transport: Transport, force: bool) -> dict[str, Any]:
    """Apply stored calibration, and refuse a coherent scheme that the bench cannot carry.

    Returns fields for the run's record. Call it before the uplink's ``statistics`` is read.
    """
    if not isinstance(uplink, RadioUplink):
        return {"warnings": []}
    shots = uplink.shots
    calibration, warnings = apply_stored(shots)
    fields = {"calibration": calibration, "warnings": warnings}
    if transport != "coherent":
        return fields
    try:
        prediction = _check(shots)
    except Unheard as error:  # The survey knows whether the run needs that radio.
        warnings.append(f"the phase drift was not checked: {error}")
        return fields
    if not prediction.coherent_ok:
        problem = f"this bench cannot carry a coherent sum: {prediction.finding()}"
        if not force:
            raise BenchError(f"{problem}; {what_would_work(shots)}; --force runs it anyway")
        warnings.append(problem)
    return fields | {"preflight": prediction.describe()}


def _check(shots: Shots) -> Prediction:
    """A good bench passes on a few shots, and no bench is refused on so few."""
    count = len(shots.wiring.radios)
    probe = Probe(shots, np.linspace(0, count - 1, min(count, GROUP)).round().astype(int).tolist())
    probe.find_all()
    if not probe.radios:
        raise Unheard("every link is too weak")
    record = probe.record(_FIRST_LOOK)
    prediction = predict([(probe, record)])
    if not prediction.coherent_ok:
        prediction = predict([(probe, probe.record(_SECOND_LOOK, record))])
    return prediction
