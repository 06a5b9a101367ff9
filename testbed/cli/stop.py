"""``testbed stop``."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json, Settings, bench_alone
from testbed.core.errors import BenchError, InputError, UserFacingError, one_line, printable

if TYPE_CHECKING:
    from testbed.core.config.bench import Bench, RadioSpec
    from testbed.net.connection import Address

Step = Callable[[], str]
_NO_RUN = "No run of {} is going on this computer; for one elsewhere, give --controller."


def stop(
    bench: Annotated[
        str | None,
        typer.Option(
            "--bench",
            metavar="BENCH",
            help="Stop only the runs of this bench. If none was started from this file, also "
            "turn down its idle radios.",
        ),
    ] = None,
    controller: Annotated[
        str | None,
        typer.Option(help="Stop the run on another computer at this address, as tcp://HOST:PORT."),
    ] = None,
    keys: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="With --controller, a folder with any key that the run admits."
        ),
    ] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Silence every radio and stop every stage of your runs on this computer, and end them."""
    from testbed.net.connection import Address
    from testbed.net.keys import ClientKeys
    from testbed.net.stopping import foreign_runs, label, local_runs

    if (controller and bench) or (keys and not controller) or (settings and not bench):
        raise InputError("give --controller with its --keys, or --bench with its --set, or neither")
    steps: list[Step]
    if controller:
        run = Address.checked(controller, ClientKeys.read_any(keys) if keys else None)
        steps = [partial(_stop, run)]
    elif bench:
        steps = _steps_for(bench, settings)
    else:
        steps = [partial(_stop, run) for run in local_runs(None)]
        steps = steps or [partial(_NO_RUN.format, "yours")]
        foreign = "The run at {} is another user's, and goes on."
        steps += [partial(foreign.format, label(run)) for run in foreign_runs(None)]
    # All at once: a silent node or an unplugged radio must not keep the others on the air.
    with ThreadPoolExecutor(len(steps) or 1) as pool:
        outcomes = [pool.submit(step) for step in steps]
    said, problems = [], []
    for outcome in outcomes:
        try:
            said.append(printable(outcome.result()))
        except UserFacingError as error:
            problems.append(str(error))
    if not as_json:
        print(*said, sep="\n", end="\n" if said else "")
    if problems:
        raise BenchError("\n".join(problems))
    if as_json:
        print_json({"report": said})


def _steps_for(source: str, settings: list[str] | None) -> list[Step]:
    """Stop the runs of this file or on its radios, and turn down the radios that no run holds."""
    from testbed.net import marks
    from testbed.net.stopping import foreign_runs, local_runs
    from testbed.settings.catalog import builtin_benches

    files = [] if source.lower() in builtin_benches() else [Path(source).absolute()]
    started = [run for file in files for run in local_runs(marks.file_mark(file))]
    try:
        bench = bench_alone(source, settings)
    except InputError:
        # A file that has been spoilt or deleted since must not keep its run on the air.
        if not started:
            raise
        return [partial(_stop, run) for run in started]
    key = marks.bench_key(bench, *map(str, files))
    runs = local_runs(key)
    steps: list[Step] = [partial(_stop, run) for run in runs]
    if started:
        return steps
    if not runs:
        steps += [partial(_refuse, run) for run in foreign_runs(key)]
    if not steps:
        steps = [partial(_NO_RUN.format, one_line(source if files else bench.name))]
    own = [spec for host, spec in marks.hosted_radios(bench) if not host]
    free = [spec for spec in own if not local_runs(marks.own_radio_mark(spec))]
    return steps + [partial(_silence, spec, bench) for spec in free]


def _stop(run: "Address") -> str:
    from testbed.net.stopping import label, stop_run

    report = stop_run(run)
    silent = one_line(", ".join(report.silenced)) or "none"
    said = f"Stopped the run at {label(run)}. Silent nodes: {silent}."
    if report.unconfirmed:
        raise BenchError(
            f"{said} But {one_line(', '.join(report.unconfirmed))} did not confirm; "
            "the lease is over, but check those radios"
        )
    return said


def _refuse(run: "Address") -> str:
    from testbed.net.stopping import label

    raise BenchError(f"the run at {label(run)} is another user's; ask them, or root")


def _silence(spec: "RadioSpec", bench: "Bench") -> str:
    from testbed.drivers.opening import silence_radio

    silence_radio(spec, bench)
    return f"Turned down {spec.address}."
