"""An IIO device's attributes by their file names, with every write read back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .serve import Refusal

TX_LO, RX_LO = "out_altvoltage1_TX_LO", "out_altvoltage0_RX_LO"
TX_GAIN, RX_GAIN = "out_voltage0_hardwaregain", "in_voltage0_hardwaregain"
RATE = "in_voltage_sampling_frequency"
# What the kernel's rounding can explain. The synthesizers themselves are nearer.
CARRIER_TOLERANCE_HZ = 10
RATE_TOLERANCE_HZ = 1

_LABELS = {
    f"{RX_LO}_frequency": "the receive frequency, carrier_hz",
    f"{TX_LO}_frequency": "the transmit frequency, carrier_hz",
    RATE: "sample_rate_hz",
    RX_GAIN: "rx_gain_db",
    TX_GAIN: "tx_gain_db",
}
_DEBUG = ("loopback", "bist_prbs", "bist_tone")
_NOT_SETTINGS = ("_available", "fastlock", "gain_table_config", "multichip_sync")


class Attributes:
    def __init__(self, device: Any) -> None:
        self._attributes = {
            attribute.filename: attribute
            for owner in (device, *device.channels)
            for attribute in owner.attrs.values()
        } | {name: one for name, one in device.debug_attrs.items() if name in _DEBUG}

    def __contains__(self, name: str) -> bool:
        return name in self._attributes

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes)

    def read(self, name: str) -> str:
        return str(self._attributes[name].value).strip()

    def settings(self) -> dict[str, str]:
        """Without those that this board has no hardware for, and so cannot read."""
        values = {}
        for name in sorted(self._attributes):
            try:
                if not any(part in name for part in _NOT_SETTINGS):
                    values[name] = self.read(name)
            except (TimeoutError, ConnectionError):
                raise
            except OSError:
                continue
        return values

    def write(self, name: str, value: object) -> None:
        with naming(name, value):
            self._attributes[name].value = str(value)

    def apply(self, name: str, value: str | float, tolerance: float = 0) -> None:
        self.write(name, value)
        if not agrees(reported := self.read(name), value, tolerance):
            raise Refusal(
                f"{_LABELS.get(name, name)} was set to {value} but reads back as {reported}; "
                "close other programs that use this radio"
            )

    def restore(self, name: str, value: str | float) -> None:
        """Only if it differs: a firmware may lack an attribute, or refuse every write to it."""
        if name in self and not agrees(self.read(name), value):
            self.apply(name, value)


def agrees(reported: str, wanted: str | float, tolerance: float = 0) -> bool:
    """A number may be followed by its unit."""
    if isinstance(wanted, str):
        return reported == wanted
    return abs(float(reported.split()[0]) - wanted) <= tolerance


@contextmanager
def naming(name: str, value: object) -> Iterator[None]:
    try:
        yield
    except (TimeoutError, ConnectionError):
        raise
    except OSError as error:
        raise Refusal(
            f"the radio rejected {_LABELS.get(name, name)} = {value} ({error.strerror}); "
            "choose another value, or reboot the radio"
        ) from error
