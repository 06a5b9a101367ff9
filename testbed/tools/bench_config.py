"""What ``calibrate`` and ``doctor`` open a bench with. It sets the carrier, the rate, the devices
and, in simulation, the links and gains."""

import math
from collections.abc import Sequence

from testbed.core.errors import InputError
from testbed.core.run_config import Payload, RunConfig
from testbed.settings.catalog import Layer, assignments, load_bench, load_experiment
from testbed.settings.unread import require_read
from testbed.tools.calibration.prediction import LINK_TEST_SYMBOLS
from testbed.tools.link_test import link_test_config

_DEFAULT_EXPERIMENT = "biased-ota"
_DEFAULT_DEVICES = 10


def bench_config(
    bench_source: str,
    experiment_source: str | None,
    devices: int | None,
    snr_db: float | None,
    seed: int | None,
    settings: Sequence[str],
    values_per_symbol: int | None = None,
) -> RunConfig:
    """That of a run, or with ``snr_db`` of a link test. By default it uses every radio."""
    changes, bench_changes = assignments(settings)
    bench = load_bench(bench_source, bench_changes).model_copy(update={"dropouts": "stop"})
    radios = bench.emulation.radios if bench.backend.startswith("emulated-") else len(bench.radios)
    usual = radios if radios and bench.channel == "physical" else max(radios, _DEFAULT_DEVICES)
    if snr_db is not None:
        if math.isnan(snr_db):
            raise InputError("--snr-db must be a number from -20 to 60")
        if experiment_source or changes:
            other = changes[0].origin if changes else "--experiment"
            raise InputError(f"--snr-db replaces the experiment, so {other} cannot go with it")
        config = link_test_config(
            bench, devices or usual, snr_db, seed or 0, values_per_symbol or 2
        )
        require_read([(config.experiment, bench)], "measure")
        return config

    if experiment_source is None:
        changes.insert(0, Layer(bench_source, {"devices": usual}))
    flags = {"devices": devices, "seed": seed}
    changes += [
        Layer(f"--{key}", {key: value}) for key, value in flags.items() if value is not None
    ]
    if values_per_symbol:
        changes.append(
            Layer("--values-per-symbol", {"link": {"values_per_symbol": values_per_symbol}})
        )
    experiment = load_experiment(experiment_source or _DEFAULT_EXPERIMENT, changes)
    require_read([(experiment, bench)], "measure")
    dimension = 2 * LINK_TEST_SYMBOLS
    if experiment_source:
        from testbed.learning.learner import Learner

        dimension = len(Learner(experiment).initial_model)
    # No vector is made, so no node needs data. But a simulated server sets its gain by what it
    # expects to receive, and given vectors may add in phase, as gradients do.
    payload: Payload = "given" if bench.backend == "sim" else "gaussian"
    return RunConfig(experiment, bench, dimension, payload)
