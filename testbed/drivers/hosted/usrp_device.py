"""A USRP's settings, references and time. Whatever is set is read back."""

import math
import time
from collections.abc import Mapping
from typing import Any

from gnuradio import uhd

from .serve import Refusal

_CARRIER_TOLERANCE_HZ = 1.0
_RATE_TOLERANCE = 1e-6
_GAIN_TOLERANCE_DB = 1.0
_LOCK_TIMEOUT_S = 2.0
_PPS_TIMEOUT_S = 1.5
_PPS_TOLERANCE_S = 1e-3
_POLL_S = 0.02
_B2XX_HIGHEST_CLOCK_HZ = 61.44e6
_B2XX_MOST_HALVINGS = 9
_NO_LOCK = (
    "its local oscillator does not lock at this frequency; choose another carrier_hz, or check "
    "the daughterboard"
)


class Device:
    def __init__(self, sink: Any, source: Any, options: Mapping[str, Any]) -> None:
        self._sink, self._source, self._options = sink, source, options
        self._info = source.get_usrp_info(0)
        self._mini = "mini" in self._info["mboard_id"]
        self._tx = [(sink, 0)]
        self._rx = [(source, index) for index in range(len(options["rx_channels"]))]

    def select_inputs(self) -> None:
        """Choose the front ends, the antennas, the reference and the PPS."""
        for block, key in ((self._sink, "tx_subdev"), (self._source, "rx_subdev")):
            if self._options[key]:
                block.set_subdev_spec(self._options[key], 0)
        for block, key, highest in (
            (self._sink, "tx", self._options["tx_channel"]),
            (self._source, "rx", max(self._options["rx_channels"])),
        ):
            if highest >= len(block.get_subdev_spec(0).split()):
                raise Refusal(
                    f"there is no {key} channel {highest} in '{block.get_subdev_spec(0)}'; "
                    f"choose another, or set options.{key}_subdev"
                )
        self.attenuate()
        for channels, key in ((self._tx, "tx_antenna"), (self._rx, "rx_antenna")):
            for block, index in channels if self._options[key] else ():
                self._select(block, "antenna", index, key, self._options[key])
        self._select_references()
        # The AD9361's IQ tracker adapts to what it hears, so its image would never stay put.
        for block, index in self._rx if self._options["family"] == "b200" else ():
            block.set_auto_iq_balance(False, index)

    def describe(self) -> dict[str, Any]:
        def common(*ranges: Any) -> tuple[float, float]:
            return max(each.start() for each in ranges), min(each.stop() for each in ranges)

        sink, source = self._sink, self._source
        rates_hz = common(sink.get_samp_rates(), source.get_samp_rates())
        if self._options["chooses_master_clock"]:  # UHD gives those of the present one.
            rates_hz = rates_hz[0], self._highest_clock_hz
        return {
            "ranges": {
                "carrier_hz": common(sink.get_freq_range(0), source.get_freq_range(0)),
                "sample_rate_hz": rates_hz,
                "tx_gain_db": common(sink.get_gain_range(0)),
                "rx_gain_db": common(source.get_gain_range(0)),
            },
            "serial": self._info["mboard_serial"],
            "steers_its_crystal": self._mini,
        }

    def values(self) -> dict[str, str]:
        source = self._source
        values = dict(self._info) | {
            "master_clock_rate": source.get_clock_rate(0),
            "clock_source": source.get_clock_source(0),
            "time_source": source.get_time_source(0),
            "ref_locked": source.get_mboard_sensor("ref_locked", 0).to_bool(),
            "lo_locked": self._oscillators_locked(),
            "time_now": self.now().get_real_secs(),
            "time_last_pps": source.get_time_last_pps(0).get_real_secs(),
        }
        names = ["tx", *(f"rx{index}" for _, index in self._rx)]
        for side, (block, index) in zip(names, self._tx + self._rx, strict=True):
            values[f"{side}_rate"] = block.get_samp_rate()
            for name in ("center_freq", "gain", "antenna", "bandwidth"):
                values[f"{side}_{name}"] = getattr(block, f"get_{name}")(index)
        return {name: str(value) for name, value in values.items()}

    def attenuate(self) -> None:
        self._sink.set_gain(self._sink.get_gain_range(0).start(), 0)

    def set_rate(self, rate_hz: float) -> float:
        if self._options["chooses_master_clock"]:
            # Left to itself, UHD looks for one that also suits the other direction's old rate.
            halvings = min(int(math.log2(self._highest_clock_hz / rate_hz)), _B2XX_MOST_HALVINGS)
            self._source.set_clock_rate(rate_hz * 2**halvings, 0)
        for block in (self._sink, self._source):
            block.set_samp_rate(rate_hz)
        for block in (self._sink, self._source):
            applied_hz = block.get_samp_rate()
            if not math.isclose(applied_hz, rate_hz, rel_tol=_RATE_TOLERANCE):
                raise Refusal(
                    f"it cannot sample at {rate_hz:.10g} Hz; set sample_rate_hz to a rate that "
                    f"divides its master clock, such as {applied_hz:.10g}"
                )
        return applied_hz

    def tune(self, carrier_hz: float) -> tuple[float, tuple[float, float]]:
        """The carrier, and how far above the transmitter's and the receiver's oscillator it is."""
        offset_hz, shifts_hz = self._options["lo_offset_hz"], []
        request = uhd.tune_request(*([carrier_hz, offset_hz] if offset_hz else [carrier_hz]))
        # A B2xx calibrates its receiver with the transmit LO, and puts that back a step too low.
        for block, index in self._rx + self._tx:
            try:
                shifts_hz.append(block.set_center_freq(request, index).actual_dsp_freq)
            except RuntimeError as error:
                if "PLL NOT LOCKED" in str(error):
                    raise Refusal(_NO_LOCK) from error
                raise
        for block, index in self._rx + self._tx:
            applied_hz = block.get_center_freq(index)
            if abs(applied_hz - carrier_hz) > _CARRIER_TOLERANCE_HZ:
                raise Refusal(
                    f"it tuned to {applied_hz:.10g} Hz, not {carrier_hz:.10g}; choose a carrier_hz "
                    f"within its range{', or a smaller options.lo_offset_hz' * bool(offset_hz)}"
                )
        *rx_shifts_hz, tx_shift_hz = shifts_hz
        if len(set(rx_shifts_hz)) > 1:
            raise Refusal(
                "its receive channels' oscillators tune to different frequencies; "
                "use daughterboards of one kind"
            )
        return applied_hz, (tx_shift_hz, -rx_shifts_hz[0])

    def set_gain(self, direction: str, gain_db: float) -> float:
        for block, index in self._tx if direction == "tx" else self._rx:
            block.set_gain(gain_db, index)
            applied_db = block.get_gain(index)
            if abs(applied_db - gain_db) > _GAIN_TOLERANCE_DB:
                raise Refusal(
                    f"it applied {direction}_gain_db = {applied_db:g}, not {gain_db:g}; "
                    "choose a gain that it has"
                )
        return applied_db

    def lock_faults(self) -> list[str]:
        unlocked = (
            f"not locked to its {self._options['clock_source']} reference; check the 10 MHz "
            "cable and its level, or set the bench's clock to 'free'"
        )
        locks = {unlocked: self._reference_locked(), _NO_LOCK: self._oscillators_locked()}
        return [fault for fault, holds in locks.items() if not holds]

    def require_locks(self, patient: bool = False) -> None:
        deadline = time.monotonic() + patient * _LOCK_TIMEOUT_S
        while faults := self.lock_faults():
            if time.monotonic() >= deadline:
                raise Refusal(faults[0])
            time.sleep(_POLL_S)

    def now(self) -> Any:
        return self._source.get_time_now(0)

    def jump_to(self, time_s: float) -> None:
        self._source.set_time_now(uhd.time_spec(time_s), 0)

    def align_time(self) -> None:
        """Make the time a whole second at a PPS edge. It moves forward, so nothing old revives."""
        for _ in range(3):
            self._await_pps()
            second = math.floor(self.now().get_real_secs()) + 3
            self._source.set_time_next_pps(uhd.time_spec(float(second)))
            # Some radios latch the count from before the new time, so see one more edge if need be.
            if (
                self._await_pps() == second
                or abs(self._await_pps() - second - 1) < _PPS_TOLERANCE_S
            ):
                return
        raise Refusal("its time does not follow the PPS; check that the PPS is clean and at 1 Hz")

    def _await_pps(self) -> float:
        """The time latched at the next edge."""
        before = self._source.get_time_last_pps(0).get_real_secs()
        deadline_s = self.now().get_real_secs() + _PPS_TIMEOUT_S
        while True:
            overdue = self.now().get_real_secs() > deadline_s
            latched = self._source.get_time_last_pps(0).get_real_secs()
            if latched != before:
                return latched
            if overdue:
                raise Refusal(
                    f"no PPS on its {self._options['time_source']} input; feed every radio the "
                    "same PPS, or do without: options.time_source = 'none'"
                )
            time.sleep(_POLL_S)

    @property
    def _highest_clock_hz(self) -> float:
        return _B2XX_HIGHEST_CLOCK_HZ / len(self._rx)

    def _select_references(self) -> None:
        clock, pps = self._options["clock_source"], self._options["time_source"]
        if self._mini and clock == pps == "external":
            raise Refusal(
                "a mini has one socket for either 10 MHz or a PPS; set options.time_source = "
                "'none', or options.clock_source = 'internal'"
            )
        if not self._options["pps"]:  # An N210 has no 'internal', and an X310 no 'none'.
            pps = "none" if "none" in self._source.get_time_sources(0) else "internal"
        self._select(self._source, "clock_source", 0, "clock_source", clock)
        self._select(self._source, "time_source", 0, "time_source", pps)

    def _select(self, block: Any, setting: str, index: int, key: str, wanted: str) -> None:
        choices = getattr(block, f"get_{setting}s")(index)
        if wanted not in choices:
            raise Refusal(f"it has no {key} {wanted!r}; set options.{key} to one of {choices}")
        getattr(block, f"set_{setting}")(wanted, index)
        if (applied := getattr(block, f"get_{setting}")(index)) != wanted:
            raise Refusal(f"its {key} stays {applied!r}, not {wanted!r}; check options.{key}")

    def _reference_locked(self) -> bool:
        internal = self._options["clock_source"] == "internal"
        return internal or self._source.get_mboard_sensor("ref_locked", 0).to_bool()

    def _oscillators_locked(self) -> bool:
        return all(
            block.get_sensor("lo_locked", index).to_bool()
            for block, index in self._tx + self._rx
            if "lo_locked" in block.get_sensor_names(index)
        )
