"""Which schemes keep their accuracy on a waveform, and whether two published gains do.

A comparison holds if the 95% interval of the paired differences over the seeds excludes zero.
"""

import numpy as np

from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.reproduce.baselines.study import BENCHES, Case, Results
from testbed.experiment.reproduce.claims import Claim

_MOST_LOSS = 0.03


def judge(results: Results) -> list[Claim]:
    claims = [_survives(results, scheme) for scheme in results.schemes]
    for bench in BENCHES:
        claims += [_analog_is_quicker(results, bench), _precoding_helps(results, bench)]
    return claims


def _survives(results: Results, scheme: str) -> Claim:
    text = (
        f"On sim, {scheme}'s mean accuracy is at most {_MOST_LOSS} below that on ideal, at each "
        "SNR at which it runs on both."
    )
    parts, changes = [], []
    for extra_db, snr_db in results.snrs_db.items():
        ideal, sim = (results.finals(Case(scheme, bench, extra_db)) for bench in BENCHES)
        mean, half = map(float, mean_and_interval(sim - ideal))
        found = "a run failed" if np.isnan(mean) else f"{mean:+.3f} +- {half:.3f}"
        parts.append(f"{found} at {snr_db:.0f} dB")
        changes += [] if np.isnan(mean) else [mean]
    holds = min(changes) >= -_MOST_LOSS if changes else None
    return Claim(text, "assumed", "; ".join(parts), holds)


def _analog_is_quicker(results: Results, bench: str) -> Claim:
    text = (
        f"On {bench} at {results.snrs_db[0]:.0f} dB, truncated-inversion reaches an accuracy of "
        f"{results.target:.3f} in less airtime than digital."
    )
    analog, digital = (
        results.airtimes_to_target_s(Case(name, bench, 0))
        for name in ("truncated-inversion", "digital")
    )
    mean, half = map(float, mean_and_interval(np.log(digital / analog)))
    if np.isnan(mean):
        return Claim(text, "yes", "a run failed, or never got there", None)
    low, middle, high = np.exp([mean - half, mean, mean + half])
    return Claim(text, "yes", f"{middle:.1f} times less ({low:.1f} to {high:.1f})", mean > half)


def _precoding_helps(results: Results, bench: str) -> Claim:
    """At the lowest SNR at which both run on both benches."""
    names = "cotaf", "vanilla"
    usable = [
        extra_db
        for extra_db in results.snrs_db
        if all(results.curves(Case(name, on, extra_db)) for name in names for on in BENCHES)
    ]
    extra_db = max(usable, default=0)
    text = (
        f"On {bench} at {results.snrs_db[extra_db]:.0f} dB, cotaf is more accurate than vanilla, "
        "whose precoder does not follow the updates."
    )
    ours, rival = (results.finals(Case(name, bench, extra_db)) for name in names)
    mean, half = map(float, mean_and_interval(ours - rival))
    if np.isnan(mean):
        return Claim(text, "yes", "a run failed", None)
    return Claim(text, "yes", f"{mean:+.3f} +- {half:.3f}", mean > half)
