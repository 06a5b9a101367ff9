"""A physical radio transmits only if its bench says so, in its band and under its gain cap."""

from testbed.core.config.bench import RadioSpec, Safety
from testbed.core.errors import BenchError
from testbed.core.radio import Radio, RadioSettings, Shot
from testbed.core.units import Array
from testbed.drivers.usrp_options import read_options
from testbed.drivers.wrapper import RadioWrapper


def require_permission(safety: Safety) -> None:
    if not safety.transmit:
        raise BenchError(
            "this bench does not let its radios transmit; check the cabling and your licence, "
            "then set safety.transmit = true, with safety.band_hz and safety.max_tx_gain_db"
        )


def check_limits(
    safety: Safety,
    spec: RadioSpec,
    carrier_hz: float,
    sample_rate_hz: float,
    tx_gain_db: float | None,
) -> None:
    """An offset oscillator leaks at its own frequency, and mirrors the signal beyond that."""
    name, image_hz = spec.address, carrier_hz + 2 * _lo_offset_hz(spec)
    low_hz = min(carrier_hz, image_hz) - sample_rate_hz / 2
    high_hz = max(carrier_hz, image_hz) + sample_rate_hz / 2
    if safety.band_hz and not safety.band_hz[0] <= low_hz <= high_hz <= safety.band_hz[1]:
        with_image = ", with the image that options.lo_offset_hz gives it," * (
            image_hz != carrier_hz
        )
        raise BenchError(
            f"{name}: the signal{with_image} would span {low_hz / 1e6:g} to {high_hz / 1e6:g} MHz, "
            f"outside safety.band_hz ({safety.band_hz[0] / 1e6:g} to {safety.band_hz[1] / 1e6:g} "
            "MHz); set the bench's carrier_hz inside the band"
        )
    cap_db = safety.max_tx_gain_db
    if cap_db is not None and tx_gain_db is not None and tx_gain_db > cap_db:
        raise BenchError(
            f"{name}: tx_gain_db = {tx_gain_db:g} is above safety.max_tx_gain_db = {cap_db:g}; "
            "lower the gain, or raise that cap if your attenuators and your licence allow it"
        )


def _lo_offset_hz(spec: RadioSpec) -> float:
    if spec.driver != "usrp":
        return 0.0
    options = read_options(spec)
    return 0.0 if options.receive_only else options.lo_offset_hz


class GuardedRadio(RadioWrapper):
    def __init__(self, radio: Radio, spec: RadioSpec, safety: Safety) -> None:
        super().__init__(radio)
        self._spec = spec
        self._safety = safety

    def configure(self, settings: RadioSettings) -> RadioSettings:
        """What is asked for and what the device then reports must both be within the limits."""
        if settings.tx_gain_db > self.capabilities.tx_gain_db[0]:
            require_permission(self._safety)
        self._check(settings)
        applied = self._radio.configure(settings)
        self._check(applied)
        return applied

    def transmit(self, shot: Shot, tick: int, samples: Array) -> None:
        require_permission(self._safety)
        self._radio.transmit(shot, tick, samples)

    def _check(self, settings: RadioSettings) -> None:
        lowest_db, cap_db = self.capabilities.tx_gain_db[0], self._safety.max_tx_gain_db
        try:
            if cap_db is not None and cap_db < lowest_db:
                raise BenchError(
                    f"{self._spec.address}: safety.max_tx_gain_db = {cap_db:g} is below its lowest "
                    f"gain, {lowest_db:g}; raise it to what your attenuators and your licence allow"
                )
            band = settings.carrier_hz, settings.sample_rate_hz
            check_limits(self._safety, self._spec, *band, settings.tx_gain_db)
        except BenchError:
            self._radio.make_safe()
            raise
