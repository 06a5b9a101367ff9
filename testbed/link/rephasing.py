"""Fresh phases and frequencies, just before the data.

Responses and gains keep, but phases do not: free oscillators turn while the plan is made, and a
crowd's sounding is long. So the senders' check pilots go out once on their own, all at once and
pre-equalised, and the tracker reads each radio's carrier from them.
"""

from dataclasses import dataclass, replace

import numpy as np

from testbed.core.radio import Purpose
from testbed.core.units import Array
from testbed.link import levels
from testbed.link.interference import lookout_for
from testbed.link.kalman import AMBIGUOUS_RAD2, FREQUENCY
from testbed.link.pacing import MOST_PILOT_SYMBOLS, MOST_TURN_RAD
from testbed.link.shots import Fired, Shots
from testbed.link.sounder import PILOT_SPREAD, Sounder
from testbed.link.tracking import Sounding
from testbed.modem.checks import check_snrs, headroom, symbols_needed
from testbed.modem.equalizer import Equalizers, equalizers_for
from testbed.net import messages as m

_INTACT = 0.5
_PRACTICE_SYMBOLS = 8
_PRACTICES_A_SOUNDING = 8


@dataclass(frozen=True)
class Pilots:
    """Arrays have a value for each sender."""

    devices: Array
    weights: Array
    amplitudes: Array
    """At which they arrive."""
    snrs: Array
    """Of one symbol of them."""
    level: float

    @classmethod
    def of(
        cls, shots: Shots, sounding: Sounding, devices: Array, equalizers: Equalizers, wanted: Array
    ) -> "Pilots":
        link, estimates = shots.link, sounding.estimates
        most = equalizers.reach * link.trims[devices] * headroom(link.ofdm, len(devices))
        amplitudes = np.minimum(wanted, most)
        amplitudes = np.minimum(amplitudes, PILOT_SPREAD * amplitudes.min())
        level = float(np.linalg.norm(amplitudes * estimates.gains[devices] / equalizers.reach))
        scale = min(min(link.ofdm.full_power, levels.quiet_level(link)) / level, 1.0)
        amplitudes, level = amplitudes * scale, level * scale
        noise = levels.data_noise(link, estimates.noise_power, level, 0.0).power
        snrs = check_snrs(link.ofdm, amplitudes, noise, equalizers.ripple)
        return cls(devices, equalizers.weights, amplitudes, snrs, level)


def rephases(shots: Shots, sounder: Sounder) -> bool:
    """On a shared clock, only if that halves the average age of a long sounding."""
    link = shots.link
    sounding_s = sounder.combs.length * link.symbol_s
    long = sounding_s > max(link.modem.coherence_s, 2 * link.min_lead_s)
    return sounder.tracker.steers and (sounder.tracker.free or long)


def rephase(
    shots: Shots, sounder: Sounder, purpose: Purpose, round_index: int, pilots: Pilots, symbols: int
) -> Fired:
    """``symbols`` are those of each of the shot's two halves."""
    frame = m.DataFrame(len(pilots.devices), symbols, first_symbol=0, symbols=0)
    senders = zip(pilots.devices.tolist(), pilots.amplitudes.tolist(), strict=True)
    parts = [m.Part(device, slot, 0.0, own) for slot, (device, own) in enumerate(senders)]
    bursts = sounder.tracker.bursts(parts, 2 * symbols)
    fired = shots.fire(purpose, round_index, pilots.level, frame, bursts, pilots.weights)
    noise = levels.data_noise(shots.link, sounder.noise_power, pilots.level, 0.0).power
    lookout = lookout_for(shots.link, max(noise, sounder.noise_power), lenient=True)
    fired = replace(fired, hit=not fired.trouble and any(lookout.hits(fired.heard.gaps)))
    if not (fired.trouble or fired.clipped or fired.hit):
        intact = np.abs(fired.heard.checks).min(axis=0) > _INTACT * pilots.amplitudes
        sounder.tracker.note_checks(fired, frame, pilots.devices, pilots.snrs * symbols * intact)
    return fired


def practise(shots: Shots, sounder: Sounder, count: int) -> None:
    """So many such shots in a row, from which the tracker learns the oscillators and the loop."""
    while count > 0 and sounder.tracker.steers:
        sounding = sounder.sound(None)
        if not len(devices := np.flatnonzero(sounding.reach)):
            return
        responses, reach = sounding.estimates.responses[devices], sounding.reach[devices]
        equalizers = equalizers_for(responses, reach, sounder.floors[devices])
        wanted = np.full(len(devices), sounder.pilot_level)
        pilots = Pilots.of(shots, sounding, devices, equalizers, wanted)
        symbols = max(
            symbols_needed(shots.link.ofdm, len(devices), np.inf), _practice_symbols(shots, sounder)
        )
        for index in range(min(count, _PRACTICES_A_SOUNDING)):
            count -= 1
            fired = rephase(shots, sounder, "survey", 0, pilots, symbols)
            if fired.trouble:
                break
            if index:
                sounder.tracker.loops_s.append(fired.loop_s)


def _practice_symbols(shots: Shots, sounder: Sounder) -> int:
    """The longest that a run may choose, where only those can foretell a phase. A grade that was
    learnt from frequencies alone has not been put to that test."""
    link, carriers = shots.link, sounder.tracker.carriers
    loop_s = float(np.median(sounder.tracker.likely_loops_s))
    span_s = MOST_PILOT_SYMBOLS * link.symbol_s
    now, later = (
        x.variance(FREQUENCY)
        for x in (carriers.latest, carriers.latest.after(loop_s, carriers.levels))
    )
    doubtful = np.median(now) * loop_s**2 > AMBIGUOUS_RAD2 / 4
    steady = np.median(later) * span_s**2 < MOST_TURN_RAD**2
    return MOST_PILOT_SYMBOLS if doubtful and steady else _PRACTICE_SYMBOLS
