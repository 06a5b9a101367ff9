"""What a calibration did not have to measure: what the bench declares, and its radios report.

Nothing of ``[simulation]`` is in it.
"""

from typing import Any

from testbed.link.state import LinkState
from testbed.net.messages import SERVER_RADIO
from testbed.tools.calibration.store import all_radios


def given_of(link: LinkState) -> dict[str, Any]:
    bench = link.config.bench
    declared = bench.model_dump(mode="json", include={"clock", "carrier_hz", "sample_rate_hz"})
    of_a_link_test = {"pilot_snr_db"} if link.config.keep_failed_shots else set()
    modem = bench.modem.model_dump(mode="json", exclude_defaults=True, exclude=of_a_link_test)
    reported = [link.states[radio].capabilities for radio in all_radios(link)]
    server = link.states[SERVER_RADIO].capabilities
    return {
        "declared": declared | {"modem": modem},
        "reported": {
            "timing": "timed" if all(one.timing == "timed" for one in reported) else "ranged",
            "locked": all(one.clock == "shared" for one in reported),
            "pps": all(one.pps for one in reported),
            "converter_bits": min(one.converter_bits for one in reported),
            "tick_uncertainty_s": max(one.tick_uncertainty_s for one in reported),
            "tx_gain_db": list(server.tx_gain_db),
            "rx_gain_db": list(server.rx_gain_db),
        },
    }
