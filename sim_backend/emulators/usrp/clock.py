"""A USRP's time counter, with its reference and PPS inputs."""

import math

from sim_backend.emulators.real_time import RealTimeMedium
from sim_backend.reference_loop import ReferenceLoop
from testbed.core.seeds import generator


class Clock:
    """The counter is the station's oscillator plus an offset, which the host can set.

    On a shared clock the bench's reference drives the oscillator only while the host selects it,
    and the PPS is divided from that reference, as in a clock distributor. Otherwise nothing is on
    the reference input, and a PPS, if the bench has one, marks true seconds.
    """

    def __init__(
        self, air: RealTimeMedium, station: int, cycles_per_s: float, steered: bool = False
    ) -> None:
        self._air = air
        self._oscillator = air.medium.stations[station].oscillator
        self._own_ppm = self._reference_ppm = self._oscillator.error_ppm
        self._loop = ReferenceLoop(air.seed, station) if steered else None
        self._pps_per_s = 1.0
        rng = generator(air.seed, "usrp clock", station)
        self.reference_present = air.bench.clock == "shared"
        if self.reference_present:
            self._own_ppm = air.bench.simulation.oscillator_ppm * rng.uniform(-1, 1)
            self._pps_per_s += self._reference_ppm * 1e-6
        self.pps_present = air.bench.has_pps
        self.pps_delay_s = 0.0
        self.own_pps = False
        """It divides a PPS from its own clock, which no other radio sees."""
        self._own_pps_delay_s = rng.random()
        self.external = False
        self.cycles_per_s = cycles_per_s
        self.offset = int(rng.integers(round(100 * cycles_per_s)))
        self.at_last_pps = 0
        self._advanced_s = 0.0
        self._at_next_pps: int | None = None

    @property
    def locked(self) -> bool:
        return self.reference_present and self.external

    def now(self) -> int:
        return self._cycles(self._air.now_s()) + self.offset

    def time_s(self, count: int) -> float:
        """The true time at which the counter shows this."""
        return self._oscillator.time_s((count - self.offset) / self.cycles_per_s)

    def tick(self, count: int, divider: int) -> float:
        """The medium's tick at which the counter shows this. A run may start on any cycle."""
        return (count - self.offset) / divider

    def set(self, count: int, at_pps: bool) -> None:
        self._at_next_pps = count if at_pps else None
        if not at_pps:
            self.offset += count - self.now()

    def set_rate(self, cycles_per_s: float) -> None:
        """It counts on from where it is."""
        if cycles_per_s != self.cycles_per_s:
            count, self.cycles_per_s = self.now(), cycles_per_s
            self.offset += count - self.now()

    def advance(self) -> None:
        """Follow the reference, without a jump in the count, and latch at PPS edges."""
        since_s, now_s = self._advanced_s, self._air.now_s()
        self._advanced_s = now_s
        before = self._cycles(now_s)
        self._oscillator.error_ppm = self._reference_ppm if self.locked else self._own_ppm
        self._oscillator.loop = self._loop if self.locked else None
        self.offset += before - self._cycles(now_s)

        delay_s = self._own_pps_delay_s if self.own_pps else self.pps_delay_s
        first, last = (math.floor((at - delay_s) * self._pps_per_s) for at in (since_s, now_s))
        if last > first and (self.pps_present or self.own_pps):
            if self._at_next_pps is not None:
                edge_s = delay_s + (first + 1) / self._pps_per_s
                self.offset, self._at_next_pps = self._at_next_pps - self._cycles(edge_s), None
            self.at_last_pps = self._cycles(delay_s + last / self._pps_per_s) + self.offset

    def _cycles(self, time_s: float) -> int:
        return round(self._oscillator.reading_s(time_s) * self.cycles_per_s)
