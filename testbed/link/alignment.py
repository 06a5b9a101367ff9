"""What the controller has learnt of one radio's clock and carrier, against the server's."""

import math
from dataclasses import dataclass

from testbed.modem.ofdm import Placement


@dataclass(frozen=True)
class Alignment:
    """A sample sent at tick t + offset + drift (t - anchor) reaches the server at its tick t.

    One oscillator drives a radio's carrier and its clock, so the drift follows from the frequency
    offset. The sender takes out the carrier's phase, which runs on through every adjustment.
    """

    carrier_turns_per_sample: float
    anchor: int = 0
    offset_samples: float = 0.0
    turns_per_sample: float = 0.0
    """The carrier's offset."""
    phase_turns: float = 0.0
    """At the anchor."""

    @property
    def drift(self) -> float:
        return self.turns_per_sample / self.carrier_turns_per_sample

    def offset_at(self, server_tick: float) -> float:
        return self.offset_samples + self.drift * (server_tick - self.anchor)

    def phase_at(self, server_tick: float) -> float:
        return self.phase_turns + self.turns_per_sample * (server_tick - self.anchor)

    def place(self, server_tick: int) -> Placement:
        offset = self.offset_at(server_tick)
        fraction = offset - math.floor(offset)
        return Placement(
            tick=server_tick + math.floor(offset),
            delay_samples=fraction,
            drift=self.drift,
            phase_turns=-self.phase_at(server_tick - fraction) % 1,
            turns_per_sample=-self.turns_per_sample / (1 + self.drift),
        )

    def adjusted(
        self, tick: int, delay_samples: float = 0.0, turns: float = 0.0, phase_turns: float = 0.0
    ) -> "Alignment":
        """Less a delay, a frequency offset in turns per sample, and a phase, that the server would
        still see at this tick. A carrier that has gained whole turns has gained time, too."""
        gained = phase_turns / self.carrier_turns_per_sample
        return Alignment(
            self.carrier_turns_per_sample,
            tick,
            self.offset_at(tick) - delay_samples + gained,
            self.turns_per_sample + turns,
            (self.phase_at(tick) + phase_turns) % 1,
        )
