"""The link test, over and over, while someone aims the antennas and edits the gains."""

from collections.abc import Callable, Generator
from contextlib import suppress
from itertools import count
from typing import Any

from testbed.core.config.bench import Bench
from testbed.core.errors import BenchError, InputError
from testbed.core.run_config import RunConfig
from testbed.core.units import db
from testbed.link.gain_advice import most_tx_gain_db
from testbed.link.radio_uplink import RadioUplink
from testbed.link.state import LinkState
from testbed.link.unheard import NoSignal
from testbed.link.uplink import Uplink, open_uplink
from testbed.net.messages import SERVER_RADIO
from testbed.tools.calibration.store import apply_stored
from testbed.tools.link_test import measure_link

Reading = dict[str, Any]
_MOST_MISSES = 3
_GAINS = {"tx_gain_db", "rx_gain_db"}
_ALL_GAINS: dict[str, Any] = {"server": _GAINS, "radios": {"__all__": _GAINS}}


class EditedBench:
    """Follows a bench's file. Only its gains may change, so its safety limits stay as they were."""

    def __init__(self, load: Callable[[], Bench], warn: Callable[[str], None]) -> None:
        self._load, self._warn, self._refused = load, warn, ""
        self.bench = load()

    def has_new_gains(self, link: LinkState | None = None) -> bool:
        """The radios of an open ``link`` say which gains they can take."""
        try:
            edited = self._load()
            self._require_only_gains(edited)
            changed = edited.model_dump() != self.bench.model_dump()
            if link and changed:
                _require_in_range(edited, link)
        except InputError as error:
            if str(error) != self._refused:
                self._warn(f"{error}; the bench stays as it was")
            self._refused = str(error)
            return False
        self.bench, self._refused = edited, ""
        return changed

    def _require_only_gains(self, edited: Bench) -> None:
        if edited.model_dump(exclude=_ALL_GAINS) != self.bench.model_dump(exclude=_ALL_GAINS):
            raise InputError(
                f"{edited.given.sources[-1]}: only tx_gain_db and rx_gain_db can change while "
                "watching, so start again for the rest"
            )


def _require_in_range(bench: Bench, link: LinkState) -> None:
    states = link.states
    rx_gain_db = bench.server.rx_gain_db if bench.server else None
    limits = [("the server's rx_gain_db", rx_gain_db, SERVER_RADIO)]
    limits += [(f"radios[{k}].tx_gain_db", x.tx_gain_db, k) for k, x in enumerate(bench.radios)]
    for name, gain_db, radio in (one for one in limits if one[2] in states):
        low_db, high_db = states[radio].capabilities.rx_gain_db
        if radio != SERVER_RADIO:
            low_db, high_db = states[radio].capabilities.tx_gain_db[0], most_tx_gain_db(link, radio)
        if gain_db is not None and not low_db <= gain_db <= high_db:
            raise InputError(
                f"{bench.given.sources[-1]}: {name} must be from {low_db:g} to {high_db:g}, "
                "within the radio's range and the safety limits"
            )


def readings(
    edited: EditedBench,
    config_of: Callable[[Bench], RunConfig],
    snr_db: float,
    coherent: bool,
    warn: Callable[[str], None],
) -> Generator[Reading, None, None]:
    """Without end. Each has every radio's level, and one sum or the ``problem`` that kept it."""
    indices = count(1)
    while True:
        with open_uplink(config_of(edited.bench)) as uplink:
            link = uplink.radios.link if uplink.radios else None
            for warning in apply_stored(link)[1] if link else ():
                warn(warning)
            for index in indices:
                yield edited.bench.named() | read_link(uplink, index, snr_db, coherent)
                if edited.has_new_gains(link):
                    warn("the gains have changed, so the radios open again")
                    break


def read_link(uplink: Uplink, index: int, snr_db: float, coherent: bool) -> Reading:
    radios, levels = uplink.radios, None
    try:
        if radios:
            radios.sounder.ranger.restore([1.0] * len(radios.link.wiring.radios))
            radios.sounder.ranger.most_misses = _MOST_MISSES
            radios.survey_again()
            levels = _levels(radios)
        reading = measure_link(uplink, snr_db, 1, coherent, first=index)
        reading["problem"] = reading["cause"] if reading["failed_shots"] else None
    except BenchError as error:
        if not (radios and _all_answer(radios)):
            raise
        reading = {"nmse_db": None, "floor_db": None, "problem": str(error)}
        levels = levels or _levels(radios, error.radio if isinstance(error, NoSignal) else None)
        radios.shots.take_tally()
    return reading | {"readings": index, "radios": levels or []}


def _all_answer(radios: RadioUplink) -> bool:
    """Trouble in the air passes. A lost node or ``testbed stop`` is the end."""
    with suppress(BenchError):
        for radio in (SERVER_RADIO, *range(len(radios.link.wiring.radios))):
            radios.link.now(radio)
        return True
    return False


def _levels(radios: RadioUplink, given_up: int | None = None) -> list[Reading]:
    """At full power, from ranging, which bypasses any overlay. ``None`` is not heard."""
    link, ranger = radios.link, radios.sounder.ranger
    rounding = link.states[SERVER_RADIO].capabilities.rounding_power
    levels = []
    for radio, wired in enumerate(link.wiring.radios):
        if radio not in ranger.latest and radio != given_up:
            with suppress(BenchError):
                ranger.range(radio)
        level: Reading = {"devices": wired.devices, "level_dbfs": None, "snr_db": None}
        if found := ranger.latest.get(radio):
            power = (found.link_gain * link.ofdm.full_power) ** 2
            level["level_dbfs"] = db(power * link.ofdm.width / link.ofdm.fft_size)
            level["snr_db"] = db(power / max(found.noise_power, rounding))
        levels.append(level | {"clips": ranger.amplitudes[radio] < 1})
    return levels
