"""``testbed inspect``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json
from testbed.core.errors import InputError

_A_MINUTES_SAMPLES = 10**9


def inspect(
    file: Annotated[
        Path,
        typer.Argument(help="The recording: SigMF, WAV, .npy, .npz, .mat, .sdriq or bare samples."),
    ],
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="PNG",
            help="Where to save the plot. The default is NAME.inspect.png in the current folder. "
            "An existing file is replaced only if it is an earlier plot.",
        ),
    ] = None,
    recording: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Which recording to read from an archive, a collection, an .npz or a .mat.",
        ),
    ] = None,
    whole: Annotated[
        bool,
        typer.Option(
            "--whole/--skim",
            help="Read every sample, or skim at most 2^26 in evenly spaced blocks. A skim's "
            "figures describe only its samples_examined, and it verifies no checksum.",
        ),
    ] = True,
    full_scale: Annotated[
        float | None,
        typer.Option(
            help="Full scale in the file's own numbers, such as 2048 for a Pluto's 12 bits in "
            "ci16_le."
        ),
    ] = None,
    datatype: Annotated[
        str | None,
        typer.Option(help="Read FILE as bare samples of this SigMF type, such as ci16_le."),
    ] = None,
    header_bytes: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=2**62,
            help="With --datatype, skip this many bytes, whatever the file begins with.",
        ),
    ] = None,
    sample_rate_hz: Annotated[
        float | None, typer.Option(help="The sample rate, for any format except SigMF.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a recording's level, clipping, DC and spectrum, and a shot's estimates."""
    from testbed.records.recording import open_recording
    from testbed.tools.inspection.findings import examine
    from testbed.tools.inspection.plot import check_plot_path, plot_findings
    from testbed.tools.inspection.text import as_text, printable

    for flag, value in (("--full-scale", full_scale), ("--sample-rate-hz", sample_rate_hz)):
        if value is not None and not 1e-6 <= value <= 1e12:
            raise InputError(f"{flag} must be a number from 1e-6 to 1e12")
    if header_bytes is not None and datatype is None:
        raise InputError("--header-bytes is for bare samples; give --datatype too")
    with open_recording(file, recording, datatype, sample_rate_hz, header_bytes) as opened:
        target = plot or Path(f"{printable(opened.name, most=60)}.inspect.png")
        check_plot_path(target)
        if whole and opened.count * opened.channels > _A_MINUTES_SAMPLES:
            print(f"reading {opened.count:,} samples; --skim gives a first look", file=sys.stderr)
        found = examine(opened, full_scale, whole)

    drawn = None
    if found.levels:
        try:
            plot_findings(found, target)
            drawn = str(target)
        except OSError as error:
            found.warnings.append(f"cannot write {target}: {error.strerror}; give another --plot")
    report = found.report() | {"plot": drawn}
    if as_json:
        print_json(report)
    else:
        print(as_text(report) + (f"\n\nPlot: {drawn}" if drawn else ""))
    for warning in found.warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    if found.damage:
        damage = f"{opened.where} is damaged: {'; '.join(found.damage)}"
        likely = found.likely_datatype
        remedy = f"Read it as {likely}" if likely else "Copy it again if you can"
        print(printable(f"error: {damage}. {remedy}"), file=sys.stderr)
        raise typer.Exit(2)
