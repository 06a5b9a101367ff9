"""The medium in wall time, as emulators need it: vendor drivers stream by the clock."""

import ipaddress
import threading
import time
from dataclasses import dataclass
from typing import Literal, Protocol

from sim_backend.medium import Medium
from testbed.core.config.bench import Bench
from testbed.core.errors import InputError
from testbed.core.units import amplitude, watts

CABLE_LOSS_DB = 40.0
"""Between any two radios: attenuators and a combiner."""

_NOISE_PSD_DBM_PER_HZ = -174.0 + 5.0
_MEMORY_S = 2.0

FaultKind = Literal["late", "slip", "stale", "unlock", "reject-frequency", "vanish"]


class RealTimeMedium:
    """Radios that are all cabled to each other. Hold ``lock`` while using ``medium``."""

    def __init__(self, seed: int, radios: int, bench: Bench, slowdown: float = 1.0) -> None:
        self.seed = seed
        self.bench = bench
        self.slowdown = slowdown
        self.lock = threading.RLock()
        self.medium = Medium(
            seed,
            radios,
            bench.clock,
            bench.simulation,
            lambda _sender, _listener, _round: amplitude(-CABLE_LOSS_DB),
            watts(_NOISE_PSD_DBM_PER_HZ),
        )
        self._start = time.monotonic()

    def now_s(self) -> float:
        """True time: wall time since the start, over the slowdown."""
        return (time.monotonic() - self._start) / self.slowdown

    def forget(self) -> None:
        """Drop old bursts; call it now and then."""
        with self.lock:
            self.medium.forget(self.now_s() - _MEMORY_S)


@dataclass(frozen=True)
class Emission:
    """What someone with a power meter and the radio's registers would see."""

    quiet: bool
    """Nothing is on the air, nothing is queued, and no tone generator is on."""
    attenuated: bool
    """The transmit gain is at its lowest."""
    bursts: int
    """How many blocks of non-zero samples have gone out so far."""


class Emulator(Protocol):
    """Serves from threads of its own until closed."""

    @property
    def address(self) -> str:
        """What a bench gives as this radio's address."""

    def inject(self, fault: FaultKind, amount: int = 1) -> None: ...

    def emission(self) -> Emission: ...

    def close(self) -> None: ...


def require_loopback(host: str) -> None:
    try:
        allowed = ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        allowed = False
    if not allowed:
        raise InputError(f"emulators listen on loopback only; give a 127.x address, not {host!r}")
