"""The experiment's channel: where the devices stand, how their links fade, and who interferes."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from testbed.core.config.fields import AnyCase, Number, Section, setting
from testbed.core.units import from_db


class Interferer(Section):
    over_noise_db: Number = setting(
        20.0, "A burst's power over the noise, at the server.", ge=-20, le=80
    )
    burst_s: Number = setting(5e-4, "The length of a burst.", ge=1e-5, le=1)
    duty: Number = setting(0.01, "The share of the time that it is on.", ge=1e-6, le=1)


class ChannelSettings(Section):
    radius_m: Number = setting(200.0, "Devices are spread evenly over this disc.", ge=1, le=1e5)
    nearest_m: Number | None = setting(
        None, "If given, distances are uniform from this to the radius instead.", ge=1, le=1e5
    )
    interior_share: Number = setting(
        0.6, "The bb- schemes' interior reaches this share of the radius.", gt=0, le=1
    )
    reference_loss_db: Number = setting(80.0, "Path loss at 1 m.", ge=0, le=200)
    path_loss_exponent: Number = setting(2.2, "Of the log-distance model.", ge=0, le=8)
    distances_m: tuple[Annotated[Number, Field(ge=1, le=1e5)], ...] = setting(
        (), "One distance for each device, in place of the random ones."
    )
    path_loss_db: tuple[Annotated[Number, Field(ge=0, le=300)], ...] = setting(
        (), "One path loss for each device, in place of the log-distance model."
    )
    fading: Annotated[Literal["rayleigh", "rician", "none"], AnyCase] = setting(
        "rayleigh", "'rayleigh', 'rician' or 'none'; a new fade is drawn for every round."
    )
    rician_k_db: Number = setting(6.0, "Line of sight over scatter, for 'rician'.", ge=-30, le=40)

    @model_validator(mode="after")
    def _nearest_is_inside(self) -> Self:
        if self.nearest_m and self.nearest_m > self.radius_m:
            raise ValueError(f"nearest_m must be at most radius_m, which is {self.radius_m:g}")
        return self

    @property
    def rician_k(self) -> float:
        return {"rayleigh": 0.0, "rician": from_db(self.rician_k_db), "none": math.inf}[self.fading]
