"""The option of every verb that can keep its shots as SigMF."""

from typing import Annotated

import typer

CaptureShots = Annotated[
    str | None,
    typer.Option(
        "--capture",
        metavar="SHOTS",
        help="Keep the server's samples as SigMF: all, or purposes and rounds such as data,1-5. "
        "Stops at 1 GB unless given a limit, such as all,20GB.",
    ),
]
