"""A rack of emulated radios on one medium, and the bench that a lab would write for it."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from sim_backend.emulators.b2xx import B2xxEmulator, Bus, emulated_bus
from sim_backend.emulators.n210 import N210Emulator
from sim_backend.emulators.pluto import PlutoEmulator
from sim_backend.emulators.real_time import Emulator, RealTimeMedium
from sim_backend.identity import identity
from testbed.core.config.bench import Bench, RadioSpec, Safety
from testbed.core.errors import BenchError
from testbed.drivers.families import USUAL

_ADDRESS_TRIES = 5


@dataclass(frozen=True)
class Rack:
    bench: Bench
    air: RealTimeMedium
    emulators: list[Emulator]
    """The server's first."""
    bus: Bus | None
    """If they are on USB."""


@contextmanager
def serve(bench: Bench, seed: int) -> Iterator[Rack]:
    """Serve an emulated bench's radios from threads of this process."""
    emulation, options, bus = bench.emulation, bench.emulation.options, None
    slowdown = emulation.slowdown * (emulation.free_slowdown if bench.clock == "free" else 1)
    air = RealTimeMedium(seed, emulation.radios + 1, bench, slowdown)
    with ExitStack() as stack:
        start: Callable[[int], Emulator]
        if bench.backend == "emulated-pluto":
            model, start = USUAL["Pluto"], partial(_on_loopback, PlutoEmulator, air)
        elif bench.simulation.profile == "generic":
            model, start = USUAL["N2xx or X3xx"], partial(_on_loopback, N210Emulator, air)
        else:
            python = options.get("python")
            bus = stack.enter_context(emulated_bus(python and str(python)))
            model, start = USUAL["B2xx"], partial(B2xxEmulator, air, bus=bus)
            options = options | {"python": bus.python}
        emulators = [
            stack.enter_context(closing(start(station))) for station in range(emulation.radios + 1)
        ]
        server, *radios = (
            RadioSpec(
                driver=model.driver,
                address=emulator.address,
                identity=identity(seed, bench, station),
                tx_gain_db=model.tx_gain_db if station else None,
                rx_gain_db=None if station else model.rx_gain_db,
                options=(model.device_options if station else model.server_options) | options,
            )
            for station, emulator in enumerate(emulators)
        )
        # Only these emulators get this permission, and not a bench that derives from ours.
        safety = Safety(transmit=True, band_hz=(1e6, 1e11), max_tx_gain_db=model.tx_gain_db)
        changes = {"server": server, "radios": tuple(radios), "audit": bench.audited}
        changes |= {
            "backend": "radios",
            "safety": bench.safety if bench.safety.transmit else safety,
        }
        yield Rack(bench.model_copy(update=changes), air, emulators, bus)


def _on_loopback(
    make: Callable[[RealTimeMedium, int, str], Emulator], air: RealTimeMedium, station: int
) -> Emulator:
    """The protocols fix the ports, so each radio takes a loopback address that no other has."""
    choose = random.SystemRandom().randint
    for _ in range(_ADDRESS_TRIES):
        host = f"127.{choose(1, 254)}.{choose(1, 254)}.{choose(2, 254)}"
        try:
            return make(air, station, host)
        except (OSError, BenchError) as error:
            problem = error
    raise BenchError(
        f"cannot serve an emulator on {host}: {problem}; "
        "the emulators need all of 127.0.0.0/8 on loopback, as Linux has it"
    )
