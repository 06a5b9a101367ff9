"""Options that several verbs share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.core.errors import InputError

if TYPE_CHECKING:
    from testbed.core.config.bench import Bench

BenchName = Annotated[
    str, typer.Option("--bench", metavar="BENCH", help="A built-in bench or a TOML file.")
]
Force = Annotated[
    bool,
    typer.Option(
        "--force", help="Run on a bench that fails the check for coherence, or is too noisy."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Decides every random draw.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a setting, such as learning.step_size=0.1; the bench's start with 'bench.'.",
    ),
]


def bench_alone(source: str, settings: Sequence[str] | None) -> "Bench":
    """The bench for a verb that takes no experiment."""
    from testbed.settings.catalog import assignments, load_bench

    others, changes = assignments(settings or ())
    if others:
        raise InputError(
            f"{others[0].origin}: this command takes no experiment; "
            "the bench's settings start with 'bench.'"
        )
    return load_bench(source, changes)
