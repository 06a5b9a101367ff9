"""The step ``allan``: how steady each oscillator is, the server's too."""

import math
from dataclasses import dataclass, field

import numpy as np

from testbed.core.units import Array
from testbed.net.messages import SERVER_RADIO
from testbed.tools.calibration.allan import allan_variances, spans_for
from testbed.tools.calibration.figures import Figures, figure, root_of
from testbed.tools.calibration.jumps import find_jumps
from testbed.tools.calibration.power_laws import FLICKER, WALK, WANDER, PowerLaws, fit_power_laws
from testbed.tools.calibration.raw_sounder import RawSounder, groups
from testbed.tools.calibration.tones import Phases, record_phases
from testbed.tools.calibration.warm_up import Course, fit_warm_ups

_PHASE_WANDER_S = 0.1
_PREAMBLE_ERROR_HZ = 15.0


@dataclass
class Stability:
    of_radios: dict[int, Figures] = field(default_factory=dict)
    """A radio whose tone was not clear of the noise is left out."""
    of_all: Figures = field(default_factory=dict)


def measure_stability(sounder: RawSounder) -> Stability:
    link, found = sounder.link, Stability()
    carrier_hz, free = link.states[SERVER_RADIO].settings.carrier_hz, link.declares_free
    jumps_ppb: list[float] = []
    watched_s = 0.0
    for group in groups(link):
        if not (phases := record_phases(sounder, group)).radios:
            continue
        steady = phases.radians
        captures, radios, blocks = steady.shape
        if free:
            jumps = find_jumps(steady)
            steady = jumps.without
            jumps_ppb += [size * _ppb_per_rad(phases, carrier_hz) for size in jumps.sizes]
            watched_s += captures * (radios + 1) * blocks * phases.block_s
        figures = _figures(phases, fit_power_laws(steady, phases.block_s, free), carrier_hz, free)
        found.of_radios = (
            dict(zip([*phases.radios, SERVER_RADIO], figures, strict=True)) | found.of_radios
        )
    if free and found.of_radios:
        found.of_all = {"jumps_ppb": jumps_ppb, "watched_s": watched_s}
        _add_warm_ups(sounder, found, float(np.sum(np.square(jumps_ppb))) / watched_s)
    return found


def _ppb_per_rad(phases: Phases, carrier_hz: float) -> float:
    """For a frequency in radians a block."""
    return 1e9 / (math.tau * carrier_hz * phases.block_s)


def _figures(phases: Phases, laws: PowerLaws, carrier_hz: float, free: bool) -> list[Figures]:
    """In the units of ``[simulation]``. Flicker of density b / w has the Allan variance
    2 ln 2 b / pi."""
    block_s, to_ppb2 = phases.block_s, _ppb_per_rad(phases, carrier_hz) ** 2
    units = {"phase_wander_deg": (WALK, math.degrees(1) ** 2 * _PHASE_WANDER_S / block_s)}
    if free:
        units["frequency_flicker_ppb"] = FLICKER, to_ppb2 * 2 * math.log(2) / math.pi
        units["frequency_wander_ppb"] = WANDER, to_ppb2 / block_s
    spans = spans_for(phases.radians.shape[-1])
    variances = np.array([allan_variances(phases.radians, span, laws.noise) for span in spans])
    return [
        {
            "tau_s": [span * block_s for span in spans],
            "deviation_ppb": [root_of(*pair) for pair in to_ppb2 * variances[..., end]],
        }
        | {
            name: root_of(unit * laws.levels[end, kind], unit * laws.errors[end, kind])
            for name, (kind, unit) in units.items()
        }
        for end in range(len(laws.levels))
    ]


def _add_warm_ups(sounder: RawSounder, found: Stability, jumps_ppb2_per_s: float) -> None:
    """From every preamble of the calibration so far, and one more of each radio."""
    link = sounder.link
    to_ppm = 1e6 / link.states[SERVER_RADIO].settings.carrier_hz
    radios, courses = [radio for radio in found.of_radios if radio != SERVER_RADIO], []
    for radio in radios:
        sounder.find(radio)
        ends = found.of_radios[radio], found.of_radios[SERVER_RADIO]
        walk_ppb2 = sum(end["frequency_wander_ppb"]["value"] ** 2 for end in ends)
        walk_ppm = 1e-3 * math.sqrt(walk_ppb2 + 2 * jumps_ppb2_per_s)
        blur_ppm = 1e-3 * math.hypot(*(end["deviation_ppb"][0]["value"] for end in ends))
        history: Array = np.array(sounder.offsets_hz[radio])
        noise_ppm = math.hypot(to_ppm * _PREAMBLE_ERROR_HZ, 2 * blur_ppm)
        courses.append(Course(history[:, 0], to_ppm * history[:, 1], noise_ppm, walk_ppm))
    fits, found.of_all["warm_up_s"] = fit_warm_ups(courses)
    for radio, fit in zip(radios, fits, strict=True):
        first, moved = map(figure, fit.values, fit.errors)
        found.of_radios[radio] |= {"first_error_ppm": first, "warm_up_ppm": moved}
