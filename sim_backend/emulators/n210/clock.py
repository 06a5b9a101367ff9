"""The N210's 100 MHz time counter, with its reference and PPS inputs."""

import math

from sim_backend.emulators.real_time import RealTimeMedium
from testbed.core.seeds import generator

CYCLES_PER_S = 100_000_000


class Clock:
    """The counter is the station's oscillator plus an offset, which the host can set.

    On a shared clock the bench's reference drives the oscillator only while the host selects it,
    and the PPS is divided from that reference, as in a clock distributor. Otherwise nothing is on
    the reference input and the PPS marks true seconds.
    """

    def __init__(self, air: RealTimeMedium, station: int) -> None:
        self._air = air
        self._oscillator = air.medium.stations[station].oscillator
        self._own_ppm = self._reference_ppm = self._oscillator.error_ppm
        self._pps_per_s = 1.0
        rng = generator(air.seed, "n210 clock", station)
        self.reference_present = air.bench.clock == "shared"
        if self.reference_present:
            self._own_ppm = air.bench.simulation.oscillator_ppm * rng.uniform(-1, 1)
            self._pps_per_s += self._reference_ppm * 1e-6
        self.pps_present = True
        self.external = False
        self.offset = int(rng.integers(100 * CYCLES_PER_S))
        self.at_last_pps = 0
        self._edge = 0
        self._at_next_pps: int | None = None

    @property
    def locked(self) -> bool:
        return self.reference_present or not self.external

    def now(self) -> int:
        return self._cycles(self._air.now_s()) + self.offset

    def time_s(self, count: int) -> float:
        """The true time at which the counter shows this."""
        return self._oscillator.time_s((count - self.offset) / CYCLES_PER_S)

    def tick(self, count: int, divider: int) -> int:
        """The medium's tick at which the counter shows this."""
        return round((count - self.offset) / divider)

    def set(self, count: int, at_pps: bool) -> None:
        if at_pps:
            self._at_next_pps = count
        else:
            self.offset += count - self.now()

    def advance(self) -> None:
        """Follow the reference, without a jump in the count, and latch at PPS edges."""
        now_s = self._air.now_s()
        before = self._cycles(now_s)
        disciplined = self.external and self.reference_present
        self._oscillator.error_ppm = self._reference_ppm if disciplined else self._own_ppm
        self.offset += before - self._cycles(now_s)

        edge = math.floor(now_s * self._pps_per_s)
        if edge > self._edge and self.pps_present:
            if self._at_next_pps is not None:
                self.offset = self._at_next_pps - self._cycles((self._edge + 1) / self._pps_per_s)
                self._at_next_pps = None
            self.at_last_pps = self._cycles(edge / self._pps_per_s) + self.offset
        self._edge = edge

    def _cycles(self, time_s: float) -> int:
        return round(self._oscillator.reading_s(time_s) * CYCLES_PER_S)
