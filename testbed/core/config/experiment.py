"""An experiment says what to learn, and over which channel. It names no radio."""

from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from testbed.core.config import live
from testbed.core.config.array import MAX_ANTENNAS, AntennaArray, fixed_array
from testbed.core.config.channel import ChannelSettings, Interferer
from testbed.core.config.fields import (
    FORMAT_VERSION,
    Conflict,
    Keywords,
    Number,
    Plugin,
    Section,
    Version,
    Whole,
    setting,
)
from testbed.core.config.learning import Data, Learning, Weighting
from testbed.core.errors import suggest
from testbed.core.units import watts

MAX_DEVICES = 1000
MAX_ROUNDS = 10_000_000
NOISES_DBM_PER_HZ = -250, -60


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
    noise_psd_dbm_per_hz: Number = setting(
        -174.0,
        "N0 at the server, unless snr_db is given.",
        ge=NOISES_DBM_PER_HZ[0],
        le=NOISES_DBM_PER_HZ[1],
    )
    snr_db: Number | None = setting(
        None,
        "If given, N0 is set so that the weakest device has this mean SNR at full power.",
        ge=-100,
        le=150,
    )
    values_per_symbol: Whole = setting(
        1, "Gradient entries per complex symbol; 2 halves the airtime.", ge=1, le=2
    )
    server_antennas: Whole | None = setting(
        None, "Fixed antennas at the server, with a beam for each round.", ge=1, le=MAX_ANTENNAS
    )
    compression_db: Number | None = setting(
        None,
        "A device's amplifier loses 1 dB this far above its power limit; linear if not given.",
        ge=-20,
        le=60,
    )
    rolloff_db: Number = setting(
        0.0, "What the analog filters of a link lose at the band's edge.", ge=0, le=40
    )

    @property
    def symbol_energy_j(self) -> float:
        return watts(self.tx_power_dbm) / self.bandwidth_hz

    @property
    def compression_dbm(self) -> float | None:
        return None if self.compression_db is None else self.tx_power_dbm + self.compression_db

    @property
    def noise_psd_w_per_hz(self) -> float:
        assert self.snr_db is None, "the noise follows from the channel; see with_channel_law"
        return watts(self.noise_psd_dbm_per_hz)

    def symbols_for(self, values: int) -> int:
        return -(-values // self.values_per_symbol)


class Thresholds(Section):
    """Any of the task's metrics may be added, as ``min_NAME`` or ``max_NAME``."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Number] = Field(init=False)

    min_accuracy: Number | None = setting(
        None, "A run that ends below this accuracy exits with status 1.", ge=0, le=1
    )
    max_loss: Number | None = setting(None, "Likewise, above this training loss.")
    max_test_loss: Number | None = setting(
        None, "Likewise. Any of the task's metrics may have a min_ or a max_, such as min_r2."
    )
    max_aggregation_nmse_db: Number | None = setting(
        None, "Likewise, above this aggregation error; it needs the bench's audit."
    )

    @model_validator(mode="after")
    def _each_is_a_limit(self) -> Self:
        for key in self.model_extra or ():
            if not key.startswith(("min_", "max_")) or key == "min_aggregation_nmse_db":
                raise ValueError(
                    f"{key:.200} is not a setting, nor min_ or max_ and a metric; "
                    + suggest(key, type(self).model_fields)
                )
        return self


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
    channel: ChannelSettings = ChannelSettings()
    array: AntennaArray | None = setting(
        None, "Movable antennas, or more about link.server_antennas.", validate_default=True
    )
    interferer: Interferer | None = setting(
        None, "A bursty neighbour such as Wi-Fi, wider than the band; none if not given."
    )
    thresholds: Thresholds = Thresholds()

    @property
    def weighting(self) -> Weighting | None:
        """None leaves it to the scheme."""
        have_own_sizes = self.learning.client or self.data.partition == "given"
        return self.learning.weighting or ("samples" if have_own_sizes else None)

    @property
    def deployment_seed(self) -> int:
        own = self.channel.deployment_seed
        return self.seed if own is None else own

    def tests_after(self, round_index: int) -> bool:
        """A client's first test comes early, to show any fault in it while little is lost."""
        first = round_index == 1 and bool(self.learning.client)
        return (
            first or round_index % self.learning.accuracy_every == 0 or round_index == self.rounds
        )

    @field_validator("array", mode="before")
    @classmethod
    def _of_the_server_antennas(cls, table: Any, info: ValidationInfo) -> Any:
        link, channel = info.data.get("link"), info.data.get("channel")
        if isinstance(table, AntennaArray) and link and link.server_antennas:
            table = table.model_dump(exclude_unset=True)
        if link and link.server_antennas and channel and isinstance(table, dict | None):
            return fixed_array(link.server_antennas, channel.rician_k == 0, table or {})
        return table

    @model_validator(mode="after")
    def _the_antennas_suit_the_fading(self) -> Self:
        fading = self.channel.fading
        if self.array and fading == "measured":
            raise Conflict(
                "measured channels are those of one antenna, or of a beam that is formed already; "
                "remove link.server_antennas and any [array]"
            )
        if self.array and self.array.moves and not self.channel.by_formula:
            raise Conflict(
                f"antennas that move need channel.fading 'rayleigh', 'rician' or 'none', and not "
                f"'{fading}'; for fixed ones set link.server_antennas"
            )
        return self

    @model_validator(mode="after")
    def _one_value_for_each_device(self) -> Self:
        for key in ("distances_m", "path_loss_db"):
            count = len(getattr(self.channel, key))
            if count not in (0, self.devices):
                raise Conflict(
                    f"channel.{key} has {count} values but devices = {self.devices}; "
                    "give one for each device"
                )
        return self
