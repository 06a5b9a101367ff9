"""Emulated Plutos on one medium, and the few signals that the Pluto tests send."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.signal import correlate

from sim_backend.emulators.pluto import PlutoEmulator
from sim_backend.emulators.real_time import RealTimeMedium
from testbed.core.config.bench import Bench, RadioSpec, Safety
from testbed.core.radio import Flags, RadioSettings, Shot
from testbed.drivers.pluto import PlutoRadio

RATE_HZ = 1e6
SETTINGS = RadioSettings(2.4e9, RATE_HZ, tx_gain_db=-10.0, rx_gain_db=30.0)
SHOT = Shot(0, "data")
# These tests run in real time, so deep queues let a busy computer pause for a third of a second.
DEEP_QUEUES = {"buffer_s": 0.0164, "kernel_buffers": 22, "lead_s": 0.6}
MARGIN = 500


def noise_burst(seed, count=4000, rms=0.25):
    """Gaussian samples in the middle three quarters of the band."""
    rng = np.random.default_rng(seed)
    spectrum = rng.normal(size=count) + 1j * rng.normal(size=count)
    samples = np.fft.ifft(spectrum * (abs(np.fft.fftfreq(count)) < 0.375))
    return (samples * rms / samples.std()).astype(np.complex64)[None]


def find(burst, samples):
    """Where a burst starts in the samples, or ``None`` if it is not there."""
    match = abs(correlate(samples, burst[0], "valid"))
    start = int(match.argmax())
    there = samples[start : start + burst.shape[1]]
    return start if match[start] > 0.5 * np.linalg.norm(burst) * np.linalg.norm(there) else None


ALLOWED = Safety(transmit=True, band_hz=(70e6, 6e9), max_tx_gain_db=0)


class Rig:
    def __init__(self, stack, units, bench):
        self._stack = stack
        self.bench = bench
        self.air = RealTimeMedium(seed=5, radios=len(units), bench=bench)
        network = f"127.{os.getpid() >> 8 & 0xFF}.{os.getpid() & 0xFF}"
        self.emulators = [
            PlutoEmulator(self.air, i, f"{network}.{i + 2}", unit) for i, unit in enumerate(units)
        ]
        for emulator in self.emulators:
            stack.callback(emulator.close)

    def spec(self, station, **options):
        """An option that is ``None`` is left out."""
        given = {key: value for key, value in (DEEP_QUEUES | options).items() if value is not None}
        return RadioSpec(driver="pluto", address=self.emulators[station].address, options=given)

    def open(self, station, **options):
        radio = PlutoRadio(self.spec(station, **options), self.bench)
        self._stack.callback(radio.close)
        return radio

    def link(self, streaming):
        """Station 0 receives and station 1 transmits."""

        def ready(station, directions):
            radio = self.open(station, streaming=streaming, directions=directions)
            radio.configure(SETTINGS)
            return radio

        with ThreadPoolExecutor() as pool:
            return Link(*pool.map(ready, (0, 1), ("rx", "tx")))


@contextmanager
def rig(count=1, units=None, **bench):
    """Without ``units``, they are drawn: each has its own calibration and leftovers."""
    with ExitStack() as stack:
        yield Rig(stack, units or [None] * count, Bench(timing="ranged", safety=ALLOWED, **bench))


@dataclass
class Outcome:
    sent: Flags
    received: Flags
    samples: np.ndarray
    error: int | None
    """How many samples after its tick the burst arrived."""


class Link:
    def __init__(self, server, device):
        self.server, self.device = server, device
        self.lead = round(server.capabilities.min_lead_s * RATE_HZ)
        self.offset = None

    def range(self):
        """Learn the device's tick minus the server's, searching only the stated uncertainty."""
        reach = round(2 * self.server.capabilities.tick_uncertainty_s * RATE_HZ)
        rx_tick, tx_tick = self.server.now().rx, self.device.now().tx
        ahead = max(self.lead, reach + self.lead // 4)
        outcome = self._exchange(noise_burst(0), tx_tick + ahead, rx_tick + ahead, reach)
        self.offset = tx_tick - rx_tick - outcome.error
        return outcome

    def shoot(self, burst):
        tick = self.server.now().rx + self.lead
        return self._exchange(burst, tick + self.offset, tick, MARGIN)

    def _exchange(self, burst, tx_tick, rx_tick, reach):
        self.server.receive(SHOT, rx_tick - reach, burst.shape[1] + 2 * reach)
        self.device.transmit(SHOT, tx_tick, burst)
        sent, capture = self.device.wait_transmitted(), self.server.wait_received()
        start = find(burst, capture.samples[0])
        error = None if start is None else start - reach
        return Outcome(sent, capture.flags, capture.samples[0], error)


def plug_in(listing, port, serial, number=2, interface=5, vendor="0456"):
    """Add a Pluto to a folder that is laid out as the kernel lists USB devices."""
    files = {"idVendor": vendor, "idProduct": "b673", "serial": serial, "devnum": number}
    files |= {"busnum": port.partition("-")[0], f"{port}:1.{interface}/interface": "IIO"}
    files |= {f"{port}:1.0/interface": "RNDIS Communications Control"}
    for name, text in files.items():
        (listing / port / name).parent.mkdir(parents=True, exist_ok=True)
        (listing / port / name).write_text(f"{text}\n")
