"""``testbed twin``."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json
from testbed.core.errors import InputError


def twin(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="What `testbed calibrate --out` wrote.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new bench file.")] = Path(
        "twin.toml"
    ),
    force: Annotated[bool, typer.Option("--force", help="Replace that file.")] = False,
    as_json: Json = False,
) -> None:
    """Write a simulated bench from a calibration's measurements."""
    from testbed.tools.twin.building import Twin
    from testbed.tools.twin.report import read_report

    made = Twin.of(read_report(folder))
    _write(out, made.text(), force)
    sources = {one: made.keys(one) for one in ("measured", "reported", "declared", "assumed")}
    radios = len(made.report.radios)
    if as_json:
        about = {"written": str(out), "bench": made.name, "radios": radios}
        print_json(about | sources | {"figures": made.figures()})
        return
    print(f"Wrote {out}: a {made.name}, with {radios} radio{'s' * (radios > 1)} and the server's")
    names = dict.fromkeys(key.rpartition(".")[2] for key in sources["measured"])
    print(f"Measured: {', '.join(names) or 'nothing'}\nStill assumed:")
    for key, why in made.assumptions().items():
        print(f"  {key}: {why}")


def _write(path: Path, text: str, replace: bool) -> None:
    from testbed.records.run_folder import write_whole

    if path.is_dir():
        raise InputError(f"{path} is a folder; give --out a file, such as {path / 'twin.toml'}")
    if path.exists() and not replace:
        raise InputError(f"{path} exists already; give --out another file, or add --force")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, text.encode())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another --out") from error
