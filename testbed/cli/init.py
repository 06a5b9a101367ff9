"""``testbed init``."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.core.errors import InputError


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write the two files.")] = Path(),
    experiment: Annotated[str, typer.Option(help="The experiment to start from.")] = "biased-ota",
    bench: Annotated[str, typer.Option(help="The bench, or example bench, to start from.")] = "sim",
) -> None:
    """Write a commented experiment.toml and bench.toml to edit."""
    from testbed.core.config.writing import commented_toml
    from testbed.experiment.catalog import (
        builtin_experiments,
        example_benches,
        load_bench,
        load_experiment,
    )

    example = example_benches().get(bench.lower())
    base = experiment.lower() if experiment.lower() in builtin_experiments() else None
    inherited = ("data.samples_per_device", "learning.gradient_bound") if base else ()
    texts = {
        folder / "experiment.toml": commented_toml(
            load_experiment(experiment), "What to learn.", base, inherited
        ),
        folder / "bench.toml": example.read_text(encoding="utf-8")
        if example
        else commented_toml(load_bench(bench), "What carries the sums."),
    }
    for path in texts:
        if path.exists():
            raise InputError(f"{path} exists already; move it, or name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")
            print(f"Wrote {path}")
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; name another") from error
