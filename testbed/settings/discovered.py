"""A bench for the radios that were found. It may not transmit until its owner says so."""

from collections import Counter
from typing import Any

from testbed.core.config.bench import Bench
from testbed.core.errors import BenchError
from testbed.drivers.discovery import Found, Listing
from testbed.drivers.families import USUAL
from testbed.drivers.firmware import bench_warnings

_CARRIER_HZ = 2.45e9
_BAND_HZ = (2.4e9, 2.4835e9)


def described(radio: Found) -> str:
    serial = f", serial {radio.serial}" if radio.serial not in radio.address else ""
    return f"{radio.model} at {radio.address}{serial}"


def discovered_bench(listing: Listing) -> tuple[Bench, list[str]]:
    """Of the family that has the most radios, with notes for its owner."""
    counts = Counter(radio.family for radio in listing.radios).most_common(1)
    if not counts or counts[0][1] < 2:
        raise _too_few(listing)
    family, usual = counts[0][0], USUAL[counts[0][0]]
    server, *radios = (radio for radio in listing.radios if radio.family == family)
    bench = Bench.model_validate(
        {
            "name": "discovered",
            "backend": "radios",
            "timing": usual.timing,
            "clock": "free",
            "channel": "overlay",
            "carrier_hz": _CARRIER_HZ,
            "sample_rate_hz": 1e6,
            "safety": {"transmit": False, "band_hz": _BAND_HZ, "max_tx_gain_db": usual.tx_gain_db},
            "server": _table(server, usual.server_options) | {"rx_gain_db": usual.rx_gain_db},
            "radios": [
                _table(radio, usual.device_options) | {"tx_gain_db": usual.tx_gain_db}
                for radio in radios
            ],
        }
    )
    notes = [
        f"Left out {described(radio)}: one cap on the gain does not fit two families of radios."
        for radio in listing.radios
        if radio.family != family
    ]
    notes += [*listing.notes, *(f"Warning: {warning}." for warning in bench_warnings(bench))]
    return bench, [
        f"The server is the first, {server.address}; swap the addresses if another is cabled so.",
        *notes,
        "clock = 'free', since a shared reference cannot be seen; if all have one, set 'shared'.",
        "The gains suit about 40 dB of loss. Set safety.transmit = true once that is in place.",
    ]


def _table(radio: Found, options: dict[str, Any]) -> dict[str, Any]:
    if radio.address.startswith("ip:") and radio.serial:
        options = {"serial": radio.serial} | options
    table = {"driver": USUAL[radio.family].driver, "address": radio.address}
    return table | ({"options": options} if options else {})


def _too_few(listing: Listing) -> BenchError:
    found = " and ".join(map(described, listing.radios))
    return BenchError(
        "\n".join(
            [
                f"found {f'only {found}' if found else 'no radio that can be used'}, and a bench "
                "needs two of one family; check their power and cables, or start from an example "
                "with --bench",
                *listing.notes,
            ]
        )
    )
