"""How the oscillators' errors move during a calibration: e + w (1 - exp(-t / tau))."""

from dataclasses import dataclass

import numpy as np

from testbed.core.config.simulation import Simulation
from testbed.core.units import Array

_TIMES_S = np.geomspace(1, 3000, 57)
_PLAINLY_BETTER = 16.0
"""In chi squared."""
_SURE_SIGMAS = 2.0


@dataclass(frozen=True)
class Course:
    times_s: Array
    errors_ppm: Array
    noise_ppm: float
    """Of one reading."""
    walk_ppm: float
    """The rms by which it wanders in a second."""


@dataclass(frozen=True)
class WarmUp:
    values: Array
    """e and w."""
    errors: Array
    misfit: float


def fit_warm_ups(courses: list[Course]) -> tuple[list[WarmUp], float | None]:
    """With one tau for all, or ``None`` and the usual one if the courses are nearly straight."""

    def misfit(tau_s: float) -> float:
        return sum(_fit(course, tau_s).misfit for course in courses)

    best_s, usual_s = float(min(_TIMES_S, key=misfit)), Simulation().warm_up_s
    bent = misfit(usual_s) - misfit(best_s) > _PLAINLY_BETTER
    return [
        _fit(course, best_s if bent else usual_s) for course in courses
    ], best_s if bent else None


def _fit(course: Course, tau_s: float) -> WarmUp:
    """Generalised least squares. A w that wander could have made is given as 0."""
    times_s = course.times_s
    spread = course.walk_ppm**2 * np.minimum.outer(times_s, times_s)
    whiten = np.linalg.inv(np.linalg.cholesky(spread + course.noise_ppm**2 * np.eye(len(times_s))))
    design = whiten @ np.column_stack([np.ones(len(times_s)), -np.expm1(-times_s / tau_s)])
    seen, inverse = whiten @ course.errors_ppm, np.linalg.pinv(design)
    values, errors = inverse @ seen, np.linalg.norm(inverse, axis=1)
    misfit = float(np.sum((seen - design @ values) ** 2))
    if abs(values[1]) < _SURE_SIGMAS * errors[1]:
        values = np.array([design[:, 0] @ seen / np.sum(design[:, 0] ** 2), 0.0])
    return WarmUp(values, errors, misfit)
