"""``testbed link-test``."""

import math
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.link_watch import show_readings, warn
from testbed.cli.options import (
    BenchName,
    CaptureShots,
    Json,
    Seed,
    Settings,
    ValuesPerSymbol,
    bench_alone,
)
from testbed.core.errors import InputError


def link_test(
    bench: BenchName = "sim",
    devices: Annotated[int, typer.Option(min=1, max=1000, help="Devices in the sum.")] = 10,
    snr_db: Annotated[
        float, typer.Option(min=-20, max=60, help="Each device's SNR on a subcarrier.")
    ] = 20.0,
    shots: Annotated[
        int | None,
        typer.Option(
            min=1, max=1_000_000, help="Sums to average, 20 by default; with --watch, to show."
        ),
    ] = None,
    watch: Annotated[
        bool,
        typer.Option(
            "--watch",
            help="Repeat until Ctrl-C, with a line for each sum and every radio's level. "
            "Gains that you save in the bench's file meanwhile take effect.",
        ),
    ] = False,
    values_per_symbol: ValuesPerSymbol = None,
    non_coherent: Annotated[
        bool, typer.Option("--non-coherent", help="Add energies, which needs no steady phase.")
    ] = False,
    server_antennas: Annotated[
        int | None,
        typer.Option(min=1, max=64, help="Fixed antennas; the SNR is behind their beam."),
    ] = None,
    seed: Seed = 0,
    settings: Settings = None,
    capture: CaptureShots = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the captures.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure how well a bench adds Gaussian vectors."""
    from testbed.core.config.experiment import Experiment, Link
    from testbed.link.capture_choice import choose_captures
    from testbed.records.run_folder import require_unused
    from testbed.settings.unread import require_read
    from testbed.tools.link_test import link_test as measure
    from testbed.tools.link_test import link_test_config
    from testbed.tools.link_watch import EditedBench, readings

    if math.isnan(snr_db):
        raise InputError("--snr-db must be a number from -20 to 60")
    if non_coherent and values_per_symbol:
        raise InputError("--values-per-symbol has no effect with --non-coherent; remove it")
    chosen = bench_alone(bench, settings)
    served = Experiment(link=Link(server_antennas=server_antennas))
    require_read([(served, chosen)], "capture" if capture else "run")
    if watch:
        if capture or out:
            raise InputError("--watch keeps no captures; leave out --capture and --out")
        edited = EditedBench(lambda: bench_alone(bench, settings), warn)
        link = devices, snr_db, seed, values_per_symbol or 2, server_antennas
        each = readings(
            edited, lambda now: link_test_config(now, *link), snr_db, not non_coherent, warn
        )
        print(f"Bench: {chosen.label}; Ctrl-C stops.", flush=True)
        with closing(each):
            return show_readings(each, shots, as_json)
    shots = shots or 20
    choice = choose_captures(capture, chosen)
    if (choice is None) != (out is None):
        raise InputError("--capture and --out go together, as in --capture data --out captures")
    if out:
        require_unused(out)
    captures = (choice, out) if choice and out else None
    sums = values_per_symbol or 2, not non_coherent, server_antennas
    result = measure(chosen, devices, snr_db, shots, seed, captures, *sums)
    for warning in result["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    if as_json:
        print_json(result)
    else:
        floor = "noise and cross terms give" if non_coherent else "noise alone gives"
        print(
            f"Error of the sum: {result['nmse_db']:.2f} dB; {floor} "
            f"{result['floor_db']:.2f} dB ({shots} shots, {len(result['repeats'])} repeated)"
        )
        if non_coherent:
            print(f"Gain of the sum: {result['gain']:.3f}; it should be 1")
        print(f"Bench: {chosen.label}")
    if result["failed_shots"]:
        print(
            f"error: {result['failed_shots']} of {shots} shots failed their checks on every "
            f"repeat: {result['cause']}",
            file=sys.stderr,
        )
        raise typer.Exit(1)
