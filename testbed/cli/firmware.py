"""``testbed firmware``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.options import Json, Settings, bench_alone


def firmware(
    bench: Annotated[str, typer.Argument(help="A bench file that lists radios.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("firmware"),
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Write each radio's settings files. Nothing is flashed, and no radio is contacted."""
    from testbed.drivers.firmware import bench_files
    from testbed.records.run_folder import claim

    files = bench_files(bench_alone(bench, settings))
    claim(out, "README.txt")
    for name, text in files.items():
        path = out / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
        if text.startswith("#!"):
            path.chmod(0o755)
    written = [str(out / name) for name in files]
    print(json.dumps({"written": written}) if as_json else "\n".join(f"Wrote {w}" for w in written))
