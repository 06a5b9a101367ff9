"""A USRP behind its wire: its parts on the medium, and the faults that can strike them."""

from collections.abc import Sequence

from sim_backend.burst_edges import BurstEdges
from sim_backend.emulators.real_time import Emission, FaultKind, RealTimeMedium
from sim_backend.emulators.usrp.clock import Clock
from sim_backend.emulators.usrp.converter import Converter
from sim_backend.emulators.usrp.receiver import Framer, Receiver
from sim_backend.emulators.usrp.transmitter import Report, Transmitter
from sim_backend.front_end import Tuning

OTHER_PORT_DB = 30.0
"""How much weaker a signal on RX2, where the rack's cable is, arrives through TX/RX."""


class UsrpEmulator:
    """A model's own class decodes its registers, and calls ``_advance`` under the air's lock."""

    def __init__(
        self,
        air: RealTimeMedium,
        station: int,
        clock: Clock,
        filter_samples: int,
        report: Report,
        framers: Sequence[Framer],
    ) -> None:
        self._air, self._clock = air, clock
        self._station = air.medium.stations[station]
        self._powered = self._synthesizers_lock = self._attenuated = True
        self._offset, self._divider = clock.offset, 1
        self._transmitter = Transmitter(air, station, clock, BurstEdges(filter_samples), report)
        antennas = len(self._station.receivers)
        self._receivers = [
            Receiver(air, station, channel % antennas, clock, BurstEdges(filter_samples), framer)
            for channel, framer in enumerate(framers)
        ]

    def inject(self, fault: FaultKind, amount: int = 1) -> None:
        """Strike the radio.

        - ``late``: the next ``amount`` bursts reach it too late.
        - ``slip``: its counter loses ``amount`` samples, until the host next sets the time.
        - ``stale``: old packets precede each of the next ``amount`` captures.
        - ``unlock``: the 10 MHz cable is pulled; an ``amount`` of 0 puts it back.
        - ``reject-frequency``: the synthesizers do not lock; an ``amount`` of 0 mends them.
        - ``vanish``: it loses power, for good.
        """
        with self._air.lock:
            match fault:
                case "late":
                    self._transmitter.bursts_to_delay = amount
                case "slip":
                    self._clock.offset -= amount * self._divider
                case "stale":
                    for receiver in self._receivers:
                        receiver.stale_captures = amount
                case "unlock":
                    self._clock.reference_present = not amount and self._air.bench.clock == "shared"
                case "reject-frequency":
                    self._synthesizers_lock = not amount
                case "vanish":
                    self._powered = False
                    self._transmitter.clear()

    def starve_bursts(self, count: int = 1) -> None:
        """The next bursts underflow half way."""
        self._transmitter.bursts_to_starve = count

    def lose_packets(self, count: int = 1) -> None:
        """Packets from within the next capture never reach the host."""
        self._receivers[0].packets_to_lose = count

    def unplug_pps(self) -> None:
        self._clock.pps_present = False

    def delay_pps(self, delay_s: float) -> None:
        """It has a PPS from another source than the other radios."""
        self._clock.pps_delay_s = delay_s

    def emission(self) -> Emission:
        with self._air.lock:
            return Emission(
                quiet=self._transmitter.quiet,
                attenuated=not self._powered or self._attenuated,
                bursts=self._transmitter.radiated,
            )

    @property
    def _busy(self) -> bool:
        return self._transmitter.busy or any(receiver.busy for receiver in self._receivers)

    def _set_time(self, count: int, at_pps: bool) -> None:
        self._clock.set(count, at_pps)
        for receiver in () if at_pps else self._receivers:
            receiver.time_jumped()

    def _advance(
        self, tx: tuple[Tuning, Converter], rx: Sequence[tuple[Tuning, Converter]]
    ) -> None:
        """``rx`` has an entry for each channel. Those that share an antenna follow the first."""
        tuning, converter = tx
        if tuning != self._station.tx.tuning or self._offset != self._clock.offset:
            self._transmitter.take_back()
        self._offset, self._divider = self._clock.offset, converter.divider
        self._station.tx.tune(tuning)
        for chain, (tuning, _) in zip(self._station.receivers, rx, strict=False):
            chain.tune(tuning)
        self._transmitter.advance(converter)
        for receiver, (_, converter) in zip(self._receivers, rx, strict=True):
            receiver.advance(converter)
