"""Emulated N210s on one medium, each with the real driver in front of it."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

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
        phase_wander_deg=0, max_delay_samples=0, gain_error_db=0, image_dbc=-300, dc_dbc=-300
    ),
)

_hosts = itertools.count()


def unused_host():
    return f"127.{1 + os.getpid() // 250 % 250}.{os.getpid() % 250}.{1 + next(_hosts) % 250}"


def burst(seed, count=4000):
    """Random phases at -12 dBFS."""
    turns = np.random.default_rng(seed).random((1, count))
    return (0.25 * np.exp(2j * np.pi * turns)).astype(np.complex64)


def together(function, items):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


class Rig:
    """One radio for each table of options. Radio 0 listens, unless a shot says otherwise."""

    def __init__(self, *options, bench=BENCH, slowdown=1.0):
        self.bench = bench
        self.air = RealTimeMedium(1, len(options), bench, slowdown)
        self.emulators = [N210Emulator(self.air, i, unused_host()) for i in range(len(options))]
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

    def open(self):
        self.radios = together(lambda spec: UsrpRadio(spec, self.bench), self.specs)
        return self.radios

    def configure(self, settings=SETTINGS):
        return together(lambda radio: radio.configure(settings), self.radios)

    def shot(self, bursts, count=4000, listener=0, lead=LEAD):
        """The capture, and the flags of each of ``{radio: samples}``."""
        now = self.radios[listener].now().rx
        seconds = {i: round((self.radios[i].now().tx - now) / 1e6 - 0.3) for i in bursts}
        tick = self.radios[listener].now().rx + lead
        self.radios[listener].receive(SHOT, tick, count)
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
