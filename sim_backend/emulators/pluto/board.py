"""A Pluto's three devices together, and what their settings do to its station."""

import errno

from sim_backend.emulators.pluto import names
from sim_backend.emulators.pluto.context import ADC, DAC, PHY, Context
from sim_backend.emulators.pluto.cores import Core, Tones
from sim_backend.emulators.pluto.iiod import refusal
from sim_backend.emulators.pluto.names import Direction
from sim_backend.emulators.pluto.streams import Receiver
from sim_backend.emulators.pluto.transceiver import TX_GAIN_DB, Transceiver
from sim_backend.emulators.pluto.transmitter import Transmitter
from sim_backend.emulators.pluto.unit import Unit
from sim_backend.emulators.real_time import Emission, RealTimeMedium
from sim_backend.front_end import Tuning
from testbed.core.units import amplitude

TX_FULL_SCALE_DBM = 7.0
RX_FULL_SCALE_DBM = 0.0
"""Both at a gain of 0 dB. They are assumptions, of the size that the data sheet suggests."""

_CRYSTAL_PPM = 10.0
_CALIBRATION_RESIDUAL_PPM = 2.0
_UNCALIBRATED_DB = 20.0
"""Assumed: how much larger DC and the image are without the transceiver's own corrections."""
_NO_SIGNAL_DBM = -200.0


class Board:
    def __init__(self, air: RealTimeMedium, station: int, unit: Unit, serial: str) -> None:
        self.transmitter = Transmitter(air, station)
        self.receiver = Receiver(air, station)
        self.transceiver = Transceiver(unit)
        self.writes = 0
        self._air = air
        self._unit = unit
        self._context = Context(unit, serial)
        self._station = own = air.medium.stations[station]
        self._calibrated = own.tx.dc, own.tx.image, own.rx.dc
        self._cores = {DAC: Core("out", self.transmitter), ADC: Core("in", self.receiver)}
        self._tones = Tones(unit.channels)
        if unit.revision == "B" and air.bench.clock == "shared":
            own.oscillator.error_ppm += _CRYSTAL_PPM
        for file, value in unit.leftovers:
            self.transceiver.write(file, value)
        self._retune()

    def emission(self) -> Emission:
        quiet, bursts = self.transmitter.emission()
        gains_db = [db for file, db in self.transceiver.gains_db.items() if file.startswith("out")]
        return Emission(quiet and not self._tones.sounding, max(gains_db) == TX_GAIN_DB[0], bursts)

    def use_own_crystal(self) -> None:
        """As after a boot without the external reference: the factory's calibration applies."""
        self._station.oscillator.error_ppm += _CRYSTAL_PPM
        believed_ppm = _CRYSTAL_PPM - _CALIBRATION_RESIDUAL_PPM
        believed_hz = round(self._unit.factory_hz * (1 + believed_ppm * 1e-6))
        self.transceiver.boot_hz = self.transceiver.assumed_hz = believed_hz
        self._retune()

    def power_off(self) -> None:
        for file in self.transceiver.gains_db.keys() - {names.GAIN["rx"]}:
            self.transceiver.gains_db[file] = TX_GAIN_DB[0]
        self._tones.switch_off()
        self.transmitter.set_tones(None)
        self._retune()
        self.transmitter.close()
        self.receiver.close()

    def describe(self) -> bytes:
        return self._context.describe(self.transceiver.boot_hz)

    def file_of(self, device: str, path: list[str]) -> str | None:
        return self._context.file_of(device, path)

    def read(self, device: str, file: str) -> str:
        with self._air.lock:
            if device == PHY:
                return self.transceiver.read(file)
            if "altvoltage" in file:
                return self._tones.read(file)
            return self._cores[device].read(file, self.transceiver.rate_hz)

    def write(self, device: str, file: str, value: str) -> None:
        if file.endswith(("_available", "path_rates")):
            raise refusal(errno.EACCES)
        with self._air.lock:
            self.writes += 1
            rate_hz = self.transceiver.rate_hz
            if device == PHY:
                self.transceiver.write(file, value)
            elif "altvoltage" in file:
                self._tones.write(file, value, rate_hz)
                self.transmitter.set_tones(self._tones.waveform(rate_hz / self._cores[DAC].divider))
            else:
                self._cores[device].write(file, value, rate_hz)
            self._retune()

    def _retune(self) -> None:
        phy, own = self.transceiver, self._station
        tx_dc, tx_image, rx_dc = self._calibrated
        tx_excess = amplitude(_UNCALIBRATED_DB * (not phy.quadrature_calibrated))
        tracks_dc = phy.is_on(names.RF_DC_TRACKING) and phy.is_on(names.BB_DC_TRACKING)
        own.tx.dc, own.tx.image = tx_dc * tx_excess, tx_image * tx_excess
        own.rx.dc = rx_dc * amplitude(_UNCALIBRATED_DB * (not tracks_dc))
        self.transmitter.tune(self._tuning("tx"))
        self.receiver.tune(self._tuning("rx"))
        self.receiver.quadrature_tracking = phy.is_on(names.QUADRATURE_TRACKING)

    def _tuning(self, direction: Direction) -> Tuning:
        """A path that is cut is on no carrier, and so it comes back with another phase."""
        phy, crystal_hz = self.transceiver, self._unit.factory_hz
        divider = self._cores[DAC if direction == "tx" else ADC].divider
        rate_hz = float(phy.clock.multiple(phy.assumed_hz) * crystal_hz / divider)
        multiple = phy.lo_multiple(direction) if phy.connects(direction) else None
        carrier_hz, gain_db = (multiple or 0) * crystal_hz, phy.gains_db[names.GAIN[direction]]
        if direction == "rx":
            return Tuning(carrier_hz, rate_hz, RX_FULL_SCALE_DBM - gain_db)
        return Tuning(
            carrier_hz, rate_hz, TX_FULL_SCALE_DBM + gain_db if multiple else _NO_SIGNAL_DBM
        )
