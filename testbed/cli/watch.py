"""``testbed watch``."""

import os
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json


def watch(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run that is going, stopped or finished.")
    ],
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 takes any free one.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Serve a live page of a run, on this computer, until Ctrl-C."""
    from testbed.watch.server import WatchServer
    from testbed.watch.view import RunView

    with WatchServer(RunView(folder), port) as server:
        if as_json:
            print_json({"url": server.url, "folder": str(folder)})
        else:
            print(f"Open {server.url} in a browser; Ctrl-C stops.", flush=True)
        os.nice(10)  # A run on this computer comes first.
        server.serve_forever()
