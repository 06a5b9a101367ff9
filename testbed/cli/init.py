"""``testbed init``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.options import Json
from testbed.core.errors import InputError


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write the two files.")] = Path(),
    experiment: Annotated[str, typer.Option(help="The experiment to start from.")] = "biased-ota",
    bench: Annotated[str, typer.Option(help="The bench, or example bench, to start from.")] = "sim",
    as_json: Json = False,
) -> None:
    """Write a commented experiment.toml and bench.toml to edit."""
    from testbed.settings.starting_files import starting_files

    files = starting_files(experiment, bench)
    texts = {folder / name: text for name, text in files.texts.items()}
    for path in texts:
        if path.exists():
            raise InputError(f"{path} exists already; move it, or name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; name another") from error
    if as_json:
        print(json.dumps({"written": list(map(str, texts)), "notes": files.notes}))
    else:
        print(*(f"Wrote {path}" for path in texts), *files.notes, sep="\n")
