"""The corrections of DC and image that ``link-test`` takes from the store."""

from testbed.link.state import LinkState
from testbed.link.uplink import open_uplink
from testbed.tools.calibration.store import Correction, Key, Store
from testbed.tools.link_test import link_test_config

_USUAL_SNR_DB = 20.0


def applied_corrections(link: LinkState, keys: dict[int, Key]) -> dict[int, Correction]:
    """Of the radios that have one for the gains of a link test."""
    store = Store.of(link)
    if store is None or not link.config.bench.calibration.apply:
        return {}
    if link.wiring.channel == "simulated" and not link.config.keep_failed_shots:
        keys = _keys_in_a_link_test(link, list(keys))
    results = {radio: store.read(key).steps.get("iq") for radio, key in keys.items()}
    return {radio: iq.correction for radio, iq in results.items() if iq and iq.correction}


def _keys_in_a_link_test(link: LinkState, radios: list[int]) -> dict[int, Key]:
    """A simulated radio's gain follows from the link budget. Nothing is sent to find it."""
    experiment, bench = link.config.experiment, link.config.bench
    control = bench.control.model_copy(update={"processes": 0, "faults": ()})
    bench = bench.model_copy(update={"control": control})
    config = link_test_config(bench, experiment.devices, _USUAL_SNR_DB, experiment.seed)
    with open_uplink(config) as uplink:
        assert uplink.radios
        return {radio: Key.of(uplink.radios.link, radio) for radio in radios}
