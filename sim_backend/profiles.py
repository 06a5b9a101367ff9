"""What a simulated radio can be set to, and what it makes of that: ``simulation.profile``."""

import math
from dataclasses import dataclass, replace

from sim_backend import link_budget
from sim_backend.burst_edges import B2XX_FILTER_SAMPLES
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.radio import RadioSettings
from testbed.core.run_config import RunConfig

_FULL_POWER_GAIN_DB, _SERVER_GAIN_DB = 80.0, 40.0
_SYNTHESIZER_STEP_HZ = 80e6 / 8388593
_HIGHEST_VCO_HZ = 12e9


@dataclass(frozen=True)
class Profile:
    carrier_hz: tuple[float, float] = (1e6, 1e11)
    sample_rate_hz: tuple[float, float] = (1e3, 1e9)
    tx_gain_db: tuple[float, float] = (-150.0, 150.0)
    rx_gain_db: tuple[float, float] = (-150.0, 250.0)
    rx_gain_step_db: float = 0.25
    tx_full_scale_dbm: float = 0.0
    rx_full_scale_dbm: float = 0.0
    """Both at a gain of 0 dB."""
    filter_samples: int = 0
    """If it has any, it is a USRP: its converters run only during bursts and captures."""
    lo_offset_hz: float = 0.0

    def applied(self, settings: RadioSettings) -> RadioSettings:
        return replace(
            settings,
            tx_gain_db=round(settings.tx_gain_db * 4) / 4,
            rx_gain_db=round(settings.rx_gain_db / self.rx_gain_step_db) * self.rx_gain_step_db,
        )

    def shift_hz(self, carrier_hz: float) -> float:
        """An AD9361's synthesizer rounds down, and a shifter makes up that and the offset."""
        if not self.filter_samples:
            return 0.0
        wanted_hz = carrier_hz + self.lo_offset_hz
        step_hz = _SYNTHESIZER_STEP_HZ / 2 ** math.floor(math.log2(_HIGHEST_VCO_HZ / wanted_hz))
        return wanted_hz % step_hz - self.lo_offset_hz


def profile_of(experiment: Experiment, bench: Bench) -> Profile:
    """A B2xx gets whatever amplifier or attenuator puts the link budget at its usual gains."""
    if bench.simulation.profile == "generic":
        return Profile()
    config = RunConfig(experiment, bench, dimension=1)
    return Profile(
        carrier_hz=(50e6, 6e9),
        sample_rate_hz=(31.25e3, 61.44e6),
        tx_gain_db=(0.0, 89.75),
        rx_gain_db=(0.0, 76.0),
        rx_gain_step_db=1.0,
        tx_full_scale_dbm=link_budget.tx_full_scale_dbm(config) - _FULL_POWER_GAIN_DB,
        rx_full_scale_dbm=round(link_budget.converter_full_scale_dbm(config)) + _SERVER_GAIN_DB,
        filter_samples=B2XX_FILTER_SAMPLES,
        lo_offset_hz=bench.simulation.lo_offset_hz,
    )
