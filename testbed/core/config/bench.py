"""A bench says what carries the sums. Changing it changes nothing else."""

from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from testbed.core.config.calibration import SIMULATED, CalibrationUse
from testbed.core.config.control import Control, NodeName
from testbed.core.config.experiment import MAX_DEVICES
from testbed.core.config.fields import (
    FORMAT_VERSION,
    AnyCase,
    Name,
    Number,
    Options,
    Plugin,
    Section,
    Switch,
    Version,
    Whole,
    setting,
)
from testbed.core.config.references import is_reference
from testbed.core.config.simulation import Simulation
from testbed.core.config.stage import StageSpec
from testbed.core.radio import Clock, Timing

Correction = Literal["timing", "frequency", "channel"]

_CARRIERS = {"ideal": "simulated, without radios", "sim": "simulated radios", "radios": "radios"}


def bench_label(name: str, backend: str, server_identity: str | None) -> str:
    """Its name, and what carries its sums: a file may have any name."""
    if backend.startswith("emulated-") or (server_identity or "").startswith(SIMULATED):
        return f"{name} (emulated radios)"
    return f"{name} ({_CARRIERS.get(backend, backend)})"


class Modem(Section):
    fft_size: Whole = setting(256, "OFDM size.", ge=64, le=4096)
    subcarriers: Whole = setting(192, "Used subcarriers, half on each side of DC.", ge=32)
    cyclic_prefix: Whole = setting(
        32, "In samples; the link lengthens it if echoes need more.", ge=8
    )
    max_cyclic_prefix: Whole | None = setting(
        None, "Measured echoes lengthen the prefix up to this; fft_size if not given.", ge=8
    )
    sounding_symbols: Whole = setting(4, "Pilot symbols for each device.", ge=1, le=64)
    pilot_snr_db: Number = setting(
        30.0, "Strong devices turn their pilots down to arrive at this SNR.", ge=-20, le=80
    )
    backoff_db: Number = setting(12.0, "Full power lies this far below full scale.", ge=0, le=40)
    coherence_s: Number = setting(
        0.05, "The most data in one shot; more takes several, each sounded anew.", gt=0, le=1
    )
    check_tolerance: Number = setting(
        0.15, "A shot is repeated if a check pilot or the payload is off by this share.", gt=0
    )
    max_repeats: Whole = setting(5, "Repeats of one shot before the run stops.", ge=0, le=100)
    corrections: tuple[Annotated[Correction, AnyCase], ...] = setting(
        ("timing", "frequency", "channel"), "Leave one out to see what it is worth."
    )

    @model_validator(mode="after")
    def _fits_the_fft(self) -> Self:
        if self.subcarriers % 2 or self.subcarriers > self.fft_size - 2:
            raise ValueError(f"subcarriers must be even and at most {self.fft_size - 2}")
        if self.cyclic_prefix > self.fft_size // 2:
            raise ValueError(f"cyclic_prefix must be at most {self.fft_size // 2}")
        longest = self.max_cyclic_prefix or self.fft_size
        if not self.cyclic_prefix <= longest <= self.fft_size:
            raise ValueError(
                f"max_cyclic_prefix must be from {self.cyclic_prefix} to {self.fft_size}"
            )
        return self


class RadioSpec(Section):
    driver: Plugin = setting(..., "A name from `testbed list`, or your own 'path/file.py:name'.")
    address: str = setting(..., "Where the radio is. Nothing is ever discovered.", min_length=1)
    tx_gain_db: Number | None = setting(None, "Transmit gain; the lowest if not given.")
    rx_gain_db: Number | None = setting(None, "Receive gain; the lowest if not given.")
    options: Options = setting({}, "The driver's own settings.")
    identity: str | None = setting(
        None,
        "Names the radio in stored calibration; its serial number or else its address if not "
        "given.",
        max_length=200,
    )
    node: NodeName | None = setting(
        None, "The node that hosts a device's radio; by default its own, 'devices-0' and so on."
    )

    @property
    def simulated(self) -> bool:
        """Only the built-in one is. No other driver can talk its way past the safety limits."""
        return self.driver == "sim"


class Emulation(Section):
    radios: Whole = setting(3, "Emulated radios besides the server's.", ge=1, le=16)
    slowdown: Number = setting(
        1.0,
        "Seconds of wall time for one second of the radios' time; raise it on a slow computer.",
        ge=1,
        le=100,
    )
    free_slowdown: Number = setting(
        2.0, "Multiplies slowdown on free clocks, which need a short loop.", ge=1, le=100
    )
    options: Options = setting({}, "Driver options for every emulated radio.")


class Safety(Section):
    transmit: Switch = setting(
        False,
        "Radios stay silent unless this is true. Fit attenuators first, or be allowed the band.",
    )
    band_hz: tuple[Number, Number] | None = setting(
        None, "The band that you may use, as [low, high]; the whole signal must fit in it."
    )
    max_tx_gain_db: Number | None = setting(
        None, "No radio is set to a higher transmit gain. A Pluto's go up to 0, a USRP's from 0."
    )

    @model_validator(mode="after")
    def _transmitting_has_limits(self) -> Self:
        if self.transmit and (self.band_hz is None or self.max_tx_gain_db is None):
            raise ValueError("transmit = true needs limits; set band_hz and max_tx_gain_db")
        if self.band_hz and self.band_hz[0] >= self.band_hz[1]:
            raise ValueError("band_hz must be [low, high], with low below high")
        return self


class Bench(Section):
    format_version: Version = setting(FORMAT_VERSION, "The version of this file's format.")
    name: str = setting("bench", "A label for records and plots.", max_length=200)
    backend: Name = setting("sim", "What carries the sum; `testbed list` names them all.")
    timing: Annotated[Timing, AnyCase] = setting(
        "timed", "'timed' radios have timestamps; 'ranged' ones count samples."
    )
    clock: Annotated[Clock, AnyCase] = setting(
        "shared", "A 'shared' reference, or 'free' oscillators."
    )
    carrier_hz: Number | None = setting(
        None, "The radios' carrier; the experiment's if not given.", ge=1e6, le=1e11
    )
    sample_rate_hz: Number | None = setting(
        None, "The radios' rate; the experiment's bandwidth if not given.", ge=1e3, le=1e9
    )
    audit: Switch | None = setting(
        None, "Also fetch the gradients, to measure each sum's error; on in simulation."
    )
    channel: Annotated[Literal["overlay", "physical"], AnyCase] = setting(
        "overlay", "On radios: 'overlay' the experiment's channel, or use the 'physical' one."
    )
    dropouts: Annotated[Literal["leave-out", "stop"], AnyCase] = setting(
        "leave-out", "When a device fails in a run: 'leave-out' until it is back, or 'stop'."
    )
    server: RadioSpec | None = setting(None, "The server's radio, for backend = 'radios'.")
    radios: tuple[RadioSpec, ...] = setting(
        (), "The devices' radios, for backend = 'radios'.", max_length=MAX_DEVICES
    )
    safety: Safety = Safety()
    modem: Modem = Modem()
    control: Control = Control()
    calibration: CalibrationUse = CalibrationUse()
    stage: StageSpec = StageSpec()
    simulation: Simulation = Simulation()
    emulation: Emulation = Emulation()

    @model_validator(mode="after")
    def _radios_match_the_backend(self) -> Self:
        listed = [self.server, *self.radios] if self.server else list(self.radios)
        if self.backend == "radios" and not (self.server and self.radios):
            raise ValueError("backend = 'radios' needs a [server] table and [[radios]] tables")
        if listed and self.backend.startswith(("sim", "ideal", "emulated-")):
            raise ValueError(
                f"radios are listed but backend = '{self.backend}' would not use them; "
                "set backend = 'radios'"
            )
        if self.server and self.server.node not in (None, "server"):
            raise ValueError("server.node: the server's node is always named 'server'; remove it")
        if any(spec.node == "server" for spec in self.radios):
            raise ValueError("radios: the node 'server' hosts no device; give it another name")
        addresses = [spec.address for spec in listed]
        for address in addresses:
            if addresses.count(address) > 1:
                raise ValueError(f"two radios have the address '{address}'; give each its own")
        return self

    @model_validator(mode="after")
    def _profile_is_possible(self) -> Self:
        profile = self.simulation.profile
        if profile != "generic" and self.backend == "sim" and self.timing != "timed":
            raise ValueError(
                f"simulation.profile: a {profile} has timestamps; set timing = 'timed'"
            )
        if profile == "b200mini" and self.clock == "shared" and self.simulation.pps:
            raise ValueError(
                "simulation.pps: a b200mini has one socket for either 10 MHz or a PPS; "
                "remove this, or set clock = 'free'"
            )
        return self

    def references(self) -> list[str]:
        """The user's own code that its nodes must load."""
        drivers = [spec.driver for spec in (self.server, *self.radios, self.stage) if spec]
        return [driver for driver in drivers if is_reference(driver)]

    @property
    def label(self) -> str:
        return bench_label(self.name, self.backend, self.server.identity if self.server else None)

    def named(self) -> dict[str, Any]:
        """The fields by which a result names it."""
        return {"bench": self.name, "backend": self.backend}

    @property
    def has_radios(self) -> bool:
        """Simulated ones count. Without any, it is equations."""
        return self.backend != "ideal"

    @property
    def has_pps(self) -> bool:
        """Of simulated and emulated radios. A mini's one socket is taken by a shared clock."""
        simulation = self.simulation
        usual = self.clock == "shared" and simulation.profile != "b200mini"
        return usual if simulation.pps is None else simulation.pps

    @property
    def audited(self) -> bool:
        return self.backend != "radios" if self.audit is None else self.audit
