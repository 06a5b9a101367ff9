"""The overlay: the experiment's path loss, fading and noise, imposed over any radio.

It is part of the simulated world, beneath the modem. Above it there are still only pilots.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sim_backend import link_budget
from sim_backend.analog import compress
from sim_backend.channels.links import Channels
from testbed.channels.opening import with_channel_law
from testbed.core.errors import BenchError
from testbed.core.radio import (
    Capabilities,
    Capture,
    OverlayLevels,
    Radio,
    RadioSettings,
    Shot,
)
from testbed.core.run_config import RunConfig
from testbed.core.seeds import complex_normal, generator
from testbed.core.units import Array, amplitude, watts
from testbed.drivers.wrapper import RadioWrapper


class OverlayRadio(RadioWrapper):
    """The radio sends (G / c) sum of h_m x_m, and the server returns (y + added noise) / G.

    c is the gain of this radio's own link. G is one digital gain for all radios, which lifts each
    shot to the most that the converters take. The added noise makes up what the radio's own noise
    lacks of the experiment's.

    Behind an array h_m is q^H h_m. For each antenna on its own, the shot's repetitions each get
    one antenna's h_m, and the server's capture is cut up into as many channels.
    """

    def __init__(self, radio: Radio, config: RunConfig, devices: Sequence[int]) -> None:
        super().__init__(radio)
        self._config = config = with_channel_law(config)
        self._devices = list(devices)
        self._channels = Channels(config.channel_context)
        self._full_scale_dbm = link_budget.rx_full_scale_dbm(config)
        self._digital_gain = amplitude(link_budget.tx_full_scale_dbm(config) - self._full_scale_dbm)
        self._full_power = amplitude(-config.bench.modem.backoff_db)
        self._rx_gain_db = 0.0
        self._levels: OverlayLevels | None = None
        self._awaited = Shot(0, "ranging"), 0

    @property
    def capabilities(self) -> Capabilities:
        own, tap_filter = self._radio.capabilities, self._channels.filter
        head_start_s = tap_filter.spread / self._config.sample_rate_hz if tap_filter else 0.0
        return replace(
            own,
            min_lead_s=own.min_lead_s + head_start_s,
            tx_channels=max(len(self._devices), 1),
            rx_full_scale_dbm=self._full_scale_dbm + self._rx_gain_db,
        )

    def configure(self, settings: RadioSettings) -> RadioSettings:
        applied = self._radio.configure(settings)
        self._rx_gain_db = applied.rx_gain_db
        return applied

    def level(self, levels: OverlayLevels) -> None:
        self._levels = levels

    def place(self, positions_m: Array) -> None:
        self._channels.place(positions_m)

    def age(self, rounds: float, moved_s: float) -> None:
        self._channels.age(rounds)

    def transmit(self, shot: Shot, tick: int, samples: Array) -> None:
        if shot.overlaid:
            if (compression_db := self._config.experiment.link.compression_db) is not None:
                samples = compress(samples, self._full_power * amplitude(compression_db))
            scale = self._digital_gain * self._common_gain(shot) / self._measured().link_gain
            if tap_filter := self._channels.filter:
                samples = self._filtered(shot, tick, samples) * np.float32(scale)
                tick -= tap_filter.lead
            else:
                samples = self._scaled(shot, samples, scale)
        self._radio.transmit(shot, tick, samples)

    def _scaled(self, shot: Shot, samples: Array, scale: float) -> Array:
        gains = self._channels.coefficients(shot.round if shot.faded else None)[self._devices]
        if not shot.antenna_turns:
            gains = gains[:, :1] if shot.beam is None else gains @ shot.beam.conj()[:, None]
        gains = (gains * scale).astype(np.complex64)
        sums = [np.einsum("m,mn->n", gains[:, k], x) for k, x in _turns(shot, samples)]
        return np.concatenate(sums)[None]

    def _filtered(self, shot: Shot, tick: int, samples: Array) -> Array:
        """The channel's time is this radio's own count."""
        assert self._channels.filter
        round_index = shot.round if shot.faded else None
        antennas = self._config.channel_context.antennas
        total = np.zeros((1, samples.shape[1] + self._channels.filter.spread), np.complex64)
        for turn, (antenna, part) in enumerate(_turns(shot, samples)):
            begin, beam = turn * shot.antenna_samples, shot.beam
            beam = np.eye(antennas)[antenna] if beam is None else beam
            for device, own in zip(self._devices, part, strict=True):
                if own.any():
                    field = self._channels.through(own, tick + begin, device, round_index, beam)
                    total[:, begin : begin + field.shape[1]] += field
        return total

    def receive(self, shot: Shot, tick: int, count: int) -> None:
        self._awaited = shot, tick
        self._radio.receive(shot, tick, count * (len(shot.antenna_turns) or 1))

    def wait_received(self) -> Capture:
        capture, (shot, tick), config = self._radio.wait_received(), self._awaited, self._config
        if not shot.overlaid:
            return capture
        turns = np.array(shot.antenna_turns or (0,))
        heard = capture.samples[0].reshape(len(turns), -1)
        samples = np.array([heard[turns == k].mean(axis=0) for k in range(turns.max() + 1)])
        gain = self._common_gain(shot)
        noise_w = config.experiment.link.noise_psd_w_per_hz * config.sample_rate_hz
        own = self._measured().noise_power / gain**2 * len(samples) / len(turns)
        lacking = noise_w / watts(self._full_scale_dbm) - own
        rng = generator(config.experiment.seed, "overlay noise", shot.id)
        noise = complex_normal(rng, samples.size).reshape(samples.shape)
        samples = samples / gain + noise * math.sqrt(max(lacking, 0))
        antennas, count = samples.shape
        foreign = self._channels.interference(tick, count, config.sample_rate_hz, antennas)
        if foreign is not None:
            samples += foreign / math.sqrt(watts(self._full_scale_dbm))
        return Capture(samples, capture.flags)

    def _common_gain(self, shot: Shot) -> float:
        strongest = 0.0
        if not shot.level:
            channel = self._channels.channel
            powers = np.abs(channel.responses(self._channels.taps(None))) ** 2
            strongest = math.sqrt(powers.mean(axis=-1).max())
        strongest *= self._digital_gain * self._full_power
        return self._measured().headroom(self._full_power) / (shot.level or float(strongest))

    def _measured(self) -> OverlayLevels:
        if self._levels is None:
            raise BenchError("the overlay carries only ranging shots until it has been levelled")
        return self._levels


def _turns(shot: Shot, samples: Array) -> Iterator[tuple[int, Array]]:
    """Each antenna, and the part of the burst that is its turn."""
    turns = shot.antenna_turns or (0,)
    parts = np.split(samples, shot.antenna_samples * np.arange(1, len(turns)), axis=1)
    return zip(turns, parts, strict=True)
