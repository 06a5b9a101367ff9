"""A Pluto's settings, on both streaming paths. Whoever made them, they last until it reboots."""

import errno
import importlib.util
import math
import re
import sys
from typing import Any

from .pluto_attributes import (
    CARRIER_TOLERANCE_HZ,
    RATE,
    RATE_TOLERANCE_HZ,
    RX_GAIN,
    RX_LO,
    TX_GAIN,
    TX_LO,
    Attributes,
    naming,
)
from .serve import Refusal

FULL_ATTENUATION_DB = -89.75
REFERENCE_HZ = 40_000_000
CORES = {"tx": "cf-ad9361-dds-core-lpc", "rx": "cf-ad9361-lpc"}

_STATUS_REGISTER = 0x80000088
_GAP_BIT = {"tx": 0b001, "rx": 0b100}
_SECOND_TX_GAIN = "out_voltage1_hardwaregain"
_RECEIVING_ONLY = {f"{TX_LO}_powerdown": "1", "calib_mode": "manual_tx_quad"}
_NEEDED = {
    f"{RX_LO}_powerdown": "0",
    f"{TX_LO}_powerdown": "0",
    f"{RX_LO}_external": "0",
    f"{TX_LO}_external": "0",
    "in_voltage0_rf_port_select": "A_BALANCED",
    "out_voltage0_rf_port_select": "A",
    "loopback": "0",
    "bist_prbs": "0",
    "calib_mode": "auto",
    # Another governor programs the sample clock with other words, and so at another rate.
    "trx_rate_governor": "nominal",
    "in_voltage0_gain_control_mode": "manual",
    # Quadrature tracking moves the receiver's phase. The DC trackers do not.
    "in_voltage_quadrature_tracking_en": "0",
    "in_voltage_rf_dc_offset_tracking_en": "1",
    "in_voltage_bb_dc_offset_tracking_en": "1",
}
_USB_REMEDIES = {
    errno.EACCES: "install libiio's udev rule, or join the group plugdev, and plug it in again",
    errno.EBUSY: "close the other program that has it open over USB",
}


class Device:
    """Making one writes nothing to the radio."""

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
            raise Refusal(_unanswered(uri, error)) from error
        self.identity: dict[str, str] = dict(self.sdr.ctx.attrs)
        self.serial = self.identity.get("hw_serial", "").strip()
        self._phy = Attributes(self.sdr.ctx.find_device("ad9361-phy"))
        self._cores = {side: self.sdr.ctx.find_device(name) for side, name in CORES.items()}
        self._fpga = {side: Attributes(core) for side, core in self._cores.items()}

    def carrier_range_hz(self) -> tuple[float, float]:
        """It depends on which chip the firmware takes the transceiver for."""
        ranges = [
            self._phy.read(f"{lo}_frequency_available").strip("[]").split() for lo in (RX_LO, TX_LO)
        ]
        return max(float(low) for low, _, _ in ranges), min(float(high) for _, _, high in ranges)

    def assumed_reference_hz(self) -> int:
        return int(self._phy.read("xo_correction"))

    def settings(self) -> dict[str, str]:
        """The transceiver's under their file names, and the FPGA's after their device's name."""
        return self._phy.settings() | {
            f"{CORES[side]}/{name}": value
            for side, fpga in self._fpga.items()
            for name, value in fpga.settings().items()
        }

    def attenuate(self) -> None:
        """Asleep, the transceiver takes no setting. In 'alert' it does, and does not transmit."""
        if self._phy.read("ensm_mode") == "sleep":
            self._phy.write("ensm_mode", "alert")
        self._phy.apply(TX_GAIN, FULL_ATTENUATION_DB)
        self._phy.restore(_SECOND_TX_GAIN, FULL_ATTENUATION_DB)

    def zero_tones(self) -> None:
        """The DDS takes over whenever there is no transmit buffer, with whatever it last had."""
        for name in self._fpga["tx"]:
            if name.startswith("out_altvoltage") and name.endswith(("_scale", "_raw")):
                self._fpga["tx"].write(name, 0)

    def power_down_transmitter(self) -> None:
        """The LO leaks past the attenuator. Its phase is lost with it."""
        self._phy.restore(f"{TX_LO}_powerdown", "1")

    def require_external_reference(self) -> None:
        """libiio shows neither the clock's source nor a lock, only the frequency assumed for it.

        A Rev C boots with exactly 40 MHz once it is set up for an external reference, and with
        the factory's measurement of its crystal before. Older boards always do.
        """
        if older := re.search(r"Rev\.[AB]\b", self.identity.get("hw_model", "")):
            raise Refusal(
                f"a {older[0]} has no input for the external 40 MHz reference; set clock = 'free', "
                "or update the firmware if the board says Rev C or D"
            )
        present_hz = self.assumed_reference_hz()
        at_boot_hz = int(self.identity.get("ad9361-phy,xo_correction") or present_hz)
        if at_boot_hz != REFERENCE_HZ:
            raise Refusal(
                f"not on the external 40 MHz reference: it booted with xo_correction {at_boot_hz}, "
                "the calibration of its own crystal; apply the files that `testbed firmware` "
                "writes and reboot it, or set clock = 'free'"
            )
        if present_hz != REFERENCE_HZ:
            raise Refusal(
                f"its xo_correction has become {present_hz}, which pulls it off the external "
                "40 MHz reference; close other programs that use this radio, and reboot it"
            )

    def correct_reference(self, reference_hz: int) -> None:
        self._phy.apply("xo_correction", reference_hz)

    def tune(self, carrier_hz: int, rate_hz: int, rx_gain_db: int, transmits: bool) -> None:
        """Everything but the transmit gain.

        The transmitter calibrates itself whenever the rate is set, but after tuning only if that
        was by more than 100 MHz. So the carrier comes first. That calibration sends a tone, so a
        radio that only receives goes without it, and its transmit LO stays down.
        """
        phy = self._phy
        phy.apply("ensm_mode", "fdd")
        if "bist_tone" in phy:
            phy.write("bist_tone", "0 0 0 0")
        for name, value in (_NEEDED | ({} if transmits else _RECEIVING_ONLY)).items():
            phy.restore(name, value)
        for lo in (RX_LO, TX_LO):
            phy.apply(f"{lo}_frequency", carrier_hz, CARRIER_TOLERANCE_HZ)
        with naming(RATE, rate_hz):
            self.sdr.sample_rate = rate_hz
        # pyadi-iio has loaded the FIR. Enabling that sets the rate anew, from its rounded reading.
        phy.apply(RATE, rate_hz, RATE_TOLERANCE_HZ)
        for side, fpga in zip(("out", "in"), self._fpga.values(), strict=True):
            phy.apply(f"{side}_voltage_rf_bandwidth", rate_hz)
            fpga.restore(f"{side}_voltage_sampling_frequency", int(phy.read(RATE)))
            for rail in ("voltage0", "voltage1"):
                fpga.restore(f"{side}_{rail}_calibscale", 1)
                fpga.restore(f"{side}_{rail}_calibphase", 0)
        phy.apply(RX_GAIN, rx_gain_db)
        phy.restore("calib_mode", "auto")

    def set_tx_gain(self, gain_db: float) -> float:
        """Rounds down to the attenuator's quarter decibels, so as to stay under any cap."""
        stepped_db = math.floor(gain_db * 4) / 4
        self._phy.apply(TX_GAIN, stepped_db)
        return stepped_db

    def set_kernel_buffers(self, direction: str, count: int) -> None:
        self._cores[direction].set_kernel_buffers_count(count)

    def had_gap(self, direction: str) -> bool:
        """Whether the converter has gone without a buffer since the last call."""
        core, bit = self._cores[direction], _GAP_BIT[direction]
        if core.reg_read(_STATUS_REGISTER) & bit:
            core.reg_write(_STATUS_REGISTER, bit)
            return True
        return False


def _load(name: str, path: str) -> Any:
    """Import one of the testbed's pure Python packages, without its NumPy, into any interpreter."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _unanswered(uri: str, error: Exception) -> str:
    """pyadi-iio says "No device found", whatever libiio has told it."""
    cause, remedy = error.__context__, "check its address, power and cable"
    if not isinstance(cause, OSError):
        return f"no Pluto answers ({error}); {remedy}"
    if uri.startswith("usb:"):
        remedy = _USB_REMEDIES.get(cause.errno or 0, remedy)
    return f"no Pluto answers ({cause.strerror}); {remedy}"
