"""The numbers behind the figures."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.curves import Curve
from testbed.experiment.reproduce.baselines.study import Case, Results
from testbed.records.tables import write_csv

_CASE = "scheme", "bench", "snr_db"
_MEASURES = "accuracy", "airtime_s", "energy_j", "airtime_to_target_s"


def write_tables(results: Results, out: Path) -> None:
    columns = (*_CASE, "seed", "round", *_MEASURES[:3])
    write_csv(out / "rounds.csv", columns, _rounds(results))
    means = [f"{name}{end}" for name in _MEASURES for end in ("", "_ci95")]
    finals = (_final(results, case) for case in results.runs)
    write_csv(out / "final.csv", (*_CASE, "step_size", *means, "failure"), finals)


def _named(results: Results, case: Case) -> tuple[str, str, float]:
    snr_db = np.nan if case == results.reference else results.snrs_db[case.extra_noise_db]
    return case.scheme, case.bench, snr_db


def _rounds(results: Results) -> Iterator[tuple[Any, ...]]:
    for case, runs in results.runs.items():
        for seed, run in zip(results.seeds, runs, strict=True):
            if isinstance(run, Curve):
                rows = np.array([run.accuracies, run.airtimes_s, run.energies_j]).T.tolist()
                for index, row in zip(run.rounds.astype(int).tolist(), rows, strict=True):
                    yield *_named(results, case), seed, index, *row


def _final(results: Results, case: Case) -> tuple[Any, ...]:
    spent = [(one.airtimes_s[-1], one.energies_j[-1]) for one in results.curves(case)]
    airtimes_s, energies_j = np.array(spent or [(np.nan, np.nan)]).T
    measures = results.finals(case), airtimes_s, energies_j, results.airtimes_to_target_s(case)
    return (
        *_named(results, case),
        results.step_sizes[case.scheme, case.extra_noise_db],
        *(float(figure) for values in measures for figure in mean_and_interval(values)),
        results.failure(case),
    )
