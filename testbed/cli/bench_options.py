"""Options of the verbs that open a bench as a run or a link test would."""

from typing import Annotated

import typer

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
LinkSnr = Annotated[
    float | None,
    typer.Option("--snr-db", min=-20, max=60, help="Set the bench up as link-test does instead."),
]
OtherSeed = Annotated[
    int | None, typer.Option("--seed", min=0, max=2**63 - 1, help="In place of the experiment's.")
]
