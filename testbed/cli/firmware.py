"""``testbed firmware``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json, Settings, bench_alone


def firmware(
    bench: Annotated[str, typer.Argument(help="A bench file that lists radios.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("firmware"),
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Write each radio's settings files. Nothing is flashed, and no radio is contacted."""
    from testbed.drivers.firmware import bench_files, bench_warnings
    from testbed.records.run_folder import claim

    chosen = bench_alone(bench, settings)
    files, warnings = bench_files(chosen), bench_warnings(chosen)
    claim(out, "README.txt")
    for name, text in files.items():
        path = out / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
        if text.startswith("#!"):
            path.chmod(0o755)
    written = [str(out / name) for name in files]
    if as_json:
        print_json({"written": written, "warnings": warnings})
    else:
        print("\n".join(f"Wrote {path}" for path in written))
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
