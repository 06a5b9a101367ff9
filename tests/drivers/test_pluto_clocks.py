"""The emulated Pluto's arithmetic, and how its units differ. No radio stack is used."""

from sim_backend.emulators.pluto import Unit, names
from sim_backend.emulators.pluto.clocks import SampleClock, reported_carrier_hz
from tests.drivers.pluto_rig import rig


def test_the_clocks_read_as_in_a_context_that_analog_devices_recorded():
    """pyadi-iio's tests hold the attributes of a Rev C whose xo_correction is 40000159."""
    rates = SampleClock.planned(30_720_000, 1, highest_osr=False).path_rates(40_000_159, False)
    assert [int(stage.split(":")[1]) for stage in rates.split()] == [
        983_040_002,
        *(30_720_000 * factor for factor in (8, 4, 2, 1, 1)),
    ]
    assert reported_carrier_hz(2_450_000_000, 40_000_159) == 2_450_000_000


def test_units_differ_unless_a_test_chooses_them():
    units = [Unit.drawn(0, station, "free") for station in range(400)]
    calibrated = [unit.factory_hz for unit in units if unit.revision == "C"]
    clock = SampleClock.planned(1_000_000, 4, highest_osr=False)
    rates_hz = [clock.reported_hz(factory_hz) for factory_hz in calibrated]
    assert set(rates_hz) == {999_999, 1_000_000}
    assert 0.4 < rates_hz.count(999_999) / len(rates_hz) < 0.6
    assert {unit.factory_hz for unit in units if unit.revision == "B"} == {40_000_000}
    with rig(8) as plutos:
        assert len({emulator.serial for emulator in plutos.emulators}) == 8
        assert {one.read(names.POWERDOWN["tx"]) for one in plutos.emulators} == {"0", "1"}
        assert {one.read(names.XO_CORRECTION) for one in plutos.emulators} == {"40000000"}
