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
CaptureShots = Annotated[
    str | None,
    typer.Option(
        "--capture",
        metavar="SHOTS",
        help="Keep the server's samples as SigMF: all, or purposes and rounds such as data,1-5. "
        "Stops at 1 GB unless given a limit, such as all,20GB.",
    ),
]

# For the verbs that open a bench as a run or a link test would.
ForExperiment = Annotated[
    str | None,
    typer.Option(
        "--experiment",
        metavar="EXPERIMENT",
        help="Set the bench up as this experiment's run will; biased-ota by default.",
    ),
]
Devices = Annotated[
    int | None, typer.Option(min=1, max=1000, help="In place of the experiment's devices.")
]
ValuesPerSymbol = Annotated[
    int | None,
    typer.Option(
        min=1, max=2, help="Of the link test; 2 if not given. Free clocks do better with 1."
    ),
]
LinkSnr = Annotated[
    float | None,
    typer.Option("--snr-db", min=-20, max=60, help="Set the bench up as link-test does instead."),
]
OtherSeed = Annotated[
    int | None, typer.Option("--seed", min=0, max=2**63 - 1, help="In place of the experiment's.")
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
