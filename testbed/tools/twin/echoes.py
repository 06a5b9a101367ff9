"""One list of echoes for all links, as the simulator has it."""

from statistics import multimode

import numpy as np

from testbed.core.units import Array, db, from_db
from testbed.tools.twin.entries import Entry, lacking, rounded
from testbed.tools.twin.report import Radio, Report

_FIRST_PATH_DB = -20.0
"""Against the strongest. A weaker one cannot be the simulator's direct path."""
_DELAYS_S = (1e-12, 1e-4)
_FAINTEST_DB = -100.0


def echoes(report: Report) -> Entry:
    """Those of the most typical link."""
    if not (alike := [_paths(radio) for radio in _alike(report)]):
        return lacking("echoes", "echoes")
    table = np.array(alike)
    scales = np.array([[report.server.sample_rate_hz], [1.0]])
    apart = np.abs((table - np.median(table, axis=0)) * scales).sum(axis=(1, 2))
    listed = [
        {"delay_s": rounded(delay_s), "power_db": rounded(max(power_db, _FAINTEST_DB))}
        for delay_s, power_db in table[apart.argmin()].T[1:].tolist()
        if _DELAYS_S[0] < delay_s <= _DELAYS_S[1]
    ]
    note = f"{len(alike)} of {len(report.radios)} links have {len(listed) or 'none'}"
    return Entry("echoes", listed, "measured", note + "; their phases are drawn" * bool(listed))


def interplay_db(report: Report, radio: Radio) -> float:
    """What close paths add to a link's gain by their phases, which the twin draws anew."""
    if radio.echoes is None or len(radio.echoes.powers_db) == 1 or not echoes(report).value:
        return 0.0
    return -db(sum(map(from_db, radio.echoes.powers_db)))


def _alike(report: Report) -> list[Radio]:
    """The radios that have the most common number of paths."""
    counted = [(radio, _paths(radio).shape[1]) for radio in report.radios if radio.echoes]
    usual = max(multimode(count for _, count in counted), default=0)
    return [radio for radio, count in counted if count == usual]


def _paths(radio: Radio) -> Array:
    """Delays and powers against the first path, ``[2, paths]``."""
    assert radio.echoes
    paths = np.array(list(zip(radio.echoes.delays_s, radio.echoes.powers_db, strict=False))).T
    paths = paths[:, np.argmax(paths[1] >= paths[1].max() + _FIRST_PATH_DB) :]
    return paths - paths[:, :1]
