"""Calibration and the doctor, beside the simulator's hidden truth and beside the link test."""

import json
import math

import numpy as np

from testbed.core.units import db
from testbed.net.messages import SERVER_RADIO
from testbed.tools.calibration.steps import calibrate
from testbed.tools.doctor import Trial, examine_open
from testbed.tools.link_test import link_test_config, measure_link
from tests.support import IN_PROCESS, cli, cli_json, sets, with_world

LIMITS = {"ppm": 0.05, "delay_samples": 0.1, "gain_db": 0.2, "dc_dbc": -50, "image_dbc": -50}
_LINK_TEST_SPARES_DB = 6.0


def calibration_errors(bench, devices, seed, snr_db=20.0):
    """For each of ``LIMITS``, the worst error over the radios. Full power arrives at ``snr_db``."""
    config = link_test_config(bench, devices, snr_db - _LINK_TEST_SPARES_DB, seed)
    with with_world(config) as (uplink, world):
        report = calibrate(uplink, ["iq", "oscillator", "link"])
    link, (server, *stations) = uplink.link, world.medium.stations
    origins = [port.origin for port in world._ports]
    errors = {name: [] for name in LIMITS}
    for index, (station, found) in enumerate(zip(stations, report["radios"], strict=True)):
        tick = found["link"]["at_tick"] - origins[0].rx
        time_s = server.time_of(server.rx, tick - server.rx.delay_samples)
        own, theirs = (one.oscillator.error_ppm_at(time_s) for one in (station, server))
        errors["ppm"].append(
            found["oscillator"]["error_ppm"]["value"] - (own - theirs) / (1 + 1e-6 * theirs)
        )
        sent = station.tick_at(station.tx, time_s) - station.tx.delay_samples
        delay = found["link"]["at_tick"] - sent - origins[index + 1].tx
        errors["delay_samples"].append(found["link"]["delay_samples"]["value"] - delay)
        gain_db = (
            station.tx.tuning.full_scale_dbm
            + station.tx.gain_error_db
            - config.experiment.channel.path_loss_db[index]
            + server.rx.gain_error_db
            - server.rx.tuning.full_scale_dbm
        )
        errors["gain_db"].append(found["link"]["gain_db"]["value"] - gain_db)

    worst = {name: float(np.abs(values).max()) for name, values in errors.items() if values}
    level = link.ofdm.full_power
    tone = level * np.exp(1j * math.tau * np.arange(64) / 64)[None]
    outputs = [link.corrections[SERVER_RADIO].rx.undo(server.rx._impair(tone))]
    outputs += [
        station.tx._impair(link.corrections[index].tx.undo(tone))
        for index, station in enumerate(stations)
    ]
    lines = np.abs(np.fft.fft(np.concatenate(outputs))) ** 2
    for name, line in (("dc_dbc", 0), ("image_dbc", -1)):
        worst[name] = db(float(np.max(lines[:, line] / lines[:, 1])))
    return worst


def doctor_and_link_test(bench, devices, snr_db, shots, seed, values_per_symbol=2):
    config = link_test_config(bench, devices, snr_db, seed, values_per_symbol)
    with with_world(config) as (uplink, _):
        report = examine_open(config, uplink, [], Trial(snr_db, values_per_symbol))
    with with_world(config) as (uplink, _):
        return report, measure_link(uplink, snr_db, shots)


def before_and_after(name, flaws_dbc, snr_db, seed, folder, devices=4, shots=10):
    """What `link-test` says without a calibration, and after `calibrate --step iq`."""
    flaws = [f"bench.simulation.{key}={flaws_dbc}" for key in ("dc_dbc", "image_dbc")]
    link = ["--bench", name, "--devices", devices, "--snr-db", snr_db, "--seed", seed]
    link += [*sets(*flaws, f"bench.calibration.folder='{folder}'"), *IN_PROCESS]
    test = ["link-test", *link, "--values-per-symbol", 1, "--shots", shots, "--json"]
    before = json.loads(cli(*test).stdout)  # Its sums may fail their checks.
    cli_json("calibrate", "--step", "iq", *link)
    after = json.loads(cli(*test).stdout)
    assert (before["calibrated_radios"], after["calibrated_radios"]) == (0, devices + 1)
    return before, after
