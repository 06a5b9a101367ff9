"""The steps of a round that a run shares with a foreign training loop."""

from collections.abc import Callable

import numpy as np

from testbed.core.errors import BenchError
from testbed.core.reports import Reports
from testbed.core.scheme import ChannelKnowledge, PlanFor, round_draw
from testbed.core.sums import DevicesChanged, Sum, weighted_sum
from testbed.core.units import Array
from testbed.link.uplink import Uplink

_SPARE_TRIES = 10

Prepare = Callable[[bool], tuple[Reports, Array]]
"""Is told whether the round starts again. Gives what each device counts for, 0 if left out."""


def exchange(
    uplink: Uplink, index: int, prepare: Prepare, plan_for: PlanFor
) -> tuple[Reports, Sum]:
    """Prepare and sum. Nothing lasts before the commit, so both may be done again."""
    for attempt in range(uplink.config.experiment.devices + _SPARE_TRIES):
        reports, sizes = prepare(attempt > 0)
        try:
            return reports, _sum(uplink, index, plan_for, reports, sizes)
        except DevicesChanged as change:  # A sum whose senders are in doubt is never used.
            cause = change
    raise BenchError(f"round {index} keeps losing devices, at last as {cause}")


def _sum(uplink: Uplink, index: int, plan_for: PlanFor, reports: Reports, sizes: Array) -> Sum:
    if reports.remembering:
        uplink.keep_memory()
    if reports.access != "exact":
        return uplink.sum(index, plan_for, reports, sizes)
    draw = round_draw(uplink.config.experiment.seed, index, uplink.config.trial)
    plan = plan_for(ChannelKnowledge(index, np.ones(len(sizes)), draw, reports.planning_norms))
    return Sum(weighted_sum(plan.weights, reports.collected), plan, airtime_s=0.0)
