"""``testbed init``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json
from testbed.core.errors import InputError


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write the two files.")] = Path(),
    experiment: Annotated[str, typer.Option(help="The experiment to start from.")] = "biased-ota",
    bench: Annotated[
        str | None, typer.Option(help="The bench, or example bench, to start from; sim by default.")
    ] = None,
    discover: Annotated[
        bool,
        typer.Option(
            "--discover",
            help="Look for radios on USB and the network, and write their bench. Nothing is "
            "transmitted.",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a commented experiment.toml and bench.toml to edit."""
    from testbed.settings.discovered import described
    from testbed.settings.starting_files import FILE_NAMES, discovered_files, starting_files

    if discover and bench is not None:
        raise InputError("--discover writes the bench of the radios that it finds; drop --bench")
    for name in FILE_NAMES:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already; move it, or name another folder")
    if discover:
        files = discovered_files(experiment)
    else:
        files = starting_files(experiment, "sim" if bench is None else bench)
    texts = {folder / name: text for name, text in files.texts.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; name another") from error
    if as_json:
        found = {"radios": list(map(asdict, files.found))} if discover else {}
        print_json({"written": list(map(str, texts)), "notes": files.notes} | found)
    else:
        lines = [f"Found {described(radio)}" for radio in files.found]
        print(*lines, *(f"Wrote {path}" for path in texts), *files.notes, sep="\n")
