"""The gains at which a link that is too faint would work, within its radios' and bench's limits."""

import math

from testbed.core.units import db
from testbed.link.probe import Arrival, Probed
from testbed.link.state import LinkState
from testbed.net.messages import SERVER_RADIO

_WANTED_SNR_DB = 40.0
"""An overlay can give no more SNR than the radios' own link has."""
_ENOUGH_SNR_DB = 30.0
PROPOSED_SNR_DB = _ENOUGH_SNR_DB - 1
"""Gains that are proposed as the whole remedy give at least this, being rounded down to a dB."""
_MOST_LEVEL_DB = -27.0
"""Of one radio, in dBFS. That leaves room for the peaks of a sum."""
_OVER_ROUNDING_DB = 6.0
_SIMULATED_SNR_DB = {"shared": -6.0, "free": 3.0}
"""9 dB above the least that ranging needs on such a clock."""

Proposal = dict[str, float]


def most_tx_gain_db(link: LinkState, radio: int) -> float:
    state = link.states[radio]
    cap_db = math.inf if state.max_tx_gain_db is None else state.max_tx_gain_db
    return min(state.capabilities.tx_gain_db[1], cap_db)


def tx_limit(link: LinkState, radio: int) -> str:
    """What keeps the transmit gain from going higher."""
    most_db = most_tx_gain_db(link, radio)
    if most_db == link.states[radio].capabilities.tx_gain_db[1]:
        return f"its highest gain, {most_db:g} dB"
    whose = "" if most_db == link.config.bench.safety.max_tx_gain_db else "its node's "
    return f"{whose}safety.max_tx_gain_db = {most_db:g}"


def for_radios(
    link: LinkState, radio: int, probed: Probed, arrival: Arrival
) -> tuple[str, Proposal]:
    """The server's gain is that of every link, so it stays if the radio's own will do."""
    now_db, most_db = link.states[radio].settings.tx_gain_db, most_tx_gain_db(link, radio)
    level_db, floor = arrival.level_db, probed.as_set
    if level_db + most_db - floor.referred_db < _ENOUGH_SNR_DB:
        floor = probed.best
    tx_db = min(_WANTED_SNR_DB + floor.referred_db - level_db, most_db)
    if floor is probed.as_set:
        enough_db = _ENOUGH_SNR_DB + floor.referred_db - level_db
        tx_db = min(tx_db, max(_MOST_LEVEL_DB - floor.gain_db - level_db, enough_db))
    tx_db = max(math.floor(tx_db), now_db)
    snr_db = level_db + tx_db - floor.referred_db
    # Less gain leaves the sum more room, and costs little while the noise is above the rounding.
    spare_db = max(db(floor.measured / floor.rounding) - _OVER_ROUNDING_DB, 0)
    rx_db: float = max(
        math.floor(_MOST_LEVEL_DB - level_db - tx_db), math.ceil(floor.gain_db - spare_db)
    )
    rx_db = min(max(rx_db, link.states[SERVER_RADIO].capabilities.rx_gain_db[0]), floor.gain_db)

    proposal = {"tx_gain_db": float(tx_db), "server_rx_gain_db": float(rx_db)}
    changes = [f"its tx_gain_db = {tx_db:g}"] * (tx_db != now_db)
    changes += [f"the server's rx_gain_db = {rx_db:g}"] * (rx_db != probed.as_set.gain_db)
    setting = f"set {' and '.join(changes)}" if changes else ""
    if snr_db >= PROPOSED_SNR_DB:
        return setting, proposal
    short_db = math.ceil(_ENOUGH_SNR_DB - snr_db)
    more_db = min(short_db, math.floor(link.states[radio].capabilities.tx_gain_db[1] - tx_db))
    steps = [setting] * bool(setting)
    if more_db:
        proposal["needed_tx_gain_db"] = float(tx_db + more_db)
        steps.append(
            f"if your attenuators and your licence allow it, raise that cap and the radio's gain "
            f"to {tx_db + more_db:g}"
        )
    if short_db > more_db:
        proposal["less_attenuation_db"] = float(short_db - more_db)
        steps.append(
            f"find {short_db - more_db} dB less loss in its path, which may have a bad cable, but "
            "leave enough in a cabled one to protect the receiver"
        )
    finding = f"{tx_limit(link, radio)} does not suffice, as it gives an SNR of {snr_db:.0f} dB"
    return f"{finding}: {', and '.join(steps)}", proposal


def for_simulation(link: LinkState, snr_db: float, at_least: bool = False) -> tuple[str, Proposal]:
    """There the gains follow from the experiment's link budget."""
    more_db = max(math.ceil(_SIMULATED_SNR_DB[link.config.bench.clock] - snr_db), 1)
    by = f"by {'at least ' * at_least}{more_db} dB"
    if link.config.experiment.name == "link-test" and link.config.keep_failed_shots:
        return f"raise --snr-db {by}", {"more_snr_db": float(more_db)}
    if link.config.asked_snr_db is not None:
        return f"raise link.snr_db {by}; a link this weak is only for the ideal bench", {}
    power_dbm = link.config.experiment.link.tx_power_dbm + more_db
    replayed = link.config.experiment.channel.fading == "measured"
    loss = "loss in channel.file" if replayed else "channel.path_loss_db or its distance"
    remedy = (
        f"raise link.tx_power_dbm {by}, to {power_dbm:g}, or lessen that device's "
        f"{loss} by as much; a link this weak is only for the ideal bench"
    )
    return remedy, {} if at_least else {"tx_power_dbm": power_dbm}
