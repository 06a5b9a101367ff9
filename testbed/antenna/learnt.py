"""What steering has learnt and chosen, in the form that a checkpoint holds."""

import math
from typing import Any, NamedTuple

import numpy as np

from testbed.antenna.fitting import Fit
from testbed.antenna.problem import Design, Field
from testbed.core.array_rig import ArraySounding
from testbed.core.units import Array, from_pairs, pairs


class Learnt(NamedTuple):
    positions_m: Array
    beam: Array
    design: Design | None
    belief: ArraySounding | None
    fit: Fit | None
    statistics: tuple[Array, float]
    """The path gains and the Rician K."""

    @classmethod
    def restored(cls, state: dict[str, Any], wavelength_m: float) -> "Learnt":
        positions_m, beam = np.array(state["positions_m"]), from_pairs(state["beam"])
        design = belief = fit = None
        if kept := state["design"]:
            design = Design(positions_m, beam, np.array(kept["selected"]), kept["r"])
        if kept := state["belief"]:
            belief = ArraySounding(from_pairs(kept[0]), np.array(kept[1]))
        if kept := state["fit"]:
            field = Field(from_pairs(kept["amplitudes"]), np.array(kept["cosines"]), wavelength_m)
            fit = Fit(field, from_pairs(kept["chains"]))
        rician_k = math.inf if state["rician_k"] is None else state["rician_k"]
        statistics = np.array(state["path_gains"]), rician_k
        return cls(positions_m, beam, design, belief, fit, statistics)

    def state(self) -> dict[str, Any]:
        positions_m, beam, design, belief, fit, (gains, rician_k) = self
        return {
            "positions_m": positions_m.tolist(),
            "beam": pairs(beam),
            "path_gains": gains.tolist(),
            "rician_k": None if math.isinf(rician_k) else rician_k,
            "design": design and {"selected": design.selected.tolist(), "r": design.r},
            "belief": belief and [pairs(belief.channels), belief.error_powers.tolist()],
            "fit": fit
            and {
                "amplitudes": pairs(fit.field.amplitudes),
                "cosines": fit.field.cosines.tolist(),
                "chains": pairs(fit.chains),
            },
        }
