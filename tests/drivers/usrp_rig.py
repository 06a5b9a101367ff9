"""Emulated USRPs on one medium, each with the real driver in front of it."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from sim_backend.burst_edges import B2XX_FILTER_SAMPLES, N210_FILTER_SAMPLES
from sim_backend.emulators.b2xx import B2xxEmulator, emulated_bus
from sim_backend.emulators.n210 import N210Emulator
from sim_backend.emulators.real_time import RealTimeMedium
from testbed.core.config.bench import Bench, RadioSpec, Safety
from testbed.core.config.simulation import Simulation
from testbed.core.radio import RadioSettings, Shot
from testbed.drivers.usrp import UsrpRadio

SETTINGS = RadioSettings(carrier_hz=915e6, sample_rate_hz=1e6, tx_gain_db=15, rx_gain_db=14)
SHOT = Shot(0, "data")
LEAD = 200_000
BENCH = Bench(
    safety=Safety(transmit=True, band_hz=(400e6, 4400e6), max_tx_gain_db=31.5),
    simulation=Simulation(
        converter_bits=14,
        phase_wander_deg=0,
        max_delay_samples=0,
        gain_error_db=0,
        image_dbc=-300,
        dc_dbc=-300,
    ),
)

PPS = {"time_source": "external"}

_hosts = itertools.count()


def unused_host():
    return f"127.{1 + os.getpid() // 250 % 250}.{os.getpid() % 250}.{1 + next(_hosts) % 250}"


def burst(seed, count=4000):
    """Random phases at -12 dBFS."""
    turns = np.random.default_rng(seed).random((1, count))
    return (0.25 * np.exp(2j * np.pi * turns)).astype(np.complex64)


def of_profile(profile, **changes):
    simulation = BENCH.simulation.model_copy(update={"profile": profile})
    safety = BENCH.safety.model_copy(update={"max_tx_gain_db": 89.75})
    return BENCH.model_copy(update={"simulation": simulation, "safety": safety} | changes)


def fit(heard, *bursts):
    """Each burst's gain in dB within a capture, and what is left over in dB below the capture."""
    basis = np.concatenate(bursts).T
    gains = np.linalg.lstsq(basis, heard)[0]
    return 20 * np.log10(np.abs(gains)), power_db(heard - basis @ gains) - power_db(heard)


def power_db(samples):
    return 10 * np.log10(np.mean(np.abs(samples) ** 2) + 1e-20)


def together(function, items):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


class Rig:
    """One radio for each table of options. Radio 0 listens, unless a shot says otherwise.

    They are N210s, or what the bench's profile says. Only radios with a PPS can fire a ``shot``.
    """

    def __init__(self, *options, bench=BENCH, slowdown=1.0, cold=False):
        self.bench = bench
        self.air = RealTimeMedium(1, len(options), bench, slowdown)
        self._stack, stations = ExitStack(), range(len(options))
        if bench.simulation.profile == "generic":
            self.emulators = [N210Emulator(self.air, i, unused_host()) for i in stations]
            self.delay = 2 * N210_FILTER_SAMPLES
        else:
            self.bus = self._stack.enter_context(emulated_bus())
            self.emulators = [B2xxEmulator(self.air, i, self.bus, cold) for i in stations]
            self.delay = 2 * B2XX_FILTER_SAMPLES
            options = [table | {"python": self.bus.python} for table in options]
        self.specs = [
            RadioSpec(driver="usrp", address=emulator.address, options=table)
            for emulator, table in zip(self.emulators, options, strict=True)
        ]
        self.radios = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        together(lambda radio: radio.close(), self.radios)
        together(lambda emulator: emulator.close(), self.emulators)
        self._stack.close()

    def open(self):
        self.radios = together(lambda spec: UsrpRadio(spec, self.bench), self.specs)
        return self.radios

    def configure(self, settings=SETTINGS):
        return together(lambda radio: radio.configure(settings), self.radios)

    def shot(self, bursts, count=4000, listener=0, lead=LEAD, after=0):
        """The capture, and the flags of ``{radio: samples}``, due ``after`` samples into it."""
        now = self.radios[listener].now().rx
        seconds = {i: round((self.radios[i].now().tx - now) / 1e6 - 0.3) for i in bursts}
        tick = self.radios[listener].now().rx + lead
        self.radios[listener].receive(SHOT, tick + self.delay - after, count)
        for i, samples in bursts.items():
            self.radios[i].transmit(SHOT, tick + seconds[i] * 10**6, samples)
        capture = self.radios[listener].wait_received()
        return capture, [self.radios[i].wait_transmitted() for i in bursts]

    def clean_shot(self, bursts, **arguments):
        """Samples of a shot, repeated with a longer lead if a busy computer spoilt it."""
        for lead in (LEAD, 3 * LEAD, 9 * LEAD):
            capture, sent = self.shot(bursts, lead=lead, **arguments)
            if not any(flags.late or flags.overflowed for flags in (capture.flags, *sent)):
                return capture.samples
        raise AssertionError(f"never clean: {capture.flags}, {sent}")
