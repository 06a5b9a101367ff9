"""How unkind simulated radios are. The defaults are assumptions, not measurements."""

from typing import Annotated, Literal

from testbed.core.config.fields import AnyCase, Number, Section, Switch, Whole, setting

DC_REFERENCE_DBFS = -12.0


class Echo(Section):
    delay_s: Number = setting(..., "The echo's delay after the direct path.", gt=0, le=1e-4)
    power_db: Number = setting(..., "Its power relative to the direct path.", ge=-100, le=20)


class Fault(Section):
    kind: Annotated[Literal["slip", "phase-jump", "silence", "late"], AnyCase] = setting(
        ..., "A 'slip' of samples, a 'phase-jump', 'silence', or bursts that are 'late'."
    )
    device: Whole = setting(..., "The device whose radio it strikes, from 0.", ge=0)
    round: Whole = setting(..., "It strikes between this round's sounding and data.", ge=1)
    samples: Whole = setting(1, "The size of a slip.", ge=-100_000, le=100_000)
    degrees: Number = setting(90.0, "The size of a phase jump.", ge=-360, le=360)
    bursts: Whole = setting(1, "How many bursts are silent or late.", ge=1)


class SimulatedRadio(Section):
    """What is given holds exactly. The rest is drawn as ``[simulation]`` says."""

    noise_dbfs: Number | None = setting(
        None, "Its own noise over the sampled band, whatever its gain.", ge=-300, le=0
    )
    gain_error_db: Number | None = setting(None, "How far its gain is off.", ge=-60, le=60)
    delay_samples: Number | None = setting(None, "Its delay, fractions included.", ge=0, le=1000)
    image_dbc: Number | None = setting(None, "Its image from IQ imbalance.", ge=-300, le=-6)
    image_deg: Number | None = setting(None, "The image's phase.", ge=-360, le=360)
    dc_dbc: Number | None = setting(None, "Its DC, against a signal at -12 dBFS.", ge=-300, le=6)
    dc_deg: Number | None = setting(None, "The DC's phase.", ge=-360, le=360)
    compression_dbfs: Number | None = setting(
        None, "The level sent at which its amplifier loses 1 dB.", ge=-40, le=40
    )
    phase_wander_deg: Number | None = setting(
        None, "Its rms phase change over 100 ms.", ge=0, le=3600
    )
    oscillator_ppm: Number | None = setting(
        None, "On free clocks: its oscillator's error.", ge=-200, le=200
    )
    warm_up_ppm: Number | None = setting(
        None, "On free clocks: how far warming up moves its oscillator.", ge=-100, le=100
    )
    frequency_wander_ppb: Number | None = setting(
        None, "On free clocks: its rms change of frequency over a second.", ge=0, le=1000
    )
    frequency_flicker_ppb: Number | None = setting(
        None, "On free clocks: the floor of its Allan deviation.", ge=0, le=1000
    )


class Simulation(Section):
    profile: Annotated[Literal["generic", "b210", "b200mini"], AnyCase] = setting(
        "generic", "Radios that are 'generic', or have the habits of a 'b210' or a 'b200mini'."
    )
    lo_offset_hz: Number = setting(
        0.0, "With a profile, oscillators are tuned this far from the carrier.", ge=-1e7, le=1e7
    )
    pps: Switch | None = setting(
        None, "Whether a PPS reaches timed radios; by default it comes with a shared clock."
    )
    loop_latency_s: Number = setting(
        0.1,
        "The loop from a capture's end to the next burst, which is late if it comes sooner.",
        ge=1e-4,
        le=10,
    )
    loop_jitter_s: Number = setting(0.0, "Each loop takes up to this much longer.", ge=0, le=10)
    compute_s: Number = setting(
        0.05, "Simulated time that the devices take to compute their gradients.", ge=0, le=3600
    )
    phase_wander_deg: Number = setting(
        1.0, "Each radio's rms phase change over 100 ms; a random walk.", ge=0, le=3600
    )
    oscillator_ppm: Number = setting(
        2.0, "Oscillators are off by up to this; all alike on a shared clock.", ge=0, le=25
    )
    warm_up_ppm: Number = setting(
        0.0, "Free oscillators move by up to this as they warm up.", ge=0, le=10
    )
    warm_up_s: Number = setting(300.0, "The warm-up's time constant.", ge=1, le=86400)
    frequency_wander_ppb: Number = setting(
        0.0, "A free oscillator's rms change over a second; a random walk.", ge=0, le=1000
    )
    frequency_flicker_ppb: Number = setting(
        0.0, "A free oscillator's flicker noise: the floor of its Allan deviation.", ge=0, le=1000
    )
    frequency_step_ppb: Number = setting(
        0.0, "A free oscillator jumps by this, up or down, as a TCXO does.", ge=0, le=1000
    )
    frequency_step_s: Number = setting(10.0, "The mean time between its jumps.", ge=0.01, le=86400)
    max_delay_samples: Number = setting(
        4.0, "Each radio delays by up to this in each direction, fractions included.", ge=0, le=100
    )
    gain_error_db: Number = setting(0.5, "Each radio's gains are off by up to this.", ge=0, le=10)
    image_dbc: Number = setting(-40.0, "The image that IQ imbalance leaves.", ge=-300, le=-10)
    dc_dbc: Number = setting(-40.0, "DC, relative to a signal at -12 dBFS.", ge=-300, le=0)
    compression_dbfs: Number | None = setting(
        None, "Amplifiers lose 1 dB when sending at this level; linear if not given.", ge=-40, le=40
    )
    converter_bits: Whole = setting(
        12, "Resolution of the DACs and ADCs, which clip at full scale.", ge=4, le=24
    )
    rx_channels: Whole = setting(
        1, "The server's receive channels; an experiment's array sets its own.", ge=1, le=64
    )
    stream_latency_s: Number = setting(
        0.005, "A ranged radio's streams hide a delay of up to this.", ge=0, le=0.5
    )
    echoes: tuple[Echo, ...] = setting(
        (), "Multipath on every link, such as [{delay_s = 2e-6, power_db = -10}].", max_length=32
    )
    faults: tuple[Fault, ...] = setting(
        (), "Faults to rehearse, such as [{kind = 'slip', device = 3, round = 5}]."
    )
    radios: tuple[SimulatedRadio, ...] = setting(
        (), "Each device's own figures; further devices start the list again.", max_length=1000
    )
    server: SimulatedRadio | None = setting(None, "The server's radio's own figures.")

    def of_station(self, station: int) -> SimulatedRadio:
        """Station 0 is the server's radio, and station m + 1 is device m's."""
        if station == 0:
            return self.server or SimulatedRadio()
        return self.radios[(station - 1) % len(self.radios)] if self.radios else SimulatedRadio()

    @property
    def longest_delay_samples(self) -> float:
        """Of any one radio."""
        listed = (self.of_station(0), *self.radios)
        return max(self.max_delay_samples, *(radio.delay_samples or 0.0 for radio in listed))


def given_or(given: float | None, usual: float) -> float:
    return usual if given is None else given
