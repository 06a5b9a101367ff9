"""At which levels of noise each of the paper's claims holds.

Trying n levels gives a false claim n chances. So it counts as holding firmly at a level only if
its margins also lie beyond their 1 - 0.05 / n intervals (Bonferroni), and as holding over the sweep
only if it holds firmly somewhere. That needs no independence between the levels, which share draws.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from testbed.experiment.reproduce.claims import VERDICTS, Claim
from testbed.experiment.reproduce.movable_antenna.rules import RULES, Finding, Rule, above_zero
from testbed.experiment.reproduce.movable_antenna.study import Results
from testbed.experiment.reproduce.movable_antenna.verdicts import findings

# Each level costs as much as a link budget. With the paper's sizes the selection changes from 40
# to 20 dB below its noise, and the accuracy from there upwards.
_ABOVE_PRINTED_DB = (-40, -30, -20, -10, -5, 10)
_QUICK_ABOVE_PRINTED_DB = (-20, -10)
_CHANCE = 0.05


def noise_levels(budgets: Mapping[str, float], quick: bool) -> dict[str, float]:
    """N0 in dBm/Hz by name: the link budgets first, and then the other levels of the grid."""
    steps = _QUICK_ABOVE_PRINTED_DB if quick else _ABOVE_PRINTED_DB
    grid = {f"printed {step:+} dB": budgets["printed"] + step for step in steps}
    return {**budgets, **{name: n0 for name, n0 in grid.items() if n0 not in budgets.values()}}


@dataclass(frozen=True)
class Cell:
    """One claim at one level."""

    noise_dbm: float
    finding: Finding
    firm: bool


@dataclass(frozen=True)
class NoiseSweep:
    results: Results
    """With its levels from quiet to noisy."""
    confidence: float
    """Of the interval that allows for the number of levels."""
    rows: Sequence[tuple[Rule, Sequence[Cell]]]

    def claims(self) -> list[Claim]:
        return [self._claim(rule, cells) for rule, cells in self.rows]

    def _claim(self, rule: Rule, cells: Sequence[Cell]) -> Claim:
        levels = {
            verdict: [cell.noise_dbm for cell in cells if cell.finding.holds is holds]
            for holds, verdict in VERDICTS.items()
        }
        held, unmeasured = levels["holds"], levels["not measured"]
        firm = levels["firm"] = [cell.noise_dbm for cell in cells if cell.firm]
        parts = [f"holds at {_listed(held)}"] if len(unmeasured) < len(cells) else []
        if held:
            parts.append(f"firmly at {_listed(firm)}")
        if unmeasured:
            parts.append(f"not measured at {_listed(unmeasured)}, for want of dc")
        text = (
            f"At some noise among {_listed([cell.noise_dbm for cell in cells])} "
            f"({self.results.setting}), {rule.text.removesuffix('.')}, and firmly: beyond the "
            f"{self.confidence:.1%} interval that allows for {len(cells)} tries."
        )
        holds = None if unmeasured and not firm else bool(firm)
        return Claim(text, rule.paper, "; ".join(parts), holds, {"noise_dbm": levels})


def judge_sweep(results: Results, why_no_dc: str | None) -> NoiseSweep:
    results = results.at(sorted(results.budgets, key=results.noise_dbm))
    confidence = 1 - _CHANCE / len(results.budgets)
    by_level = [
        [
            Cell(
                results.noise_dbm(level),
                found,
                bool(found.holds) and above_zero(found.margins, confidence),
            )
            for found in findings(results, level, why_no_dc)
        ]
        for level in results.budgets
    ]
    by_rule = zip(*by_level, strict=True)
    return NoiseSweep(results, confidence, list(zip(RULES, by_rule, strict=True)))


def _listed(levels_dbm: Sequence[float]) -> str:
    return f"{', '.join(f'{level:g}' for level in levels_dbm)} dBm" if levels_dbm else "none"
