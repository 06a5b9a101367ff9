"""What a bench is opened with: the experiment, the bench, and what the devices are to send."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from testbed.core.channel import ChannelContext
from testbed.core.coding import CodingContext
from testbed.core.config import deployment
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.scheme import LinkStatistics
from testbed.core.seeds import generator
from testbed.core.units import Array, db

Payload = Literal["gradients", "gaussian", "given"]
"""With "given", what is sent down in place of a model is the vectors themselves."""


@dataclass(frozen=True)
class RunConfig:
    experiment: Experiment
    bench: Bench
    dimension: int
    payload: Payload = "gradients"
    keep_failed_shots: bool = False
    """Use a shot that fails its checks on every repeat, as a measurement of the link must."""
    force: bool = False
    """Go on with a bench that fails the check for coherence, or is too noisy."""
    folder: Path | None = None
    """The run's, where local nodes keep a coding's memory."""
    foreign: bool = False
    """For a node that was started by hand: its controller is not its owner."""
    trial: int = 0
    """Which of the seed's independent draws of fading and noise the ideal bench takes."""
    drawn_channel: tuple[Array, float] | None = field(default=None, compare=False)
    """The path gains and the Rician factor of a channel that has no formula for them."""
    asked_snr_db: float | None = None
    """The user's ``link.snr_db``, once ``experiment`` has the noise that it stands for instead."""
    vendor_logs: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """Filled as the bench closes or fails to open: what each radio's library wrote."""

    @property
    def carrier_hz(self) -> float:
        return self.bench.carrier_hz or self.experiment.link.carrier_hz

    @property
    def sample_rate_hz(self) -> float:
        return self.bench.sample_rate_hz or self.experiment.link.bandwidth_hz

    @property
    def symbols(self) -> int:
        """How many channel uses one vector takes."""
        return self.experiment.link.symbols_for(self.dimension)

    def context(self, round_index: int) -> CodingContext:
        seed, subcarriers = self.experiment.seed, self.bench.modem.subcarriers
        if self.trial:
            seed = int(generator(seed, "trial", self.trial).integers(2**63))
        return CodingContext(round_index, self.dimension, seed, subcarriers)

    @property
    def in_a_room(self) -> bool:
        """Whether the channel is a physical one, and not the experiment's."""
        return self.bench.channel == "physical" and self.bench.backend not in ("ideal", "sim")

    @property
    def assumed_rician_k(self) -> float:
        """What schemes and an array's design are told. A room is taken to be still."""
        if self.in_a_room:
            return math.inf
        return self.drawn_channel[1] if self.drawn_channel else self.experiment.channel.rician_k

    @property
    def path_gains(self) -> Array:
        """Those of the experiment's channel, for its link budget."""
        drawn = self.drawn_channel
        return drawn[0] if drawn else deployment.path_gains(self.experiment)

    @property
    def snr_db(self) -> float | None:
        """E_s g / N0 for the least path gain g: the weakest device's SNR at full power and at one
        antenna, averaged over the fading. A room's is not the experiment's to say."""
        if self.in_a_room:
            return None
        if self.asked_snr_db is not None:
            return self.asked_snr_db
        link = self.experiment.link
        return db(link.symbol_energy_j * float(self.path_gains.min()) / link.noise_psd_w_per_hz)

    @property
    def channel_context(self) -> ChannelContext:
        modem, band = self.bench.modem, (self.carrier_hz, self.sample_rate_hz)
        return ChannelContext(self.experiment, *band, modem.fft_size, modem.subcarriers, self.trial)

    def assumptions(self) -> dict[str, Any]:
        """What they are told that no pilot measures, for the run's record."""
        rician_k, distances_m = self.assumed_rician_k, self._distances_m()
        return {
            "rician_k": None if math.isinf(rician_k) else rician_k,
            "distances_m": np.nan_to_num(distances_m).tolist(),
            "survey_without_fading": not math.isinf(rician_k),
        }

    def statistics(self, path_gains: Array, rician_k: float | None = None) -> LinkStatistics:
        """A gradient bound that is not set is 1 here, until it is fitted to the task."""
        experiment = self.experiment
        link, channel, learning = experiment.link, experiment.channel, experiment.learning
        return LinkStatistics(
            dimension=self.dimension,
            symbol_energy_j=link.symbol_energy_j,
            noise_psd_w_per_hz=link.noise_psd_w_per_hz,
            gradient_bound=learning.gradient_bound or 1.0,
            path_gains=path_gains,
            rician_k=self.assumed_rician_k if rician_k is None else rician_k,
            distances_m=self._distances_m(),
            interior_radius_m=channel.interior_share * channel.radius_m,
            step_size=learning.step_size,
            strong_convexity=learning.regularization,
            values_per_symbol=link.values_per_symbol,
        )

    def _distances_m(self) -> Array:
        """Devices that are given by their path loss alone stand where the model has that loss."""
        channel = self.experiment.channel
        losses_db = np.array(channel.path_loss_db)
        if channel.fading == "measured" and self.drawn_channel:
            losses_db = -10 * np.log10(self.path_gains)
        if channel.distances_m or not (len(losses_db) and channel.path_loss_exponent):
            return deployment.distances_m(self.experiment)
        spreading_db = losses_db - channel.reference_loss_db
        with np.errstate(over="ignore"):
            return 10 ** (spreading_db / (10 * channel.path_loss_exponent))
