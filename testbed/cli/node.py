"""``testbed node``."""

from typing import Annotated

import typer


def node(
    name: Annotated[str, typer.Argument(help="'server', or 'devices-0', 'devices-1' and so on.")],
    controller: Annotated[str, typer.Option(help="Its address, as tcp://127.0.0.1:PORT.")],
) -> None:
    """Start one of a bench's control.manual_nodes by hand, for one run."""
    from testbed.control.node import serve

    serve(name.lower(), controller)
