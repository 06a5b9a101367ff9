"""``testbed keys``."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.core.errors import InputError


def keys(
    nodes: Annotated[
        list[str] | None, typer.Argument(help="The nodes that you start by hand.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The keys' folder.")] = Path("keys"),
) -> None:
    """Make keys for the controller and these nodes. Keys that exist are kept."""
    from testbed.control.keys import make_keys
    from testbed.core.config.control import CONTROLLER, node_name

    try:
        names = [node_name(name) for name in map(str.lower, nodes or ()) if name != CONTROLLER]
    except ValueError as error:
        raise InputError(str(error)) from error
    written = make_keys(out, [CONTROLLER, *names])
    for path in written:
        print(f"Wrote {path}")
    if not written:
        print(f"{out} has all these keys already.")
    print(
        "The controller needs controller.key_secret and each node's .key, in its control.keys.\n"
        "A node needs controller.key and its own .key_secret, in its --keys."
    )
