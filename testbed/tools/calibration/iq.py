"""DC and IQ imbalance of each end, told apart by tuning the server a little away.

A radio sends a tone x. With u the rotation between the two carriers, the server reads

    z = g u (x + a conj(x) + d) + b conj(g u x) + c

where a and d are the transmitter's image and DC, and b and c the receiver's. On one carrier, a and
b make the same line, and so do d and c. With an offset each has a line of its own, and least
squares gives all four. Behind a digital shifter of phasor v, a DC turns as conj(v), and an image
twice as fast.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from testbed.core.errors import BenchError
from testbed.core.units import Array, db, from_db
from testbed.drivers.corrected import Corrections, Impairment
from testbed.drivers.framing import shifter_phasors
from testbed.net.messages import SERVER_RADIO
from testbed.tools.calibration.figures import DB_PER_NEPER, Figures, figure
from testbed.tools.calibration.raw_sounder import RawSounder

_LO_OFFSETS_TURNS = np.arange(0.02, 0.051, 0.002)
_TONES_TURNS = (0.00831, 0.01307)
"""Close to the carrier, so that an echo treats a tone and its image alike."""
_TARGET_DB = -66.0
_SAMPLES = (2**14, 2**17)
_BLOCK = 1024
_SIGNIFICANT = 2.0
"""An estimate under this many standard errors would add about as much as it takes out."""
_SURE_SIGMAS = 4.0
_MAX_PASSES = 3
"""An echo scales each estimate a little, so what is left shrinks with every pass."""
_LARGEST = 0.4
_MOST_SHIFT_TURNS = 0.16
"""Beyond it, much of an image, or the tone's own, lies outside the sampled band."""


@dataclass(frozen=True)
class Estimate:
    """complex ``[channels]``, and the expected squared error of each."""

    values: Array
    variances: Array

    @classmethod
    def pooled(cls, estimates: list["Estimate"]) -> "Estimate":
        weights = np.array([1 / estimate.variances for estimate in estimates])
        values = np.average([estimate.values for estimate in estimates], axis=0, weights=weights)
        return cls(values, 1 / weights.sum(axis=0))

    @property
    def significant(self) -> Array:
        return self.values * (np.abs(self.values) ** 2 > _SIGNIFICANT**2 * self.variances)

    @property
    def settled(self) -> bool:
        limits = np.maximum(_SURE_SIGMAS**2 * self.variances, from_db(_TARGET_DB))
        return bool(np.all(np.abs(self.values) ** 2 < limits))

    def levels_db(self, reference: float = 1.0) -> list[dict[str, float]]:
        """No level is given as lower than the measurement's own floor."""
        powers = np.maximum(np.abs(self.values) ** 2, self.variances)
        errors = DB_PER_NEPER * np.log1p(np.sqrt(self.variances / powers / 2))
        pairs = zip(powers, errors, strict=True)
        return [figure(db(power / reference**2), error) for power, error in pairs]

    def on_top_of(self, corrected: Array) -> Figures:
        """All of the first channel's, as [real, imaginary]. Echoes and compression scale only
        what was left, so this is nearer the truth than the first estimate."""
        value = complex(self.values[0] + corrected[0])
        return {"value": [value.real, value.imag], "uncertainty": math.sqrt(self.variances[0])}


Chain = tuple[Estimate, Estimate]
"""Its DC and its image."""


def calibrate_iq(sounder: RawSounder) -> dict[int, tuple[Figures, Impairment]]:
    """Measure, correct, and measure what is left. The corrections stay in place."""
    link = sounder.link
    _require_reachable_lines(sounder)
    with _server_tuned_away(sounder):
        before = after = _measure_all(sounder)
        impairments = dict.fromkeys(before, Impairment(np.zeros(1), np.zeros(1)))
        for _ in range(_MAX_PASSES):
            for radio, (dc, image) in after.items():
                own = impairments[radio]
                impairments[radio] = Impairment(
                    own.dc + dc.significant, own.image + image.significant
                )
            link.correct(
                {
                    radio: Corrections(rx=own) if radio == SERVER_RADIO else Corrections(tx=own)
                    for radio, own in impairments.items()
                }
            )
            after = _measure_all(sounder)
            if all(part.settled for chain in after.values() for part in chain):
                break
    results = {}
    for radio, impairment in impairments.items():
        who = "the server" if radio == SERVER_RADIO else sounder.label(radio)
        _require_better(who, before[radio], after[radio])
        levels = {
            "dc_dbc": before[radio][0].levels_db(link.ofdm.full_power),
            "image_dbc": before[radio][1].levels_db(),
            "corrected_dc_dbc": after[radio][0].levels_db(link.ofdm.full_power),
            "corrected_image_dbc": after[radio][1].levels_db(),
        }
        figures: Figures = {
            key: own if radio == SERVER_RADIO else own[0] for key, own in levels.items()
        }
        figures["dc"] = after[radio][0].on_top_of(impairment.dc)
        figures["image"] = after[radio][1].on_top_of(impairment.image)
        results[radio] = figures, impairment
    return results


def fit_lines(
    samples: Array,
    tone: Array,
    turns_per_sample: float,
    shifters: tuple[Array, Array] | None = None,
) -> tuple[Chain, Chain]:
    """The transmitter's and the receiver's, from ``[channels, samples]`` in whole blocks.

    ``tone`` is x as it arrives. The carriers' offset need only be known roughly: the phase of u
    is read from the tone itself, block by block, so oscillators may wander. ``shifters`` are the
    two ends' v at each sample, if they have any.
    """
    time = np.arange(len(tone))
    rotation = np.exp(1j * math.tau * turns_per_sample * time)
    strongest = samples[samples.var(axis=1).argmax()]
    blocks = ((strongest - strongest.mean()) * (rotation * tone).conj()).reshape(-1, _BLOCK)
    middles = time.reshape(-1, _BLOCK).mean(axis=1)
    rotation *= np.exp(1j * np.interp(time, middles, np.unwrap(np.angle(blocks.sum(axis=1)))))

    inside = slice(_BLOCK // 2, -_BLOCK // 2)
    wanted = rotation * tone
    tx, rx = np.conj(shifters) if shifters else np.ones((2, len(tone)))
    of_tx = [rotation * tone.conj() * tx**2, rotation * tx]
    lines = np.array([wanted, *of_tx, wanted.conj() * rx**2, rx])
    lines, heard = lines[:, inside], samples[:, inside]
    inverse = np.linalg.pinv(lines.conj() @ lines.T, rcond=0, hermitian=True)
    weights = inverse @ (lines.conj() @ heard.T)
    noise = np.maximum(np.mean(np.abs(heard - weights.T @ lines) ** 2, axis=1), 1e-20)
    errors = np.outer(np.abs(inverse.diagonal()), noise)
    gain, power = weights[0], np.abs(weights[0]) ** 2

    def of_sender(line: int) -> Estimate:
        values, variances = weights[line] / gain, errors[line] / power
        return Estimate.pooled([Estimate(values[[k]], variances[[k]]) for k in range(len(gain))])

    rx_image = Estimate(weights[3] / gain.conj(), errors[3] / power)
    return (of_sender(2), of_sender(1)), (Estimate(weights[4], errors[4]), rx_image)


def _require_reachable_lines(sounder: RawSounder) -> None:
    """A shift of half the rate leaves nothing in the band, and so nothing to correct."""
    link = sounder.link
    for radio in (SERVER_RADIO, *sounder.radios):
        shift = abs(link.states[radio].capabilities.shift_turns[radio == SERVER_RADIO])
        if _MOST_SHIFT_TURNS < shift < 0.5:
            who = "the server" if radio == SERVER_RADIO else sounder.label(radio)
            raise BenchError(
                f"the oscillator of {who} is {shift * link.sample_rate_hz / 1e3:.0f} kHz off the "
                "carrier, which leaves part of its image among the subcarriers and beyond "
                f"correction; set lo_offset_hz to {0.6 * link.sample_rate_hz:g} or to 0, or leave "
                "the step 'iq' out with --step"
            )


def _measure_all(sounder: RawSounder) -> dict[int, Chain]:
    chains = {radio: _measure(sounder, radio) for radio in sounder.radios}
    dc, image = (Estimate.pooled([rx[part] for _, rx in chains.values()]) for part in (0, 1))
    return {SERVER_RADIO: (dc, image)} | {radio: tx for radio, (tx, _) in chains.items()}


def _measure(sounder: RawSounder, radio: int) -> tuple[Chain, Chain]:
    """The tone lies on the side of its carrier that keeps it away from the receiver's lines."""
    level = sounder.link.ofdm.full_power
    offset = sounder.alignments[radio].turns_per_sample + sounder.lo_offset(radio)
    turns = math.copysign(max(_TONES_TURNS, key=lambda one: abs(abs(offset) - one)), offset)
    noise_share = max(1 / sounder.found[radio].match - 1, 0)
    count = round(np.clip(noise_share / from_db(_TARGET_DB), *_SAMPLES) / _BLOCK) * _BLOCK
    sent = level * np.exp(1j * math.tau * turns * np.arange(count))
    heard = sounder.capture(radio, sent)
    offset = sounder.alignments[radio].turns_per_sample + sounder.lo_offset(radio)
    own, server = (sounder.link.states[k].capabilities.shift_turns for k in (radio, SERVER_RADIO))
    shifters = (
        shifter_phasors(own[0], heard.ticks.tx, heard.sent_at),
        shifter_phasors(server[1], heard.ticks.rx, np.arange(count)),
    )
    tone = level * np.exp(1j * math.tau * turns * heard.sent_at)
    return fit_lines(heard.samples, tone, offset, shifters)


@contextmanager
def _server_tuned_away(sounder: RawSounder) -> Iterator[None]:
    """By a few percent of the rate: inside the bench's band, and onto no radio's carrier."""
    link = sounder.link
    settings, rate_hz = link.states[SERVER_RADIO].settings, link.sample_rate_hz
    offsets = np.array([sounder.find(radio).turns_per_sample for radio in sounder.radios])
    low_hz, high_hz = link.states[SERVER_RADIO].capabilities.carrier_hz
    if band_hz := link.config.bench.safety.band_hz:
        low_hz = max(low_hz, band_hz[0] + rate_hz / 2)
        high_hz = min(high_hz, band_hz[1] - rate_hz / 2)
    allowed = [
        float(turns)
        for turns in (*_LO_OFFSETS_TURNS, *-_LO_OFFSETS_TURNS)
        if low_hz <= settings.carrier_hz + turns * rate_hz <= high_hz
    ]
    if not allowed:
        raise BenchError(
            f"the step 'iq' tunes the server {_LO_OFFSETS_TURNS[0] * rate_hz / 1e3:g} kHz away, "
            "for which safety.band_hz has no room; widen it, or leave that step out with --step"
        )
    turns = max(allowed, key=lambda one: min(np.abs(offsets - one).min(), _LO_OFFSETS_TURNS[0]))
    carrier_hz = float(round(settings.carrier_hz + turns * rate_hz))
    shift = link.states[SERVER_RADIO].capabilities.shift_turns[1]
    link.configure({SERVER_RADIO: replace(settings, carrier_hz=carrier_hz)})
    # The filters behind a shifter turn its lines, so they are measured at the shift of a run.
    if change := shift - link.states[SERVER_RADIO].capabilities.shift_turns[1]:
        link.configure({SERVER_RADIO: replace(settings, carrier_hz=carrier_hz + change * rate_hz)})
    yield
    link.configure({SERVER_RADIO: settings})


def _require_better(who: str, before: Chain, after: Chain) -> None:
    for name, first, second in zip(("DC", "image"), before, after, strict=True):
        unsure = _SURE_SIGMAS * np.sqrt(first.variances + second.variances)
        worse = np.abs(second.values) > np.abs(first.values) + unsure
        if worse.any() or (np.abs(first.significant) > _LARGEST).any():
            raise BenchError(
                f"the {name} of {who} cannot be corrected: it is too large, or it does not stay "
                "put; look for interference, let the radios warm up, and calibrate again"
            )
