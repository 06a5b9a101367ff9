"""Sums in a busy band: the figures of ``docs/faults.md``."""

import pytest

from testbed.tools.link_test import measure_link
from tests.busy_band import hits_in, link_config
from tests.support import with_world

SUMS, CELL_S = 30, 0.015


def under(snr_db, coherent=True, base="sim", sums=SUMS, **interferer):
    """The link test, with the number of sums whose first data shot was hit, and then repeated."""
    config = link_config(base=base, devices=4, snr_db=snr_db, **interferer)
    with with_world(config) as (uplink, world):
        firsts, repeated, carry = {}, set(), uplink.sum

        def note(shot, frame, fired):
            if shot.purpose == "data":
                place = fired.tick, fired.heard.samples.shape[1], uplink.link.sample_rate_hz, 1
                firsts.setdefault(shot.round, world.channels.interference(*place) is not None)

        def noted_sum(index, *rest):
            result = carry(index, *rest)
            if any(reason.startswith("data") for reason in hits_in(result.details["repeats"])):
                repeated.add(index)
            return result

        uplink.shots.on_capture, uplink.sum = note, noted_sum
        result = measure_link(uplink, snr_db, sums, coherent)
    hit = {index for index, struck in firsts.items() if struck}
    return result | {"hit": len(hit), "caught": len(hit & repeated)}


@pytest.mark.parametrize(("snr_db", "coherent"), [(20.0, True), (35.0, True), (20.0, False)])
def test_what_gets_through_costs_little(snr_db, coherent):
    quiet, worst = under(snr_db, coherent)["nmse_db"], 0.0
    print(f"\n{snr_db:g} dB, {'coherent' if coherent else 'energies'}: {quiet:.1f} dB when quiet")
    for burst_s in (2e-5, 5e-4, 3e-3):
        cells = []
        for over_noise_db in (0, 5, 10, 20, 40):
            own = {"over_noise_db": over_noise_db, "burst_s": burst_s, "duty": burst_s / CELL_S}
            found = under(snr_db, coherent, **own)
            worst = max(worst, found["nmse_db"] - quiet)
            cells.append(f"{found['caught']}/{found['hit']}, {found['nmse_db'] - quiet:+.1f} dB")
        print(f"| {1e3 * burst_s:g} ms | {' | '.join(cells)} |")
    assert worst < 1.5


def test_a_busy_band_costs_airtime():
    quiet = under(20.0)
    for duty in (0.01, 0.05, 0.2):
        found = under(20.0, duty=duty)
        more = found["airtime_s"] / quiet["airtime_s"]
        worse_db = found["nmse_db"] - quiet["nmse_db"]
        print(f"\nduty {duty}: {more:.2f} times the airtime, {worse_db:+.1f} dB")
        assert worse_db < 0.5


@pytest.mark.parametrize("base", ["sim", "sim-usrp-free"])
def test_a_quiet_band_has_no_hits(base):
    found = under(35.0, base=base, sums=500)
    assert not hits_in(found["repeats"]) and not found["warnings"]
