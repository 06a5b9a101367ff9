"""What the controller has learnt of one radio's clock and carrier, against the server's."""

import math
from dataclasses import dataclass, replace

from testbed.modem.ofdm import Placement


@dataclass(frozen=True)
class Alignment:
    """A sample sent at tick t + offset + drift (t - anchor) reaches the server at its tick t.

    One oscillator drives a radio's carrier and its clock, so the drift follows from the frequency
    offset. Any change moves the phase at the server: change it only before a sounding.
    """

    carrier_turns_per_sample: float
    anchor: int = 0
    offset_samples: float = 0.0
    turns_per_sample: float = 0.0
    """The carrier's offset."""

    @property
    def drift(self) -> float:
        return self.turns_per_sample / self.carrier_turns_per_sample

    def offset_at(self, server_tick: float) -> float:
        return self.offset_samples + self.drift * (server_tick - self.anchor)

    def place(self, server_tick: int) -> Placement:
        offset = self.offset_at(server_tick)
        fraction = offset - math.floor(offset)
        return Placement(
            tick=server_tick + math.floor(offset),
            delay_samples=fraction,
            drift=self.drift,
            phase_turns=-self.turns_per_sample * (server_tick - fraction - self.anchor) % 1,
            turns_per_sample=-self.turns_per_sample / (1 + self.drift),
        )

    def adjusted(self, tick: int, delay_samples: float = 0.0, turns: float = 0.0) -> "Alignment":
        """Less a delay and a frequency offset, in turns per sample, that the server still saw."""
        offset, frequency = self.offset_at(tick) - delay_samples, self.turns_per_sample + turns
        return replace(self, anchor=tick, offset_samples=offset, turns_per_sample=frequency)
