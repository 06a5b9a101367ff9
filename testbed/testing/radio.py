"""What every Radio must do. These tests transmit, within the bench's safety limits."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import pytest

from testbed.core.config.bench import Bench
from testbed.core.errors import BenchError
from testbed.core.radio import Shot
from testbed.core.run_config import RunConfig
from testbed.drivers.opening import open_radio, settings_for
from testbed.link.lab import lab_wiring
from testbed.link.wiring import Wiring
from testbed.modem.ofdm import Ofdm
from testbed.modem.preamble import PREAMBLE_SAMPLES, find_bursts, preamble
from testbed.tools.link_test import link_test_config

_SHOT_IDS = count(1)


class Pair:
    """A device's radio, and the server's listening to it."""

    def __init__(self, config: RunConfig, wiring: Wiring, stack: ExitStack) -> None:
        specs = (wiring.radios[0].spec, wiring.server)
        self.radios = [stack.enter_context(closing(open_radio(s, config.bench))) for s in specs]
        self.sender, self.listener = self.radios
        self.settings = [
            settings_for(spec, config, radio.capabilities)
            for spec, radio in zip(specs, self.radios, strict=True)
        ]
        self.applied = [r.configure(s) for r, s in zip(self.radios, self.settings, strict=True)]
        self.ofdm = Ofdm(config.bench.modem)
        self.rate = config.sample_rate_hz
        self.free = config.bench.clock == "free"
        ends = [radio.capabilities for radio in self.radios]
        self.lead = math.ceil(2 * max(end.min_lead_s for end in ends) * self.rate)
        self.search = math.ceil((sum(end.tick_uncertainty_s for end in ends) + 0.05) * self.rate)

    def exchange(
        self, late_by: int | None = None, then: Callable[[], None] | None = None
    ) -> tuple[Any, float | None]:
        """Send a preamble. Returns the sender's flags, and its tick less the arrival's, if any."""
        for _ in range(5):
            shot = Shot(next(_SHOT_IDS), "ranging")
            samples = preamble(self.ofdm, shot.id) / 2
            start = self.listener.now().rx + self.lead
            tick = self.sender.now().tx + (self.lead + self.search if late_by is None else -late_by)
            self.listener.receive(shot, start, PREAMBLE_SAMPLES + 2 * self.search)
            self.sender.transmit(shot, tick, samples[None])
            flags = then() if then else self.sender.wait_transmitted()
            capture = self.listener.wait_received()
            hiccup = flags and (flags.overflowed or (flags.late and late_by is None))
            if not (hiccup or capture.flags.late or capture.flags.overflowed):
                found = find_bursts(capture.samples[0], samples, any_offset=self.free)
                return flags, tick - start - found[0].start if found else None
            if then:
                self.sender.configure(self.settings[0])
        pytest.fail("the radios were late or lost samples five times in a row")


class RadioContract:
    """Subclass it as ``TestMyRadio``, with a class-scoped fixture ``bench`` that lists your radios.

    These tests transmit, within the bench's safety limits: its first radio sends to its server's.
    """

    @pytest.fixture(scope="class")
    @classmethod
    def bench(cls) -> Bench:
        """The fixture that you must override."""
        raise NotImplementedError("override the fixture `bench`")

    @pytest.fixture(scope="class")
    @classmethod
    def wired(cls, bench: Bench) -> tuple[RunConfig, Wiring]:
        config = link_test_config(bench, 1, 20.0, 0)
        return config, lab_wiring(config)

    @pytest.fixture(scope="class")
    @classmethod
    def pair(cls, wired: tuple[RunConfig, Wiring]) -> Iterator[Pair]:
        with ExitStack() as stack:
            yield Pair(*wired, stack)

    def test_configure_reports_what_was_applied(self, pair: Pair) -> None:
        for radio, asked, applied in zip(pair.radios, pair.settings, pair.applied, strict=True):
            assert applied.carrier_hz == pytest.approx(asked.carrier_hz, abs=10)
            assert applied.sample_rate_hz == pytest.approx(asked.sample_rate_hz, rel=1e-5)
            assert applied.tx_gain_db == pytest.approx(asked.tx_gain_db, abs=0.5)
            assert applied.rx_gain_db == pytest.approx(asked.rx_gain_db, abs=0.5)
            radio.capabilities.check("the radio", applied)

    def test_a_capture_has_its_shape_and_takes_its_time(self, pair: Pair) -> None:
        tick = pair.listener.now().rx + pair.lead
        pair.listener.receive(Shot(0, "ranging"), tick, 5000)
        capture = pair.listener.wait_received()
        assert capture.samples.shape == (pair.listener.capabilities.rx_channels, 5000)
        assert capture.samples.dtype == np.complex64 and not capture.flags.clipped
        assert pair.listener.now().rx >= tick + 4999

    def test_bursts_arrive_at_one_offset(self, pair: Pair) -> None:
        offsets = np.array([pair.exchange()[1] for _ in range(4)], dtype=float)
        assert np.isfinite(offsets).all(), "a burst was not heard; check the cables and gains"
        # A flagged gap moves a ranged radio's ticks for good, and a free clock drifts.
        assert np.abs(np.diff(offsets)).min() < (100 if pair.free else 0.1)
        if pair.sender.capabilities.timing == "timed" and not pair.free:
            seconds = offsets / pair.rate
            if pair.sender.capabilities.pps and pair.listener.capabilities.pps:
                assert np.abs(seconds - seconds.round()).max() * pair.rate < 256
            assert abs(pair.sender.now().tx - pair.sender.now().rx) < pair.lead

    def test_a_late_burst_is_flagged_and_never_goes_out(self, pair: Pair) -> None:
        flags, offset = pair.exchange(late_by=1000)
        assert flags.late and offset is None
        assert pair.exchange()[1] is not None

    def test_a_late_capture_is_flagged(self, pair: Pair) -> None:
        pair.listener.receive(Shot(0, "ranging"), pair.listener.now().rx - 1000, 500)
        capture = pair.listener.wait_received()
        assert capture.flags.late and capture.samples.shape[1] == 500 and not capture.samples.any()

    def test_a_sample_beyond_full_scale_is_flagged(self, pair: Pair) -> None:
        samples = np.zeros((1, 1000), np.complex64)
        samples[0, 500] = 1.5
        pair.sender.transmit(Shot(0, "ranging"), pair.sender.now().tx + 2 * pair.lead, samples)
        assert pair.sender.wait_transmitted().clipped

    def test_make_safe_cancels_a_burst_and_holds_until_configure(self, pair: Pair) -> None:
        def twice() -> None:
            pair.sender.make_safe()
            pair.sender.make_safe()

        assert pair.exchange(then=twice)[1] is None
        with pytest.raises(BenchError):
            pair.sender.transmit(Shot(0, "ranging"), 0, np.zeros((1, 10), np.complex64))
        pair.sender.configure(pair.settings[0])
        assert pair.exchange()[1] is not None

    def test_what_the_device_cannot_do_is_refused(self, pair: Pair) -> None:
        too_much = pair.listener.capabilities.rx_gain_db[1] + 10
        with pytest.raises(BenchError, match="rx_gain_db"):
            pair.listener.configure(replace(pair.settings[1], rx_gain_db=too_much))

    def test_a_closed_radio_can_still_be_made_safe(self, pair: Pair) -> None:
        pair.sender.close()
        pair.sender.make_safe()
        with pytest.raises(BenchError):
            pair.sender.now()
