"""``testbed calibrate``: run the chosen steps, gather their figures, and store them."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any

import numpy as np

from testbed.core.config import deployment
from testbed.core.config.fields import FORMAT_VERSION
from testbed.core.units import db, from_db
from testbed.link.diagnosis import explained
from testbed.link.lead import Lead
from testbed.link.levels import Scale
from testbed.link.radio_uplink import RadioUplink
from testbed.link.shots import Shots
from testbed.link.sounder import SURVEY_SYMBOLS
from testbed.link.state import LinkState
from testbed.net.messages import SERVER_RADIO
from testbed.tools.calibration import figures, levels, own_noise
from testbed.tools.calibration.applied import applied_corrections
from testbed.tools.calibration.figures import DB_PER_NEPER, RECENT, Figures, Track
from testbed.tools.calibration.given import given_of
from testbed.tools.calibration.iq import calibrate_iq
from testbed.tools.calibration.raw_sounder import RawSounder, groups
from testbed.tools.calibration.stability import measure_stability
from testbed.tools.calibration.store import Correction, Key, Result, Store, all_radios

STEPS = (
    "noise",
    "iq",
    "linearity",
    "allan",
    "oscillator",
    "link",
    "echoes",
    "channels",
    "drift",
    "latency",
    "path-gains",
)
DRIFT_READINGS = 48
REPORT_FILE = "calibration.json"

_FROM_A_RECORD = {"oscillator", "link", "echoes", "channels", "drift", "latency"}
_STORED = {"noise", "iq", "linearity", "allan", "oscillator", "link", "drift"}
"""The phase between receive channels changes whenever the radio is tuned."""
_WEAK_IQ_DBC = -50.0


def calibrate(
    uplink: RadioUplink,
    steps: Collection[str] = STEPS,
    on_step: Callable[[str], None] = lambda _step: None,
) -> dict[str, Any]:
    """The report. Nothing is stored unless every step succeeds."""
    shots, link = uplink.shots, uplink.link
    store, keys = Store.of(link), {radio: Key.of(link, radio) for radio in all_radios(link)}
    doubts = []
    if store:
        doubts = [doubt for radio in keys if (doubt := store.claim(link, radio)[1])]
        store.require_usable(keys.values())
    found: dict[int, dict[str, Figures]] = defaultdict(dict)
    corrections = {}
    sounder = RawSounder(
        shots, range(len(link.wiring.radios)), may_back_off=False, any_channel=True
    )
    on_step("finding the radios")
    with explained(shots):
        for radio in sounder.radios:
            sounder.find(radio)
    sounder.require_one_carrier()
    if "noise" in steps:
        on_step("noise")
        found[SERVER_RADIO]["noise"] = levels.noise_floor(sounder)
        for radio in sounder.radios:
            found[radio]["noise"] = own_noise.of_a_sender(sounder, radio)
        found[SERVER_RADIO]["noise"] |= own_noise.of_the_server(sounder)
    if "iq" in steps:
        on_step("iq")
        for radio, (own, impairment) in calibrate_iq(sounder).items():
            found[radio]["iq"], corrections[radio] = own, Correction.of(impairment)
    if "linearity" in steps:
        on_step("linearity")
        for radio in sounder.radios:
            found[radio]["linearity"] = levels.linear_range(sounder, radio)
    overall: Figures = {}
    if "allan" in steps:
        on_step("allan")
        stability = measure_stability(sounder)
        overall["allan"] = stability.of_all
        for radio, own in stability.of_radios.items():
            found[radio]["allan"] = own
        if faint := [str(radio) for radio in sounder.radios if radio not in stability.of_radios]:
            doubts.append(
                f"the tone of radio {', '.join(faint)} was too faint or too unsteady for an Allan "
                "deviation; strengthen its link, let it warm up, and calibrate again"
            )
    if following := [step for step in STEPS if step in steps and step in _FROM_A_RECORD]:
        on_step(", ".join(following))
        overall |= _follow(shots, following, found)
    if "path-gains" in steps:
        on_step("path-gains")
        overall |= _path_gains(uplink)

    now = datetime.now(UTC).replace(microsecond=0)
    stored = []
    for radio, key in keys.items():
        results = {
            step: Result(
                measured=now,
                server=keys[SERVER_RADIO].identity,
                figures=_lasting(link, own),
                correction=corrections[radio] if step == "iq" else None,
            )
            for step, own in found[radio].items()
            if step in _STORED
        }
        if store and results:
            stored.append(str(store.add(key, results)))
    if "iq" in steps:
        for radio, applied in applied_corrections(link, keys).items():
            found[radio]["applied"] = {"dc": [*applied.dc[0]], "image": [*applied.image[0]]}
    config = link.config
    return {
        "format_version": FORMAT_VERSION,
        **config.bench.named(),
        "experiment": config.experiment.name,
        "seed": config.experiment.seed,
        "channel": link.wiring.channel,
        "measured": now.isoformat(),
        "steps": [step for step in STEPS if step in steps],
        **given_of(link),
        "server": keys[SERVER_RADIO].model_dump() | found[SERVER_RADIO],
        "radios": [
            keys[radio].model_dump() | {"devices": wired.devices} | found[radio]
            for radio, wired in enumerate(link.wiring.radios)
        ],
        **overall,
        "stored": stored,
        "warnings": doubts + _warnings(link, found),
    }


def _follow(shots: Shots, steps: list[str], found: dict[int, dict[str, Figures]]) -> Figures:
    """The steps that read one record of soundings. Returns what belongs to no radio."""
    tracks, records = [], []
    shots.lead = Lead()  # What the long bursts of other steps needed is no part of a run's loop.
    for group in groups(shots.link):
        sounder = RawSounder(shots, group, may_back_off=False)
        records.append(sounder.record(DRIFT_READINGS if {"drift", "echoes"} & {*steps} else RECENT))
        tracks += [Track(sounder, records[-1], slot) for slot in range(len(group))]
    of_a_track = {"oscillator": Track.oscillator, "link": Track.link, "drift": Track.drift}
    of_a_track["echoes"] = Track.echoes
    for track in tracks:
        found[track.radio] |= {
            step: of_a_track[step](track) for step in steps if step in of_a_track
        }
    if "channels" in steps:
        found[SERVER_RADIO]["channels"] = figures.receive_channels(tracks)
    return (
        {"latency": figures.latency(records, shots.link.sample_rate_hz)}
        if "latency" in steps
        else {}
    )


def _path_gains(uplink: RadioUplink) -> Figures:
    """As a run's survey finds them: through the overlay, and with the radios' gain errors."""
    statistics, link = uplink.statistics, uplink.link
    snrs = statistics.path_gains * statistics.symbol_energy_j / statistics.noise_psd_w_per_hz
    snrs = np.minimum(snrs, from_db(link.modem.pilot_snr_db)) * SURVEY_SYMBOLS * link.ofdm.width
    experiment, known = link.config.experiment, {}
    if link.wiring.channel == "overlay" and not experiment.array:
        gains = (uplink.sounder.mean_gains / Scale.of(link).per_gain) ** 2
        known["gain_errors_db"] = [db(one) for one in gains / deployment.path_gains(experiment)]
    return known | {
        "path_gains_db": [db(gain) for gain in statistics.path_gains],
        "path_gains_uncertainty_db": [DB_PER_NEPER / math.sqrt(2 * snr) for snr in snrs],
    }


def _lasting(link: LinkState, own: Figures) -> Figures:
    """Without curves, and without a delay that depends on when the radios were opened."""
    bench, server = link.config.bench, link.states[SERVER_RADIO].capabilities
    steady = server.timing == "timed" and bench.clock == "shared"
    passing = {"curve", "at_tick"} | (set() if steady else {"delay_samples"})
    return {name: value for name, value in own.items() if name not in passing}


def _warnings(link: LinkState, found: dict[int, dict[str, Figures]]) -> list[str]:
    left = ("corrected_dc_dbc", "corrected_image_dbc")
    poor = [
        str(radio)
        for radio, own in sorted(found.items())
        if radio != SERVER_RADIO
        and "iq" in own
        and max(own["iq"][name]["value"] for name in left) > _WEAK_IQ_DBC
    ]
    if not poor:
        return []
    remedy = (
        "to measure less, raise its tx_gain_db in the bench's file, from which runs take it too, "
        "or lessen its attenuation, and calibrate again"
    )
    if link.wiring.channel == "simulated":
        remedy = (
            "leave it so: this experiment's link is too weak to show less, and its runs use this "
            "result, but none that was measured on another link"
        )
    return [
        f"DC or image is not shown to be under {_WEAK_IQ_DBC:g} dBc for radio {', '.join(poor)}; "
        + remedy
    ]
