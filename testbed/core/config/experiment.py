"""An experiment says what to learn, and over which channel. It names no radio."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from testbed.core.config import live
from testbed.core.config.array import AntennaArray
from testbed.core.config.fields import (
    FORMAT_VERSION,
    AnyCase,
    Keywords,
    Number,
    Plugin,
    Section,
    Version,
    Whole,
    setting,
)
from testbed.core.config.learning import Data, Learning
from testbed.core.units import from_db, watts

MAX_DEVICES = 1000
MAX_ROUNDS = 10_000_000


def _by_reference(scheme: Any) -> Any:
    if callable(scheme):
        return live.reference_to(scheme)
    if hasattr(scheme, "plan"):
        raise ValueError("give the class, and not an instance; the run makes it from the link")
    return scheme


class Link(Section):
    carrier_hz: Number = setting(2.4e9, "Carrier frequency.", ge=1e6, le=1e11)
    bandwidth_hz: Number = setting(1e6, "B: symbols per second.", ge=1e3, le=1e9)
    tx_power_dbm: Number = setting(20.0, "A device's power limit; E_s = P / B.", ge=-60, le=50)
    noise_psd_dbm_per_hz: Number = setting(-174.0, "N0 at the server.", ge=-250, le=-60)
    values_per_symbol: Whole = setting(
        1, "Gradient entries per complex symbol; 2 halves the airtime.", ge=1, le=2
    )

    @property
    def symbol_energy_j(self) -> float:
        return watts(self.tx_power_dbm) / self.bandwidth_hz

    @property
    def noise_psd_w_per_hz(self) -> float:
        return watts(self.noise_psd_dbm_per_hz)

    def symbols_for(self, values: int) -> int:
        return -(-values // self.values_per_symbol)


class Channel(Section):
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


class Thresholds(Section):
    min_accuracy: Number | None = setting(
        None, "A run that ends below this accuracy exits with status 1.", ge=0, le=1
    )
    max_loss: Number | None = setting(None, "Likewise, above this loss.", ge=0)
    max_aggregation_nmse_db: Number | None = setting(
        None, "Likewise, above this aggregation error; it needs the bench's audit."
    )


class Experiment(Section):
    format_version: Version = setting(FORMAT_VERSION, "The version of this file's format.")
    name: str = setting("experiment", "A label for records and plots.", max_length=200)
    seed: Whole = setting(0, "Decides the data, deployment, fading and noise.", ge=0, lt=2**63)
    rounds: Whole = setting(200, "Rounds of training.", ge=1, le=MAX_ROUNDS)
    devices: Whole = setting(10, "Devices that take part.", ge=1, le=MAX_DEVICES)
    scheme: Annotated[Plugin, BeforeValidator(_by_reference)] = setting(
        "zero-bias", "How a round is planned: from `testbed list`, or your 'path/file.py:name'."
    )
    scheme_options: Keywords = setting({}, "The scheme's options, such as {cutoff = 0.2}.")
    coding_options: Keywords = setting({}, "Those of its coding, such as {bits = 4}.")
    data: Data = Data()
    learning: Learning = Learning()
    link: Link = Link()
    channel: Channel = Channel()
    array: AntennaArray | None = setting(None, "Movable antennas at the server; none if not given.")
    thresholds: Thresholds = Thresholds()

    @model_validator(mode="after")
    def _one_value_for_each_device(self) -> Self:
        for key in ("distances_m", "path_loss_db"):
            count = len(getattr(self.channel, key))
            if count not in (0, self.devices):
                raise ValueError(
                    f"channel.{key} has {count} values but devices = {self.devices}; "
                    "give one for each device"
                )
        return self
