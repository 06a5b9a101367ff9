"""The paper's claims at each link budget."""

from collections.abc import Iterator
from functools import partial

from testbed.core.units import Array
from testbed.experiment.reproduce.claims import Claim
from testbed.experiment.reproduce.movable_antenna.rules import RULES, Finding
from testbed.experiment.reproduce.movable_antenna.study import Results


def judge(results: Results, why_no_dc: str | None) -> list[Claim]:
    return [claim for budget in results.budgets for claim in _claims(results, budget, why_no_dc)]


def findings(results: Results, budget: str, why_no_dc: str | None) -> list[Finding]:
    """One for each of ``RULES``."""
    finals = partial(_finals, results, budget)
    return [rule.apply(finals, f"nothing for dc, as {why_no_dc}") for rule in RULES]


def _finals(results: Results, budget: str, method: str, measure: str) -> Array | None:
    return results.final(budget, method, measure) if method in results.methods else None


def _claims(results: Results, budget: str, why_no_dc: str | None) -> Iterator[Claim]:
    where = f"At the {budget} link budget ({results.setting}),"
    for rule, found in zip(RULES, findings(results, budget, why_no_dc), strict=True):
        yield Claim(f"{where} {rule.text}", rule.paper, found.measured, found.holds)
