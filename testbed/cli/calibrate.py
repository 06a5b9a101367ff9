"""``testbed calibrate``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import (
    BenchName,
    Devices,
    ForExperiment,
    Json,
    LinkSnr,
    OtherSeed,
    Settings,
)
from testbed.core.errors import BenchError, InputError, suggest


def calibrate(
    bench: BenchName = "sim",
    step: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Only this step; may be repeated. noise, iq, linearity, allan, oscillator, "
            "link, echoes, channels, drift, latency or path-gains.",
        ),
    ] = None,
    experiment: ForExperiment = None,
    devices: Devices = None,
    snr_db: LinkSnr = None,
    seed: OtherSeed = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the report and its plots.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a bench's radios, and store the results for runs."""
    from testbed.link.uplink import open_uplink
    from testbed.records.run_folder import claim, require_unused, write_json
    from testbed.tools.bench_config import bench_config
    from testbed.tools.calibration import steps
    from testbed.tools.calibration.table import tables

    chosen = [name.strip().lower() for text in step or steps.STEPS for name in text.split(",")]
    for name in chosen:
        if name not in steps.STEPS:
            raise InputError(f"--step '{name}' is unknown; {suggest(name, steps.STEPS)}")
    if out:
        require_unused(out)
    config = bench_config(bench, experiment, devices, snr_db, seed, settings or ())
    with open_uplink(config) as uplink:
        if not uplink.radios:
            raise InputError(
                f"the bench '{config.bench.name}' has no radios; choose one such as sim"
            )
        try:
            report = steps.calibrate(
                uplink.radios, chosen, lambda name: print(f"measuring: {name}", file=sys.stderr)
            )
        except BenchError as error:
            raise BenchError(f"{error}. Nothing was stored") from error
    for warning in report["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    if not as_json:
        print(f"{tables(report)}\nBench: {config.bench.label}")
    if out:
        from testbed.tools.calibration.plots import plot_calibration

        claim(out, steps.REPORT_FILE)
        write_json(out / steps.REPORT_FILE, report)
        plot_calibration(report, out)
    if as_json:
        print_json(report)
    else:
        print(f"Report and plots: {out}" if out else "For the plots, add --out DIR.")
