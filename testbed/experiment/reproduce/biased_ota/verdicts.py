"""Each claim of the paper as a rule, applied to what was measured."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from testbed.experiment.reproduce.biased_ota.comparison import (
    AVERAGES,
    BASELINES,
    PROPOSED,
    Average,
    Comparison,
)
from testbed.experiment.reproduce.biased_ota.on_sim import SimRun
from testbed.experiment.reproduce.biased_ota.theorem import BoundCheck
from testbed.experiment.reproduce.claims import Claim

_PAPERS_SCHEMES = (*PROPOSED, *BASELINES)
_ALMOST = 0.9
"""The paper gives its speed-ups as "about" and "almost"."""
_EQUAL_WITHIN = 0.05
_NOT_IN_THE_PAPER = "not tested; it assumes perfect channel knowledge at no cost"

Verdict = tuple[float | str, bool]


@dataclass(frozen=True)
class _Rule:
    claim: str
    paper: float | str
    judge: Callable[[Comparison], Verdict]


def _ranked(first: Sequence[str], among: Sequence[str], result: Comparison) -> Verdict:
    finals = {name: result.outcomes[name].losses["mean"].final for name in among}
    order = sorted(among, key=finals.__getitem__)
    text = " < ".join(f"{name} {finals[name]:.4f}" for name in order)
    return text, order[: len(first)] == list(first)


def _lowest_two(result: Comparison) -> Verdict:
    finals = {name: result.outcomes[name].losses["mean"].final for name in _PAPERS_SCHEMES}
    ratio = max(finals[name] for name in PROPOSED) / min(finals[name] for name in BASELINES)
    return ratio, ratio < 1


def _most_accurate(result: Comparison) -> Verdict:
    best = max(_PAPERS_SCHEMES, key=lambda name: result.outcomes[name].accuracy.final)
    return best, best == "zero-bias"


def _accurate(result: Comparison) -> Verdict:
    final = result.outcomes["zero-bias"].accuracy.final
    return final, final >= 0.98


def _equal_shares(result: Comparison) -> Verdict:
    shares = np.array([result.outcomes[name].participation for name in ("zero-bias", "vanilla")])
    deviation = float(np.abs(shares * shares.shape[1] - 1).max())
    return deviation, deviation <= _EQUAL_WITHIN


def _faster(scheme: str, times: float, loss: Average | None = None) -> _Rule:
    """To the same loss, averaged so, or else to the same accuracy."""
    goal = f"{loss} loss" if loss else "accuracy"

    def judge(result: Comparison) -> Verdict:
        ratio = result.loss_speedup(scheme, loss) if loss else result.accuracy_speedup(scheme)
        return ratio, ratio >= _ALMOST * times

    return _Rule(
        f"{scheme} reaches vanilla's final {goal} about {times:g} times as soon as vanilla first "
        f"does (at least {_ALMOST * times:g}; 0 is never)",
        times,
        judge,
    )


def _in_half_the_airtime(scheme: str, average: Average) -> _Rule:
    def judge(result: Comparison) -> Verdict:
        share = result.airtime_share(scheme, average)
        return share, share <= 0.5

    claim = f"{scheme} reaches vanilla's final {average} loss in at most half of its whole airtime"
    return _Rule(claim, "implied by its speed-ups", judge)


_RULES = (
    _Rule(
        "min-variance has the lowest final loss, and zero-bias the next",
        "min-variance < zero-bias < the baselines",
        partial(_ranked, PROPOSED, _PAPERS_SCHEMES),
    ),
    _Rule(
        "both proposed schemes end below every baseline (the worse one's loss over the best's)",
        "below 1",
        _lowest_two,
    ),
    _Rule(
        "the baselines keep their order of final loss",
        " < ".join(BASELINES),
        partial(_ranked, BASELINES, BASELINES),
    ),
    _Rule("zero-bias has the best final accuracy", "zero-bias", _most_accurate),
    _Rule("zero-bias ends with 98% of the minimiser's accuracy", 0.98, _accurate),
    *(_faster("zero-bias", 2.5, average) for average in AVERAGES),
    _faster("zero-bias", 2),
    _faster("min-variance", 4),
    *(_in_half_the_airtime(name, average) for name in PROPOSED for average in AVERAGES),
    _Rule(
        f"zero-bias and vanilla give every device an equal share, within {_EQUAL_WITHIN:.0%}",
        0.0,
        _equal_shares,
    ),
)


def figure_claims(results: Sequence[Comparison]) -> Iterator[Claim]:
    """For one link budget: on the first deployment, as in the paper, and then over all."""
    budget = f"At {results[0].reference_loss_db:g} dB"
    for rule in _RULES:
        measured, holds = rule.judge(results[0])
        claim = f"{budget}, seed {results[0].seed}: {rule.claim}"
        yield Claim(claim, rule.paper, _shown(measured), holds)
    for rule in _RULES:
        values, held = zip(*map(rule.judge, results), strict=True)
        text = f"holds in {sum(held)} of {len(held)}"
        if not isinstance(values[0], str):
            low, middle, high = map(_shown, (min(values), float(np.median(values)), max(values)))
            text += f"; median {middle}, from {low} to {high}"
        claim = f"{budget}, in most deployments: {rule.claim}"
        yield Claim(claim, rule.paper, text, 2 * sum(held) > len(held))


def bound_claims(reference_loss_db: float, checks: dict[str, BoundCheck]) -> Iterator[Claim]:
    for name, check in checks.items():
        ratio = float((check.error / check.bound).max())
        yield Claim(
            f"At {reference_loss_db:g} dB: {name}'s optimality error stays under Theorem 1's "
            "bound (the largest ratio of the two)",
            "at most 1",
            _shown(ratio),
            ratio <= 1,
        )


def sim_claims(reference_loss_db: float, runs: dict[str, SimRun]) -> Iterator[Claim]:
    airtime_s = min(run.airtime_s[-1] for run in runs.values())
    vanilla = runs["vanilla"].final_loss(airtime_s)
    for name in PROPOSED:
        ratio = runs[name].final_loss(airtime_s) / vanilla
        claim = _on_sim(reference_loss_db, name, f"{airtime_s:.2f} s of")
        yield Claim(claim, _NOT_IN_THE_PAPER, _shown(ratio), ratio < 1)


def unmeasured_sim_claims(reference_loss_db: float, cause: str) -> Iterator[Claim]:
    for name in PROPOSED:
        claim = _on_sim(reference_loss_db, name, "the same")
        yield Claim(claim, _NOT_IN_THE_PAPER, f"nothing, as sim failed: {cause}", None)


def _on_sim(reference_loss_db: float, scheme: str, amount: str) -> str:
    return (
        f"At {reference_loss_db:g} dB on sim, in one trial: {scheme} is below vanilla after "
        f"{amount} airtime, pilots included (the ratio of their losses)"
    )


def _shown(value: float | str) -> float | str:
    if isinstance(value, str):
        return value
    return float(f"{value:.4g}") if math.isfinite(value) else "never"
