"""A Pluto's settings, through pyadi-iio on both streaming paths. Every one is read back."""

import importlib.util
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .serve import Refusal

FULL_ATTENUATION_DB = -89.75
REFERENCE_HZ = 40_000_000

_STATUS_REGISTER = 0x80000088
_GAP_BIT = {"tx": 0b001, "rx": 0b100}
# What a synthesizer's or an attenuator's steps can explain.
_CARRIER_TOLERANCE_HZ = 10
_RATE_TOLERANCE_HZ = 5
_GAIN_TOLERANCE_DB = 0.01
_LABELS = {
    "rx_lo": "the receive frequency, carrier_hz",
    "tx_lo": "the transmit frequency, carrier_hz",
    "sample_rate": "sample_rate_hz",
    "rx_hardwaregain_chan0": "rx_gain_db",
    "tx_hardwaregain_chan0": "tx_gain_db",
}


class Device:
    def __init__(self, uri: str, libraries: dict[str, str]) -> None:
        try:
            _load("iio", libraries["iio"])
            adi = _load("adi", libraries["adi"])
        except (ImportError, OSError, AttributeError, TypeError) as error:
            raise Refusal(
                f"libiio 0.x could not be loaded ({error}); run `make radio-stack`, or install "
                "libiio from your system's packages"
            ) from error
        try:
            self.sdr: Any = adi.Pluto(uri)
        except Exception as error:
            raise Refusal(
                f"no Pluto answers ({error}); check its address, power and cable"
            ) from error
        find = self.sdr.ctx.find_device
        self._phy = find("ad9361-phy")
        self._cores = {"tx": find("cf-ad9361-dds-core-lpc"), "rx": find("cf-ad9361-lpc")}

    def carrier_range_hz(self) -> tuple[float, float]:
        """It depends on which chip the firmware takes the transceiver for."""
        synthesizers = [self._phy.find_channel(f"altvoltage{index}", True) for index in (0, 1)]
        ranges = [lo.attrs["frequency_available"].value.strip("[]").split() for lo in synthesizers]
        return max(float(low) for low, _, _ in ranges), min(float(high) for _, _, high in ranges)

    def assumed_reference_hz(self) -> int:
        return int(self._phy.attrs["xo_correction"].value)

    def attenuate(self) -> None:
        self._apply("tx_hardwaregain_chan0", FULL_ATTENUATION_DB, _GAIN_TOLERANCE_DB)

    def zero_tones(self) -> None:
        """The DDS takes over whenever there is no transmit buffer, with whatever it last had."""
        for channel in self._cores["tx"].channels:
            if channel.id.startswith("altvoltage"):
                channel.attrs["scale"].value = "0"
                channel.attrs["raw"].value = "0"

    def require_external_reference(self) -> None:
        """libiio shows neither the clock's source nor a lock, only the frequency assumed for it.

        That is exactly 40 MHz once the firmware is set up for an external reference, and the
        factory's measurement of the crystal before.
        """
        assumed_hz = self.assumed_reference_hz()
        if assumed_hz != REFERENCE_HZ:
            raise Refusal(
                f"not on the external 40 MHz reference: its xo_correction is {assumed_hz}, the "
                "calibration of its own crystal; apply the files that `testbed firmware` writes "
                "and reboot it, or set clock = 'free'"
            )

    def correct_reference(self, reference_hz: int) -> None:
        attribute = self._phy.attrs["xo_correction"]
        with _naming("xo_correction", reference_hz):
            attribute.value = str(reference_hz)
        _compare("xo_correction", reference_hz, int(attribute.value), 0)

    def tune(self, carrier_hz: float, rate_hz: float, rx_gain_db: float) -> dict[str, float]:
        """Everything but the transmit gain. pyadi-iio loads the FIR that low rates need."""
        applied_hz = self._apply("sample_rate", round(rate_hz), _RATE_TOLERANCE_HZ)
        for leftover in ("rx_dec8_filter_en", "tx_int8_filter_en", "loopback"):
            self._apply(leftover, 0)
        for bandwidth in ("rx_rf_bandwidth", "tx_rf_bandwidth"):
            self._apply(bandwidth, round(rate_hz))
        self._apply("gain_control_mode_chan0", "manual")
        # Quadrature tracking moves the receiver's phase. The DC trackers do not, and stay on.
        tracking = self._phy.find_channel("voltage0", False).attrs["quadrature_tracking_en"]
        tracking.value = "0"
        _compare("quadrature_tracking_en", "0", tracking.value, 0)
        self._apply("rx_lo", round(carrier_hz), _CARRIER_TOLERANCE_HZ)
        return {
            "sample_rate_hz": applied_hz,
            "carrier_hz": self._apply("tx_lo", round(carrier_hz), _CARRIER_TOLERANCE_HZ),
            "rx_gain_db": self._apply("rx_hardwaregain_chan0", round(rx_gain_db)),
        }

    def set_tx_gain(self, gain_db: float) -> float:
        """Rounds down to the attenuator's quarter decibels, so as to stay under any cap."""
        return self._apply("tx_hardwaregain_chan0", math.floor(gain_db * 4) / 4, _GAIN_TOLERANCE_DB)

    def set_kernel_buffers(self, direction: str, count: int) -> None:
        self._cores[direction].set_kernel_buffers_count(count)

    def had_gap(self, direction: str) -> bool:
        """Whether the converter has gone without a buffer since the last call."""
        core, bit = self._cores[direction], _GAP_BIT[direction]
        if core.reg_read(_STATUS_REGISTER) & bit:
            core.reg_write(_STATUS_REGISTER, bit)
            return True
        return False

    def _apply(self, name: str, value: Any, tolerance: float = 0) -> Any:
        with _naming(name, value):
            setattr(self.sdr, name, value)
        reported = getattr(self.sdr, name)
        _compare(name, value, reported, tolerance)
        return reported if isinstance(reported, str) else float(reported)


def _load(name: str, path: str) -> Any:
    """Import one of the testbed's pure Python packages, without its NumPy, into any interpreter."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def _naming(name: str, value: Any) -> Iterator[None]:
    try:
        yield
    except (TimeoutError, ConnectionError):
        raise
    except OSError as error:
        raise Refusal(
            f"the radio rejected {_LABELS.get(name, name)} = {value} ({error.strerror}); "
            "choose another value, or reboot the radio"
        ) from error


def _compare(name: str, wanted: Any, reported: Any, tolerance: float) -> None:
    if reported != wanted and (isinstance(wanted, str) or abs(reported - wanted) > tolerance):
        raise Refusal(
            f"{_LABELS.get(name, name)} was set to {wanted} but reads back as {reported}; "
            "close other programs that use this radio"
        )
