"""``testbed node``."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from testbed.core.errors import InputError


def node(
    name: Annotated[str, typer.Argument(help="As in the bench's control.manual_nodes.")],
    controller: Annotated[str, typer.Option(help="Its address, as tcp://HOST:PORT.")],
    keys: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Holds controller.key and this node's .key_secret."),
    ] = None,
    data_folder: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="This node's own data, in place of data.folder."),
    ] = None,
    channel_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="This node's copy of channel.file, for an overlay."),
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="REFERENCE", help="Code that an experiment may have this node load."),
    ] = None,
    allow_radio: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="A radio that it may open; * matches any text."),
    ] = None,
    allow_stage: Annotated[
        list[str] | None,
        typer.Option(metavar="PORT", help="A stage that it may move; * matches any text."),
    ] = None,
    allow_download: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A data.mirror from which it may fetch MNIST."),
    ] = None,
    allow_gradients: Annotated[
        bool,
        typer.Option(
            "--allow-gradients",
            help="Hand the controller gradients of its own data, which can give the samples away.",
        ),
    ] = False,
    safety: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A [safety] table that holds whatever the bench says."),
    ] = None,
    no_transmit: Annotated[
        bool, typer.Option("--no-transmit", help="Never transmit, whatever the bench says.")
    ] = False,
    stay: Annotated[
        bool, typer.Option("--stay", help="Serve run after run, as a service does.")
    ] = False,
) -> None:
    """Start one of a bench's control.manual_nodes by hand, on this or another computer."""
    from testbed.core.config.control import node_name
    from testbed.net.connection import Address
    from testbed.net.keys import ClientKeys
    from testbed.plugins.imports import restrict

    try:
        name = node_name(name.strip().lower())
    except ValueError as error:
        raise InputError(str(error)) from error
    address = Address.checked(controller, ClientKeys.read(keys, name) if keys else None)
    if data_folder and not data_folder.is_dir():
        raise InputError(f"--data-folder {data_folder}: there is no such folder")
    if channel_file and not channel_file.is_file():
        raise InputError(f"--channel-file {channel_file}: there is no such file")
    restrict(allow or ())

    from testbed.node.agent import Agent
    from testbed.node.grants import Grants
    from testbed.node.limits import NO_TRANSMIT, Limits
    from testbed.node.process import serve

    limits = Limits.read(safety) if safety else None
    allowed = allow_radio or (), allow_stage or (), allow_download or ()
    grants = Grants(*allowed, allow_gradients, channel_file and channel_file.resolve())
    make_agent = partial(Agent, data_folder.resolve() if data_folder else None, grants)
    serve(name, address, make_agent, NO_TRANSMIT if no_transmit else limits, stay)
