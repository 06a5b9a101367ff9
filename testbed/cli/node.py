"""``testbed node``."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from testbed.core.errors import InputError


def node(
    name: Annotated[
        str, typer.Argument(help="The node's name, as in the bench's control.manual_nodes.")
    ],
    controller: Annotated[str, typer.Option(help="The controller's address, as tcp://HOST:PORT.")],
    keys: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The folder with controller.key and this node's .key_secret."
        ),
    ] = None,
    data_folder: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="This node's own data, in place of the experiment's: the IDX files in this "
            "folder, or the NPZ file there that data.file names. Without this flag the node "
            "reads no data folder or file.",
        ),
    ] = None,
    channel_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="This node's copy of channel.file, which each node of an overlay reads.",
        ),
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REFERENCE",
            help="A task, model, client, data set, channel, driver or scheme with a coding of "
            "your own, such as /lab/net.py:Net, that a run may load and call with the "
            "experiment's options. Whatever it imports runs too.",
        ),
    ] = None,
    allow_radio: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ADDRESS",
            help="A radio that the node may open. * matches any text, as in 'ip:127.*' for "
            "emulated Plutos. Your own simulated medium needs no flag.",
        ),
    ] = None,
    allow_stage: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PORT",
            help="A stage that the node may move, within the lengths and speeds of the bench's "
            "[stage]. * matches any text.",
        ),
    ] = None,
    allow_download: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            help="A data.mirror from which the node may fetch MNIST, always into its own cache.",
        ),
    ] = None,
    allow_gradients: Annotated[
        bool,
        typer.Option(
            "--allow-gradients",
            help="Let the controller have gradients of this node's own data, which can give the "
            "samples away.",
        ),
    ] = False,
    safety: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A file with this node's own [safety] table. The stricter of its limits and the "
            "bench's apply.",
        ),
    ] = None,
    no_transmit: Annotated[
        bool, typer.Option("--no-transmit", help="Never transmit, whatever the bench says.")
    ] = False,
    stay: Annotated[
        bool,
        typer.Option(
            "--stay",
            help="Serve one run after another, as firmware_configs/systemd/testbed-node@.service "
            "does.",
        ),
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
