"""Fresh phases for a crowd, whose sounding takes so long that the first pilots have aged.

Responses and gains keep, but phases wander. So the senders' check pilots go out once on their own,
all at once and pre-equalised, and each equaliser is turned by the phase that its pilots showed.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from testbed.core.units import Array, phasors
from testbed.link.shots import Fired, Shots
from testbed.link.state import LinkState
from testbed.net import messages as m


def rephases(link: LinkState) -> bool:
    """Whether a sounding is long, and so long that the further shot halves its average age."""
    slot_s = link.modem.sounding_symbols * link.ofdm.symbol_samples / link.sample_rate_hz
    long = len(link.radio_of) * slot_s > max(link.modem.coherence_s, 2 * link.min_lead_s)
    return long and "channel" in link.modem.corrections


def rephase(
    shots: Shots,
    round_index: int,
    level: float,
    data: m.DataFrame,
    parts: Sequence[m.Part],
    amplitudes: Array,
    equalizers: Array,
) -> tuple[Fired, Array]:
    """The shot, whose pilots arrive at ``amplitudes``, and the equalisers as they are to be now."""
    frame = m.DataFrame(data.participants, data.check_symbols, first_symbol=0, symbols=0)
    pilots = [replace(part, check_amplitude=float(amplitudes[part.slot])) for part in parts]
    fired = shots.fire(
        "sounding", round_index, level, frame, shots.aligned_bursts(pilots), equalizers
    )
    turns = phasors(-np.angle(fired.heard.checks.sum(axis=0)))
    return fired, equalizers * turns[:, None]
