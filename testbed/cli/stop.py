"""``testbed stop``."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.options import Settings, bench_alone
from testbed.core.errors import BenchError, InputError, UserFacingError

if TYPE_CHECKING:
    from testbed.control.line import Address
    from testbed.core.config.bench import Bench, RadioSpec


def stop(
    bench: Annotated[
        str | None,
        typer.Option(
            "--bench",
            metavar="BENCH",
            help="Only this bench's run. If there is none, turn down its radios directly.",
        ),
    ] = None,
    controller: Annotated[
        str | None, typer.Option(help="A run on another computer, as tcp://HOST:PORT.")
    ] = None,
    keys: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For --controller: this computer's keys.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Silence every radio and stop every stage of your runs on this computer, and end them."""
    from testbed.control.keys import ClientKeys
    from testbed.control.line import Address
    from testbed.control.stopping import local_runs

    if (controller and bench) or (keys and not controller) or (settings and not bench):
        raise InputError("give --controller with its --keys, or --bench with its --set, or neither")
    chosen = bench_alone(bench, settings) if bench else None
    if controller:
        runs = [Address.checked(controller, ClientKeys.read_any(keys) if keys else None)]
    else:
        runs = local_runs(chosen.name if chosen else None)
    steps = [partial(_stop, run) for run in runs]
    if not runs:
        which = f" of {chosen.name}" if chosen else ""
        print(f"No run{which} is going on this computer; for one elsewhere, give --controller.")
        if chosen:
            steps = [partial(_silence, spec, chosen) for spec in _own_radios(chosen)]
    # All at once: a silent node or an unplugged radio must not keep the others on the air.
    with ThreadPoolExecutor(len(steps) or 1) as pool:
        outcomes = [pool.submit(step) for step in steps]
    problems = []
    for outcome in outcomes:
        try:
            print(outcome.result())
        except UserFacingError as error:
            problems.append(str(error))
    if problems:
        raise BenchError("\n".join(problems))


def _stop(run: "Address") -> str:
    from testbed.control.session import printable
    from testbed.control.stopping import label, stop_run

    report = stop_run(run)
    silent = printable(", ".join(report.silenced)) or "none"
    said = f"Stopped the run at {label(run)}. Silent nodes: {silent}."
    if report.unconfirmed:
        raise BenchError(
            f"{said} But {printable(', '.join(report.unconfirmed))} did not confirm; "
            "the lease is over, but check those radios"
        )
    return said


def _own_radios(bench: "Bench") -> "list[RadioSpec]":
    """A node started by hand may be on another computer, where an address means another radio."""
    specs = {"server": bench.server} | {f"devices-{k}": s for k, s in enumerate(bench.radios)}
    manual = bench.control.manual_nodes
    return [spec for name, spec in specs.items() if spec and (spec.node or name) not in manual]


def _silence(spec: "RadioSpec", bench: "Bench") -> str:
    from testbed.control.stopping import silence_radio

    silence_radio(spec, bench)
    return f"Turned down {spec.address}."
