"""``testbed keys``."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json
from testbed.core.errors import InputError


def keys(
    nodes: Annotated[
        list[str] | None, typer.Argument(help="The names of the nodes that you start by hand.")
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder to write the keys to.")
    ] = Path("keys"),
    as_json: Json = False,
) -> None:
    """Make keys for the controller and these nodes.

    A name that already has a .key file keeps its keys. If you have deleted that file to revoke
    them, the name gets a new pair.
    """
    from testbed.core.config.control import CONTROLLER, node_name
    from testbed.net.keys import PUBLIC, SECRET, make_keys

    try:
        names = [n if n == CONTROLLER else node_name(n) for n in map(str.lower, nodes or ())]
    except ValueError as error:
        raise InputError(str(error)) from error
    kept = {path.stem for path in out.glob(f"*{SECRET}")}
    # A new pair for the controller shuts out every node, so it must be asked for by name.
    written = make_keys(out, names if CONTROLLER in kept else [CONTROLLER, *names])
    anew = [path for path in written if path.suffix == SECRET and path.stem in kept]
    if as_json:
        print_json({"written": list(map(str, written)), "renewed": list(map(str, anew))})
        return
    for path in written:
        print(f"Wrote {path}{', in place of a revoked one; copy it anew' * (path in anew)}")
    if not (out / f"{CONTROLLER}{PUBLIC}").exists():
        print(f"{out} has no controller.key; `testbed keys controller` makes a new pair.")
    elif not written:
        print(f"{out} has all these keys already.")
    print(
        "The controller needs controller.key_secret and each node's .key, in its control.keys.\n"
        "A node needs controller.key and its own .key_secret, in its --keys."
    )
