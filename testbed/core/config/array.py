"""Movable antennas at the server: their geometry, their channel, and how they are steered."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from testbed.core.config.fields import AnyCase, Number, Section, Switch, Whole, setting
from testbed.core.stage import Rail

MAX_ANTENNAS = 64
MAX_REGION_WAVELENGTHS = 128
MAX_PATHS = 64
MIN_EFFORT, MAX_EFFORT = 0.01, 1000
_LIGHT_M_S = 299_792_458.0

SolverName = Literal["default", "pdd", "select-all", "dc", "fpa", "rma", "aps", "mrt"]
FIXED_SOLVERS = ("fpa", "dc")


class AntennaArray(Section):
    antennas: Whole = setting(
        8, "Antennas on the rail; a scan parks one as its reference.", ge=2, le=MAX_ANTENNAS
    )
    region_wavelengths: Number = setting(
        8.0, "The length over which they move.", gt=0, le=MAX_REGION_WAVELENGTHS
    )
    spacing_wavelengths: Number = setting(0.5, "Their least gap, if they move.", ge=0.05, le=16)
    paths: Whole = setting(
        3, "Simulated: paths from each device; 1 is line of sight.", ge=1, le=MAX_PATHS
    )
    coherence_rounds: Whole = setting(
        1, "Under channel.fading, the rounds from one fade to an independent one.", ge=1, le=10**7
    )
    movable: Switch = setting(True, "If false, they stay half a wavelength apart.")
    solver: Annotated[SolverName, AnyCase] = setting(
        "default", "For 'joint': 'default', 'pdd', 'select-all', 'dc', 'fpa', 'rma', 'aps', 'mrt'."
    )
    effort: Number = setting(
        1.0, "Scales the default solver's search.", ge=MIN_EFFORT, le=MAX_EFFORT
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

    @model_validator(mode="after")
    def _antennas_fit(self) -> Self:
        needed = (self.antennas - 1) * self.spacing_wavelengths
        if self.moves and needed >= self.region_wavelengths:
            raise ValueError(
                f"{self.antennas} antennas {self.spacing_wavelengths:g} wavelengths apart take up "
                f"{needed:g}, which leaves no room in region_wavelengths = "
                f"{self.region_wavelengths:g}; lengthen it, or use fewer or closer antennas"
            )
        return self

    @property
    def moves(self) -> bool:
        return self.movable and self.solver not in FIXED_SOLVERS

    def rail(self, carrier_hz: float) -> Rail:
        """Fixed antennas have a rail of their own, whatever the region and the spacing."""
        metres = wavelength_m(carrier_hz)
        if not self.moves:
            return Rail(self.antennas, self.antennas * metres, metres / 2)
        return Rail(
            self.antennas, self.region_wavelengths * metres, self.spacing_wavelengths * metres
        )


def wavelength_m(carrier_hz: float) -> float:
    return _LIGHT_M_S / carrier_hz
