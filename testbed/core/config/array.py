"""The server's antennas, fixed or movable: their geometry, their channel, and their aim."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from testbed.core.config import live, references
from testbed.core.config.fields import AnyCase, Conflict, Number, Section, Switch, Whole, setting
from testbed.core.errors import suggest
from testbed.core.stage import Rail
from testbed.core.units import Array

MAX_ANTENNAS = 64
MAX_REGION_WAVELENGTHS = 128
MAX_PATHS = 64
MIN_EFFORT, MAX_EFFORT = 0.01, 1000
_LEAST_GAP_WAVELENGTHS = 0.05
_ROUNDING = 1e-9
_LIGHT_M_S = 299_792_458.0

SOLVERS = ("default", "pdd", "select-all", "dc", "fpa", "rma", "aps", "mrt")
FIXED_SOLVERS = ("fpa", "dc")


def solver_name(text: str) -> str:
    """A built-in solver, or a reference to the user's own; otherwise a ``ValueError``."""
    if references.is_reference(text):
        return references.checked(text)
    if (name := text.strip().lower()) not in SOLVERS:
        raise ValueError(
            f"{text!r:.80} is unknown, and not 'file.py:name'; {suggest(name, SOLVERS)}"
        )
    return name


def _by_reference(solver: Any) -> Any:
    return live.reference_to(solver) if callable(solver) else solver


def _as_pair(weight: Any) -> Any:
    if isinstance(weight, complex):
        return weight.real, weight.imag
    if isinstance(weight, int | float):
        return weight, 0.0
    if not isinstance(weight, list | tuple) or len(weight) != 2:
        raise ValueError(f"write a weight as a number or as [real, imaginary], not {weight!r:.40}")
    return weight


_Part = Annotated[Number, Field(ge=-1e15, le=1e15)]
_Weight = Annotated[tuple[_Part, _Part], BeforeValidator(_as_pair)]
_Position = Annotated[Number, Field(ge=0, le=MAX_REGION_WAVELENGTHS)]


class AntennaArray(Section):
    antennas: Whole = setting(
        8,
        "The number of antennas. If not given, a list of positions or a beam decides it.",
        ge=2,
        le=MAX_ANTENNAS,
    )
    region_wavelengths: Number = setting(
        8.0, "The length of the rail on which they move.", gt=0, le=MAX_REGION_WAVELENGTHS
    )
    spacing_wavelengths: Number = setting(
        0.5, "The least gap between moving antennas.", ge=_LEAST_GAP_WAVELENGTHS, le=16
    )
    paths: Whole = setting(
        3,
        "The simulated paths from each device; 1 is line of sight. With link.server_antennas the "
        "default is 64 under Rayleigh fading, and otherwise 1.",
        ge=1,
        le=MAX_PATHS,
    )
    coherence_rounds: Whole = setting(
        1,
        "Under channel.fading, the rounds from one fade to an independent one. A new position "
        "counts as good for half as long, when a move is weighed against its travel.",
        ge=1,
        le=10**7,
    )
    movable: Switch = setting(True, "If false, the antennas are fixed, and not on the stage.")
    positions_wavelengths: tuple[_Position, ...] = setting(
        (),
        "Each antenna's position, ascending from the start of the rail. Movable antennas must keep "
        "to the region and the spacing. In a room without a stage, this only records where you "
        "mounted them. If not given, the solver places movable antennas, and fixed ones stand "
        "half a wavelength apart.",
    )
    beam: tuple[_Weight, ...] = setting(
        (),
        "The beam q: a number or [real, imaginary] for each antenna, such as [1, [0, -1]] for 1 "
        "and -j. It is scaled to unit norm, and the server takes q^H y. If not given, the solver "
        "chooses it.",
    )
    aim: Annotated[Literal["once", "each-round"], AnyCase] | None = setting(
        None,
        "Whether the beam is chosen 'once' or in 'each-round'. If not given, it is chosen in each "
        "round with link.server_antennas, and otherwise once.",
    )
    favours: Annotated[Literal["all", "weakest"], AnyCase] = setting(
        "all",
        "Whom each round's beam helps: 'all' devices alike, relative to their path gains, or the "
        "'weakest'.",
    )
    solver: Annotated[str, BeforeValidator(_by_reference), AfterValidator(solver_name)] = setting(
        "default",
        "What designs the array. Your own 'path/file.py:name' suits any scheme. A scheme that "
        "steers, such as 'joint', also takes 'default', 'pdd', 'select-all', 'dc', 'fpa', 'rma', "
        "'aps' or 'mrt'.",
    )
    effort: Number = setting(
        1.0,
        "Scales the number of steps in the solver's search, so the result depends on the seed and "
        "not on the clock.",
        ge=MIN_EFFORT,
        le=MAX_EFFORT,
    )
    dc_threshold: Number | None = setting(
        None, "J: the most noise that 'dc' allows in r; the best of several if not given.", gt=0
    )
    round_s: Number = setting(
        1.0, "Under channel.fading, the travel that ages the channel by one round.", gt=0, le=1e9
    )
    scan_step_wavelengths: Number = setting(
        0.25, "The most that the antennas advance between a scan's stops.", ge=0.02, le=0.5
    )
    scan_soundings: Whole = setting(1, "Soundings at each stop of a scan.", ge=1, le=64)

    @model_validator(mode="before")
    @classmethod
    def _counted_from_the_lists(cls, given: Any) -> Any:
        if isinstance(given, dict) and "antennas" not in given:
            listed = given.get("positions_wavelengths") or given.get("beam")
            if isinstance(listed, list | tuple) and 2 <= len(listed) <= MAX_ANTENNAS:
                return given | {"antennas": len(listed)}
        return given

    @model_validator(mode="after")
    def _antennas_fit(self) -> Self:
        needed = (self.antennas - 1) * self.spacing_wavelengths
        if self.moves and needed >= self.region_wavelengths:
            raise Conflict(
                f"{self.antennas} antennas {self.spacing_wavelengths:g} wavelengths apart take up "
                f"{needed:g}, which leaves no room in region_wavelengths = "
                f"{self.region_wavelengths:g}; lengthen it, or use fewer or closer antennas"
            )
        return self

    @model_validator(mode="after")
    def _lists_suit_the_antennas(self) -> Self:
        positions = self.positions_wavelengths
        for key, count in (("positions_wavelengths", len(positions)), ("beam", len(self.beam))):
            if count not in (0, self.antennas):
                raise Conflict(
                    f"{key} has {count} values for {self.antennas} antennas; give one for each"
                )
        if self.beam and np.abs(self.beam).max() < 1e-15:
            raise ValueError("beam is zero on every antenna, so nobody is heard; give a weight")
        least = self.spacing_wavelengths if self.moves else _LEAST_GAP_WAVELENGTHS
        for left, right in pairwise(positions):
            if right - left < least - _ROUNDING:
                raise Conflict(
                    f"positions_wavelengths has {right:g} after {left:g}; keep them ascending, and "
                    f"{'spacing_wavelengths = ' * self.moves}{least:g} or more apart"
                )
        if self.moves and positions and positions[-1] > self.region_wavelengths:
            raise Conflict(
                f"positions_wavelengths ends at {positions[-1]:g}, off the rail; keep them within "
                f"region_wavelengths = {self.region_wavelengths:g}, or lengthen that"
            )
        return self

    @property
    def moves(self) -> bool:
        """They are on the stage, if only to go once to the positions that are given."""
        return self.movable and self.solver not in FIXED_SOLVERS

    @property
    def roams(self) -> bool:
        """The solver chooses their positions."""
        return self.moves and not self.positions_wavelengths

    @property
    def unit_beam(self) -> Array | None:
        """The beam that is given, complex ``[antennas]``."""
        weights = np.array([complex(*pair) for pair in self.beam])
        return weights / np.linalg.norm(weights) if self.beam else None

    def follows_fades(self, by_default: bool) -> bool:
        return self.aim == "each-round" if self.aim else by_default

    def standing_m(self, carrier_hz: float) -> Array:
        """Where they are, unless the solver moves them: as given, or half a wavelength apart."""
        wavelengths = self.positions_wavelengths or np.arange(self.antennas) / 2
        return wavelength_m(carrier_hz) * np.array(wavelengths)

    def resolved(self, folder_of: Callable[[str], Path]) -> Self:
        solver = references.anchored(self.solver, folder_of("solver"))
        return self.model_copy(update={"solver": solver})

    def rail(self, carrier_hz: float) -> Rail:
        """Fixed antennas have a rail of their own, whatever the region and the spacing."""
        metres = wavelength_m(carrier_hz)
        if not self.moves:
            wavelengths = self.positions_wavelengths or (0.0, 0.5)
            length, gap = max(self.antennas, wavelengths[-1]), float(np.diff(wavelengths).min())
            return Rail(self.antennas, length * metres, gap * metres)
        return Rail(
            self.antennas, self.region_wavelengths * metres, self.spacing_wavelengths * metres
        )


def fixed_array(antennas: int, rayleigh: bool, table: dict[str, Any]) -> dict[str, Any] | None:
    """The ``[array]`` that ``link.server_antennas`` stands for, around what ``table`` sets.

    Each antenna keeps the law of a single one: many paths make its Rayleigh fade, and a channel
    with a steady part has one line of sight.
    """
    if antennas == 1:
        return None
    paths = MAX_PATHS if rayleigh else 1
    return {"paths": paths} | table | {"antennas": antennas, "movable": False}


def wavelength_m(carrier_hz: float) -> float:
    return _LIGHT_M_S / carrier_hz
