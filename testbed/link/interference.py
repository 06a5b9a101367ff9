"""Going on in a band that others use: repeat what a burst has hit, and keep what it has not.

A symbol counts as hit by the limits of ``modem.hits``: 4 dB over the noise in the guard, and less
for a run of symbols. They allow for the signal's own leakage at -27 dB of a symbol's power, at
-21 dB on free clocks, and at -7 dB for energies, whose cross terms hide weaker bursts. The prefix
serves where filters dim the guard, unless echoes reach into it.

What follows a hit depends on the shot:

- A payload keeps its other symbols, and the span from the first to the last missing one is sent
  again after a new sounding.
- Check pilots, a rephasing and a sounding are repeated. On a shared clock, a sounding in several
  groups keeps those that were spared.
- In the survey, a symbol is replaced by a spared one of its slot. A slot that lost more than half
  is taken from another shot.
- Ranging blanks the burst. It is repeated if that takes over 40% of the preamble, or if its noise
  is 6 dB above that of the other shots.

In the second half of a step's tries, only bursts above -7 dB of the signal count. What fills the
guard in six shots in a row whenever the same radios send, and never in the silence, is taken for
their own noise and raises the limit.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from testbed.core.errors import BenchError
from testbed.core.radio import Purpose
from testbed.core.units import Array, db
from testbed.link import causes, levels
from testbed.link.compression import in_payload
from testbed.link.shots import SERVER_LABEL, Attempts, Fired, Shots
from testbed.link.state import LinkState
from testbed.link.tracking import Sounding
from testbed.modem.combs import Combs
from testbed.modem.gaps import Gaps, gaps_of
from testbed.modem.hits import Lookout
from testbed.modem.mending import stretches_of
from testbed.modem.sounding import Estimates
from testbed.net import messages as m

_PATIENCE = 8
"""A hit is nobody's fault, so it gets this many times the repeats of a fault."""
_ASTRAY_SUBCARRIERS = 0.1
_ALWAYS = 6
_OVER_LEAST = 2.0
"""The mean of a guard's power is within this of the least of many readings."""
_FILTERED = 4.0
"""A receiver's filters may leave so much more of a burst in the band than in the guard."""


def lookout_for(link: LinkState, noise_power: float, lenient: bool = False) -> Lookout:
    """Echoes past the prefix fill the guard too, as do a folded band and strong images that a
    carrier's offset has moved."""
    echoes, free = link.echoes, link.declares_free
    images = free and any(profile.image for profile in echoes.profiles.values())
    lenient = lenient or images or bool(echoes.interference or echoes.folded)
    return Lookout(
        noise_power + link.senders_noise,
        echoes.spread_samples > link.ofdm.prefix / 8,
        free,
        lenient,
        bool(echoes.interference),
    )


def clipped_by_us(fired: Fired, lookout: Lookout) -> list[str]:
    """Those that clipped, without the server if a burst drove it there."""
    excused = fired.clipped and lookout.explains_clipping(fired.heard.gaps)
    return [who for who in fired.clipped if not (excused and who == SERVER_LABEL)]


def described(gaps: Gaps, hits: Array, noise_power: float) -> str:
    power = float((gaps.guard if gaps.guard_bins else gaps.prefix)[hits].max())
    over = f"up to {db(power / noise_power):.0f} dB over the noise"
    return f"interference in {hits.sum()} of {len(hits)} symbols, {over}"


@dataclass(frozen=True)
class Strike:
    """What the gaps of a data shot show."""

    what: str = ""
    symbols: list[int] = field(default_factory=list)
    """Of the payload."""
    in_checks: float = 0.0
    """The most that was added to the mean over one end's check symbols."""
    compression: float = 0.0

    def after(self, earlier: "Strike") -> "Strike":
        symbols = sorted({*self.symbols, *earlier.symbols})
        return replace(self, what=self.what or earlier.what, symbols=symbols)


def strike_on(gaps: Gaps, frame: m.DataFrame, lookout: Lookout) -> Strike:
    """Energies are not scrambled, so a strong symbol may be distorted far more than the rest.
    Their cross terms also hide whatever is much weaker than they are."""
    ends = frame.check_symbols
    hits = (lookout if frame.coherent else replace(lookout, lenient=True)).hits(gaps)
    payload = np.arange(ends, len(gaps) - ends)
    compression = in_payload(gaps.of(payload[~hits[payload]]), lookout)
    if not hits.any():
        return Strike(compression=compression)
    added = _FILTERED * np.maximum(gaps.guard, gaps.prefix * (not lookout.echoes)) * hits
    in_checks = float(max(added[:ends].sum(), added[-ends:].sum())) / ends**2
    what = f"the payload was distorted by {described(gaps, hits, lookout.noise)}"
    return Strike(what, np.flatnonzero(hits[payload]).tolist(), in_checks, compression)


class Patience:
    """Counts the hits of one step since it last got any further."""

    def __init__(
        self,
        shots: Shots,
        step: str,
        repeats: int | None = None,
        error: Callable[[str], BenchError] | None = None,
    ) -> None:
        """As ``Attempts``."""
        self._shots, self._step, self._error = shots, step, error
        self._repeats = _PATIENCE * (shots.link.modem.max_repeats if repeats is None else repeats)
        self.renew()

    def renew(self) -> None:
        self._attempts, self._hits = Attempts(self._shots, self._step, self._repeats), 0

    @property
    def exhausted(self) -> bool:
        return self._attempts.exhausted

    @property
    def worn(self) -> bool:
        """A faint disturbance that never leaves may be the link's own. Other checks judge it."""
        return self._hits > self._repeats / 2

    @property
    def lasting(self) -> bool:
        """One more hit would make it ``worn``."""
        return self._hits > 0 and self._hits >= self._repeats // 2

    def hit(self, reason: str) -> None:
        self._hits += 1
        self._attempts.failed([reason], causes.of_interference(self._shots.link), self._error)


class CleanPilots:
    """One sounding, from as many shots as it takes for each group to be heard between bursts."""

    def __init__(self, shots: Shots, purpose: Purpose, combs: Combs, noise_power: float) -> None:
        """``noise_power`` is what has been measured so far."""
        self._link, self._combs, self._noise_power = shots.link, combs, noise_power
        self._patience = Patience(shots, purpose)
        self._kept: Sounding | None = None
        self._missing = np.ones(combs.slots, bool)
        self.new_noise = False
        """Whether what hit it has never paused, and so is the room's noise from now on."""
        self._unbroken = True
        self._rises: list[Array] = []

    def lookout(self, fired: Fired, level: float | None) -> Lookout:
        link, estimates, noise_power = self._link, fired.heard.estimates, self._noise_power
        if link.wiring.channel == "overlay":  # Its noise follows the level, if that is known.
            loudest = math.sqrt(fired.heard.gaps.band.max())
            own = levels.data_noise(link, 0.0, level or loudest, 0.0).power
            own = own if level else max(own, estimates.noise_power)
            noise_power = max(own, noise_power * (self._combs.silent == 1))
        offsets = np.abs(estimates.turns_per_sample) - 3 * estimates.turns_errors
        astray = offsets * link.ofdm.fft_size > _ASTRAY_SUBCARRIERS
        astray |= np.abs(estimates.delays_samples) > link.echoes.slip_samples
        lookout = lookout_for(link, noise_power, self._patience.worn)
        return replace(lookout, astray=lookout.astray or bool((astray * estimates.heard).any()))

    def gathered(
        self, fired: Fired, sounding: Sounding, lookout: Lookout, phases_keep: bool
    ) -> Sounding | None:
        """``None`` if it takes another shot. Groups of different shots are only put together if
        their phases keep, or are not needed."""
        gaps, combs = fired.heard.gaps, self._combs
        hits = lookout.hits(gaps, stretches := stretches_of(combs))
        silence, *groups = (hits[part].any() for part in stretches)
        clean = ~np.repeat(groups, combs.combs)[: combs.slots] & ~silence
        self._unbroken &= bool(hits[stretches[0]].all())
        in_a_room = self._link.wiring.channel == "physical"
        self.new_noise = in_a_room and self._unbroken and self._patience.lasting
        if clean.all() or self.new_noise:
            self.forget()
            return sounding
        if phases_keep and (clean & self._missing).any():
            self._kept = _joined(self._kept or sounding, sounding, clean)
            self._missing &= ~clean
            self._patience.renew()
        if not self._missing.any():
            whole = self._kept
            self.forget()
            return whole
        self._note_rises(gaps, stretches)
        self._patience.hit(f"the pilots were hit by {described(gaps, hits, lookout.noise)}")
        return None

    def _note_rises(self, gaps: Gaps, stretches: list[slice]) -> None:
        """What fills the guard whenever a group sends, and never the silence, is its own noise."""
        silence, *groups = (gaps.guard[part].min() for part in stretches)
        self._rises.append(np.subtract(groups, silence))
        if len(self._rises) >= _ALWAYS:
            least = np.min(self._rises[-_ALWAYS:], axis=0)
            self._link.note_senders_noise(_OVER_LEAST * float(least[least > silence / 2].sum()))

    def quieter(self, estimates: Estimates) -> bool:
        """Whether a room's noise has clearly fallen."""
        return self._link.wiring.channel == "physical" and (
            estimates.noise_power < self._noise_power / 2
        )

    def forget(self) -> None:
        """A radio that is ranged again has to be heard anew."""
        self._kept, self._missing = None, np.ones(self._combs.slots, bool)


def raw_pilots_hit(link: LinkState, samples: Array, combs: Combs, astray: bool) -> bool:
    """For a sounding that comes before any survey, so that only its own silence tells the noise."""
    gaps, stretches = gaps_of(link.ofdm, samples), stretches_of(combs)
    step = link.states[m.SERVER_RADIO].capabilities.converter_step
    noise_power = max(float(gaps.band[stretches[0]].min()), step**2 / 3)
    lookout = lookout_for(link, noise_power, astray)
    return any(replace(lookout, astray=astray or lookout.astray).hits(gaps, stretches))


def _joined(old: Sounding, new: Sounding, slots: Array) -> Sounding:
    def rows(before: Array, now: Array) -> Array:
        joined = before.copy()
        joined[slots] = now[slots]
        return joined

    each = vars(new.estimates)
    arrays: dict[str, Any] = {
        name: rows(vars(old.estimates)[name], now)
        for name, now in each.items()
        if isinstance(now, np.ndarray)
    }
    estimates = replace(new.estimates, **arrays)
    return Sounding(estimates, rows(old.ticks, new.ticks), rows(old.reach, new.reach))
