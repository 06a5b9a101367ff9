"""``testbed doctor``."""

import sys
from pathlib import Path
from typing import Annotated, Any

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
    ValuesPerSymbol,
)


def doctor(
    bench: BenchName = "sim",
    experiment: ForExperiment = None,
    devices: Devices = None,
    snr_db: LinkSnr = None,
    values_per_symbol: ValuesPerSymbol = None,
    seed: OtherSeed = None,
    settings: Settings = None,
    bundle: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Also save a new zip for reporting a fault: versions, read-backs, logs, captures.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what a bench can do, and what would let it do more."""
    from testbed.tools.bench_config import bench_config
    from testbed.tools.bundle.writing import examine_into
    from testbed.tools.doctor import USUAL, Trial, examine

    config = bench_config(
        bench, experiment, devices, snr_db, seed, settings or (), values_per_symbol
    )
    trial = Trial(USUAL.snr_db if snr_db is None else snr_db, values_per_symbol or 2)
    report = examine_into(bundle, config, trial) if bundle else examine(config, trial)
    if bundle:
        report["bundle"] = str(bundle)
    if as_json:
        print_json(report)
    else:
        print(f"{_describe(report)}\nBench: {config.bench.label}")
        if bundle:
            print(f"Bundle: {bundle}")
    for check in report["checks"]:
        if check["status"] == "failed":
            print(f"error: {check['finding']}; {check['remedy']}", file=sys.stderr)
    if not report["ok"]:
        raise typer.Exit(1)


def _describe(report: dict[str, Any]) -> str:
    lines = []
    for check in report["checks"]:
        lines.append(f"{check['status']:8} {check['name']:13} {check['finding']}")
        if check["remedy"]:
            lines.append(f"{'':22} remedy: {check['remedy']}")
    for other in report["unheard"][1:]:
        lines += [
            f"{'failed':8} {'reachability':13} {other['finding']}",
            f"{'':22} remedy: {other['remedy']}",
        ]
    if report["predicted_nmse_db"] is not None:
        lines.append(
            f"\nPredicted error of a coherent sum of {report['devices']} devices at "
            f"{report['snr_db']:g} dB, with --values-per-symbol {report['values_per_symbol']}: "
            f"{_outcome(report['predicted_nmse_db'], report['predicted_shots_a_sum'])}; "
            f"noise alone gives {report['floor_db']:.1f} dB"
        )
    for rank, one in enumerate(report["improvements"]):
        outcome = _outcome(one["nmse_db"], one["shots_a_sum"])
        lines.append(f"{'Next' if rank else 'What would help most'}: {one['change']}: {outcome}")
    if report["ok"]:
        lines.append(
            f"Coherent schemes {'will' if report['coherent_ok'] else 'will not'} work here."
        )
    return "\n".join(lines)


def _outcome(nmse_db: float, shots: float) -> str:
    return f"{nmse_db:.1f} dB" + f" in {shots:.1f} shots" * (shots >= 1.05)
