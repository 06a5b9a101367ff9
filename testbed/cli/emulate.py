"""``testbed emulate``."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json, Seed, Settings, bench_alone
from testbed.core.errors import InputError


def emulate(
    kind: Annotated[str, typer.Argument(help="'pluto', 'usrp' (an N210), 'b210' or 'b200mini'.")],
    radios: Annotated[int, typer.Option(min=1, max=16, help="Radios besides the server's.")] = 3,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a bench file that uses them.")
    ] = None,
    seed: Seed = 0,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Serve emulated radios on this computer until Ctrl-C."""
    from testbed import plugins
    from testbed.core.config.writing import commented_toml

    serve = plugins.load("emulators", kind.lower())
    bench = bench_alone(
        f"emulated-{kind.lower()}", [f"bench.emulation.radios={radios}", *(settings or ())]
    )
    if out and out.exists():
        raise InputError(
            f"--out {out} exists already, and the addresses change at every start; "
            "delete it, or name a new file"
        )
    if out and not out.parent.is_dir():
        raise InputError(f"--out {out}: name a new file in a folder that exists")
    with serve(bench, seed) as rack:
        if out:
            text = commented_toml(rack.bench, "Emulated radios; good while they are being served.")
            out.write_text(text, encoding="utf-8")
        server, others = rack.bench.server.address, [spec.address for spec in rack.bench.radios]
        if as_json:
            print_json({"server": server, "radios": others})
        else:
            lines = (f"radio {index}: {address}" for index, address in enumerate(others))
            print(f"server: {server}", *lines, "Serving; Ctrl-C stops.", sep="\n", flush=True)
        signal.pause()
