"""Benches with hidden settings, and their twins beside them in the link test."""

import json
import math

import numpy as np
import tomli_w

from tests.support import IN_PROCESS, cli, cli_json


def drawn_bench(seed, index):
    """A bench file's table. Even ones share a clock, and every third stores its calibration."""
    rng = np.random.default_rng([seed, index])

    def between(low, high):
        return float(rng.uniform(low, high))

    def decades(low, high):
        return math.exp(between(math.log(low), math.log(high)))

    free = bool(index % 2)
    loop_s = decades(0.005, 0.06 if free else 0.2)
    hidden = {
        "phase_wander_deg": decades(0.3, 5 if free else 40),
        "oscillator_ppm": between(0, 25),
        "loop_latency_s": loop_s,
        "loop_jitter_s": loop_s * max(between(-0.5, 0.5), 0),
        "image_dbc": between(-55, -22),
        "dc_dbc": between(-55, -28),
        "converter_bits": int(rng.integers(8, 15)),
        "gain_error_db": between(0, 1.5),
        "max_delay_samples": between(0, 12),
        "echoes": [
            {"delay_s": decades(5e-7, 1.5e-5), "power_db": between(-25, -6)}
            for _ in range(rng.choice([0, 0, 1, 2]))
        ],
    }
    if rng.random() < 0.3:
        hidden["compression_dbfs"] = between(-14, 0)
    if free:
        hidden |= {"frequency_wander_ppb": decades(0.2, 12), "warm_up_ppm": between(0, 2)}
    table = {"clock": "free" if free else "shared", "timing": str(rng.choice(["timed", "ranged"]))}
    return table | {
        "simulation": hidden,
        "calibration": {"folder": "kept"} if index % 3 == 2 else {},
    }


def write_bench(folder, table):
    (path := folder / "hidden.toml").write_text(tomli_w.dumps(table))
    return path


def twin_of(folder, bench, *options):
    """Calibrate into ``folder``, and give the twin's file."""
    cli_json("calibrate", "--bench", bench, *options, "--out", "calibration", cwd=folder)
    cli_json("twin", "calibration", "--out", "twin.toml", cwd=folder)
    return folder / "twin.toml"


def link_test_db(folder, bench, *options, in_process=True):
    """Also where shots failed their checks, which the figure includes."""
    options = *options, *IN_PROCESS * in_process
    return json.loads(cli("link-test", "--bench", bench, *options, "--json", cwd=folder).stdout)[
        "nmse_db"
    ]
