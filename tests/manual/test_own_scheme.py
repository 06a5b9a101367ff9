import csv
import json
from statistics import mean

import pytest

from tests.manual.following import followed

# The page quotes only these two SNRs.
QUICKER = {"-30,-20,-10,0": "-20,-10", "--bench sim": "--bench sim --processes 0"}


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def difference(path, snr_db):
    [row] = (x for x in rows(path) if (x["line"], x["link.snr_db"]) == ("BestFew", str(snr_db)))
    return float(row["mean"]), float(row["ci95_high"]) - float(row["mean"])


def test_the_scheme_passes_runs_and_compares_as_the_page_says(tmp_path):
    with followed("tutorials/own-scheme.md", tmp_path, skip=["pip install"], swap=QUICKER) as said:
        assert "3 passed" in said.by("pytest")
    for folder in ("on-ideal", "on-sim"):
        assert summary(tmp_path / folder)["final_loss"] == pytest.approx(1.8, abs=0.03)
    assert summary(tmp_path / "on-sim")["snr_db"] == pytest.approx(4, abs=0.5)
    assert (tmp_path / "accuracy.pdf").read_bytes().startswith(b"%PDF")
    assert len(rows(tmp_path / "accuracy.csv")) == 6

    assert difference(tmp_path / "error.csv", -20)[0] == pytest.approx(-13, abs=0.5)
    assert difference(tmp_path / "gain.csv", -20) == pytest.approx((-0.34, 0.15), abs=0.01)
    gain, half_width = difference(tmp_path / "gain.csv", -10)
    assert abs(gain) < half_width

    points = [row for row in rows(tmp_path / "snr/results.csv") if float(row["snr_db"]) == -20]
    for scheme, least in (("best_few.py:BestFew", 0.02), ("cotaf", 0.1)):
        runs = [summary(tmp_path / "snr" / x["folder"]) for x in points if x["scheme"] == scheme]
        assert mean(min(run["participation"]) for run in runs) == pytest.approx(least, abs=0.007)
    shrunk = [summary(tmp_path / "snr" / x["folder"]) for x in points if "power" in x["scheme"]]
    assert mean(sum(run["participation"]) for run in shrunk) == pytest.approx(0.3, abs=0.05)
