"""The paper's claims. Its proposed method is ``pdd``.

A comparison holds if the 95% interval of the paired differences over the draws excludes zero. One
with a rival that is missing is not measured, unless it fails against another.
"""

from collections.abc import Iterator, Sequence

from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.reproduce.claims import Claim
from testbed.experiment.reproduce.movable_antenna.study import Results

_ACCURACY = 0.70
_OVER_DC = 1.4
_WORDS = {
    ("accuracy", 1): "is more accurate than",
    ("test_loss", -1): "has a lower test loss than",
    ("selected", -1): "selects fewer users than",
}
_COMPARISONS = (
    ("pdd", "accuracy", 1, ("select-all", "fpa", "dc")),
    ("select-all", "accuracy", 1, ("fpa", "dc")),
    ("pdd", "test_loss", -1, ("rma", "aps")),
    ("pdd", "selected", -1, ("fpa",)),
    ("pdd", "selected", -1, ("select-all", "dc")),
    ("pdd", "accuracy", 1, ("mrt",)),
)


def judge(results: Results, why_no_dc: str | None) -> list[Claim]:
    no_dc = f"nothing for dc, as {why_no_dc}"
    return [claim for budget in results.budgets for claim in _claims(results, budget, no_dc)]


def _claims(results: Results, budget: str, no_dc: str) -> Iterator[Claim]:
    experiment, accuracies = results.experiment, results.final(budget, "pdd", "accuracy")
    where = (
        f"At the {budget} link budget ({experiment.devices} users, "
        f"{results.sizes}, round {experiment.rounds}, "
        f"{len(accuracies)} draws),"
    )
    accuracy = float(accuracies.mean())
    text = f"{where} pdd's mean test accuracy exceeds 70%."
    yield Claim(text, _ACCURACY, round(accuracy, 4), accuracy > _ACCURACY)

    text = f"{where} pdd's mean accuracy is at least 1.4 times that of dc with fixed antennas."
    if "dc" in results.methods:
        ratio = accuracy / float(results.final(budget, "dc", "accuracy").mean())
        yield Claim(text, _OVER_DC, round(ratio, 3), ratio >= _OVER_DC)
    else:
        yield Claim(text, _OVER_DC, no_dc, None)

    for method, measure, sign, rivals in _COMPARISONS:
        text = f"{where} {method} {_WORDS[measure, sign]} {', '.join(rivals)}"
        present = [rival for rival in rivals if rival in results.methods]
        measured, beaten = _compared(results, budget, method, measure, sign, present)
        holds: bool | None = beaten
        if len(present) < len(rivals):
            measured, holds = f"{measured}; {no_dc}", None if beaten else False
        yield Claim(f"{text}, beyond the 95% interval of each difference.", "yes", measured, holds)


def _compared(
    results: Results, budget: str, method: str, measure: str, sign: int, rivals: Sequence[str]
) -> tuple[str, bool]:
    ours = results.final(budget, method, measure)
    parts, holds = [f"{ours.mean():.4g}"], True
    for rival in rivals:
        mean, half = map(float, mean_and_interval(ours - results.final(budget, rival, measure)))
        parts.append(f"{mean:+.3g} +- {half:.2g} against {rival}")
        holds = holds and sign * mean > half
    return "; ".join(parts), holds
