"""The ``testbed`` command. Each verb is a thin module that imports its work only when called."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated, NoReturn

import typer

from testbed import __version__
from testbed.cli import (
    calibrate,
    channels,
    design,
    design_array,
    doctor,
    emulate,
    figure,
    firmware,
    init,
    inspect,
    keys,
    link_test,
    listing,
    node,
    report,
    reproduce,
    resume,
    run,
    stage,
    stop,
    sweep,
    twin,
    watch,
)
from testbed.cli.json_output import only_json, print_json, wants_json
from testbed.core.errors import UserFacingError, printable
from testbed.processes.children import collect_less, reserve_stdout, unwind_on_termination

typer.core.HAS_RICH = False  # Else its plain help escapes brackets for Rich.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run.run)
app.command("resume")(resume.resume)
app.command("watch")(watch.watch)
app.command("sweep")(sweep.sweep)
app.command("report")(report.report)
app.command("figure")(figure.figure)
app.command("channels")(channels.channels)
app.command("link-test")(link_test.link_test)
app.command("calibrate")(calibrate.calibrate)
app.command("twin")(twin.twin)
app.command("doctor")(doctor.doctor)
app.command("inspect")(inspect.inspect)
design.app.command("array")(design_array.array)
app.add_typer(design.app, name="design")
app.command("reproduce")(reproduce.reproduce)
app.add_typer(stage.app, name="stage")
app.command("init")(init.init)
app.command("list")(listing.list_names)
app.command("node")(node.node)
app.command("keys")(keys.keys)
app.command("stop")(stop.stop)
app.command("emulate")(emulate.emulate)
app.command("firmware")(firmware.firmware)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Over-the-air federated learning, on simulated or real radios."""


def main() -> None:
    # NumPy's matrices are small here, and its idle threads would spin on torch's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
        if wants_json(sys.argv):
            sys.stdout = reserve_stdout()
    collect_less()
    unwind_on_termination()
    signal.signal(signal.SIGINT, _interrupted)
    run_command(sys.argv[1:])


def run_command(arguments: Sequence[str]) -> None:
    """It ends in ``SystemExit``, with the command's status."""
    try:
        with only_json() if wants_json(arguments) else nullcontext():
            app(arguments, prog_name="testbed")
    except UserFacingError as error:
        _fail(str(error), error.exit_status, arguments)
    except OSError as error:
        _fail(f"{error.filename or 'the system reports'}: {error.strerror or error}", 1, arguments)


def _interrupted(_number: int, _frame: object) -> None:
    """A second Ctrl-C leaves at once. That is safe: nodes silence themselves when we are gone."""
    signal.signal(signal.SIGINT, lambda *_: os._exit(128 + signal.SIGINT))
    raise KeyboardInterrupt


def _fail(message: str, status: int, arguments: Sequence[str]) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    if wants_json(arguments):
        print_json({"error": message})
    sys.exit(status)
