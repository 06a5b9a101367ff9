"""The paper's eight claims, as rules on the last round at one noise. Its own method is ``pdd``.

A comparison holds if the 95% interval of the paired differences over the draws excludes zero. One
with a rival that is missing is not measured, unless it fails against another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from testbed.core.units import Array
from testbed.experiment.confidence import mean_and_interval

Finals = Callable[[str, str], Array | None]
"""For a method and a measure, its last value in each draw; None for a method that did not run."""

_ACCURACY = 0.70
_OVER_DC = 1.4
_WORDS = {
    "accuracy": "is more accurate than",
    "test_loss": "has a lower test loss than",
    "selected": "selects fewer users than",
}


@dataclass(frozen=True)
class Finding:
    measured: float | str
    holds: bool | None
    margins: Sequence[Array] = ()
    """For each thing to beat, by how much each draw beats it."""


class Rule(Protocol):
    @property
    def name(self) -> str:
        """Short enough for an axis."""

    @property
    def text(self) -> str: ...

    @property
    def paper(self) -> float | str: ...

    def apply(self, finals: Finals, no_dc: str) -> Finding: ...


class _Accuracy:
    name = "accuracy: pdd > 70%"
    text = "pdd's mean test accuracy exceeds 70%."
    paper = _ACCURACY

    def apply(self, finals: Finals, no_dc: str) -> Finding:
        ours = finals("pdd", "accuracy")
        assert ours is not None
        mean = float(ours.mean())
        return Finding(round(mean, 4), mean > _ACCURACY, [ours - _ACCURACY])


class _OverDc:
    name = "accuracy: pdd >= 1.4 dc"
    text = "pdd's mean accuracy is at least 1.4 times that of dc with fixed antennas."
    paper = _OVER_DC

    def apply(self, finals: Finals, no_dc: str) -> Finding:
        ours, theirs = finals("pdd", "accuracy"), finals("dc", "accuracy")
        if ours is None or theirs is None:
            return Finding(no_dc, None)
        ratio = float(ours.mean()) / float(theirs.mean())
        return Finding(round(ratio, 3), ratio >= _OVER_DC, [ours - _OVER_DC * theirs])


@dataclass(frozen=True)
class _Comparison:
    method: str
    measure: str
    rivals: Sequence[str]
    paper: str = "yes"

    @property
    def _sign(self) -> int:
        return 1 if self.measure == "accuracy" else -1

    @property
    def name(self) -> str:
        measure, order = self.measure.replace("_", " "), ">" if self._sign > 0 else "<"
        return f"{measure}: {self.method} {order} {', '.join(self.rivals)}"

    @property
    def text(self) -> str:
        return (
            f"{self.method} {_WORDS[self.measure]} {', '.join(self.rivals)}, "
            "beyond the 95% interval of each difference."
        )

    def apply(self, finals: Finals, no_dc: str) -> Finding:
        ours = finals(self.method, self.measure)
        assert ours is not None
        parts, margins = [f"{ours.mean():.4g}"], []
        for rival in self.rivals:
            if (theirs := finals(rival, self.measure)) is not None:
                mean, half = map(float, mean_and_interval(ours - theirs))
                parts.append(f"{mean:+.3g} +- {half:.2g} against {rival}")
                margins.append(self._sign * (ours - theirs))
        beaten = above_zero(margins)
        if len(margins) < len(self.rivals):
            return Finding("; ".join([*parts, no_dc]), None if beaten else False, margins)
        return Finding("; ".join(parts), beaten, margins)


RULES: Sequence[Rule] = (
    _Accuracy(),
    _OverDc(),
    _Comparison("pdd", "accuracy", ("select-all", "fpa", "dc")),
    _Comparison("select-all", "accuracy", ("fpa", "dc")),
    _Comparison("pdd", "test_loss", ("rma", "aps")),
    _Comparison("pdd", "selected", ("fpa",)),
    _Comparison("pdd", "selected", ("select-all", "dc")),
    _Comparison("pdd", "accuracy", ("mrt",)),
)


def above_zero(margins: Sequence[Array], confidence: float = 0.95) -> bool:
    """Whether the whole interval of every margin's mean is."""
    intervals = (mean_and_interval(margin, confidence) for margin in margins)
    return all(mean > half for mean, half in intervals)
