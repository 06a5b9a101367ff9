"""The experiment's channel: where the devices stand, how their links fade, and who interferes."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from testbed.core.config import references
from testbed.core.config.fields import Conflict, Keywords, Number, Plugin, Section, Whole, setting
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
    deployment_seed: Whole | None = setting(
        None,
        "If given, this and not the seed places the devices, and their paths to an array.",
        ge=0,
        lt=2**63,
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
    fading: Plugin = setting(
        "rayleigh",
        "'rayleigh', 'rician', 'none', 'tdl-a' to 'tdl-e', 'measured', or 'path/file.py:name'.",
    )
    rician_k_db: Number = setting(6.0, "Line of sight over scatter, for 'rician'.", ge=-30, le=40)
    delay_spread_s: Number = setting(1e-7, "The rms delay spread, for 'tdl-'.", gt=0, le=1e-4)
    speed_m_per_s: Number = setting(
        0.0, "Of the devices. At 0 each round has a new fade, which holds through it.", ge=0, le=150
    )
    file: str | None = setting(None, "For 'measured': an .npz or .mat file.", min_length=1)
    options: Keywords = setting({}, "Keyword arguments for your own channel.")

    @model_validator(mode="after")
    def _nearest_is_inside(self) -> Self:
        if self.nearest_m and self.nearest_m > self.radius_m:
            raise Conflict(f"nearest_m must be at most radius_m, which is {self.radius_m:g}")
        return self

    @model_validator(mode="after")
    def _a_replay_has_a_file(self) -> Self:
        if self.fading == "measured" and self.file is None:
            raise ValueError("fading = 'measured' needs a file; set channel.file")
        return self

    def resolved(self, folder_of: Callable[[str], Path]) -> Self:
        """With every path absolute."""
        changes = {"fading": references.anchored(self.fading, folder_of("fading"))}
        if self.file is not None:
            changes["file"] = str((folder_of("file") / Path(self.file).expanduser()).resolve())
        return self.model_copy(update=changes)

    @property
    def by_formula(self) -> bool:
        """Whether the fading is flat, with a Rician law. Another's law is found by drawing it."""
        return self.fading in ("rayleigh", "rician", "none")

    @property
    def in_blocks(self) -> bool:
        """Whether a link is one gain, drawn anew for each round, as the papers have it."""
        return self.by_formula and not self.speed_m_per_s

    @property
    def rician_k(self) -> float:
        """Of a fading that is given by formula."""
        return {"rician": from_db(self.rician_k_db), "none": math.inf}.get(self.fading, 0.0)
