"""``testbed design``."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json, Settings
from testbed.core.errors import InputError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Design a scheme's settings.")


@app.command("prescalers")
def prescalers(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE|EXPERIMENT",
            help="A JSON file of path gains and constants, a built-in experiment or a TOML file.",
        ),
    ],
    scheme: Annotated[
        str, typer.Option(help="The scheme to design: min-variance, zero-bias or optimized.")
    ] = "optimized",
    bench: Annotated[
        str | None,
        typer.Option(help="Measure an experiment's path gains on this bench; ideal by default."),
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Take path_gains_db from what `testbed calibrate --json` printed. They fade as "
            "the experiment says, unless --bench names radios with a physical channel.",
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="A seed in place of the experiment's.")] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Design pre-scalers, and give their convergence bound term by term."""
    from testbed.settings import catalog
    from testbed.settings.unread import require_read
    from testbed.tools.design import files as design_files
    from testbed.tools.design import prescalers as designing

    gains_from = str(calibration or source)
    if _is_case_file(source):
        if bench or calibration or settings or seed is not None:
            raise InputError(
                f"{source} holds the whole problem; "
                "--bench, --calibration, --seed and --set go with an experiment"
            )
        result = designing.design(scheme.strip().lower(), design_files.read_case(Path(source)))
    else:
        changes, bench_changes = catalog.assignments(settings or ())
        changes.append(catalog.Layer("--scheme", {"scheme": scheme}))
        if seed is not None:
            changes.append(catalog.Layer("--seed", {"seed": seed}))
        experiment = catalog.load_experiment(source, changes)
        carrier = catalog.load_bench(bench or "ideal", bench_changes)
        require_read([(experiment, carrier)])
        gains = (
            design_files.read_path_gains(calibration, experiment.devices) if calibration else None
        )
        result = designing.design_for_experiment(experiment, carrier, gains)
        if not calibration:
            result, gains_from = result | carrier.named(), f"the bench {carrier.label}"
        if not result["step_size_ok"]:
            print(
                f"warning: the bound holds only up to learning.step_size = "
                f"{result['largest_step_size']:.4g}, and it is {result['step_size']:.4g}",
                file=sys.stderr,
            )
    if as_json:
        print_json(result)
    else:
        print(f"{_describe(result)}\npath gains: from {gains_from}")


def _is_case_file(source: str) -> bool:
    """Any file but a TOML one, so that a pipe serves too."""
    from testbed.settings.catalog import builtin_experiments

    path = Path(source)
    if source.lower() in builtin_experiments() or path.suffix.lower() == ".toml":
        return False
    return path.exists() or bool(path.suffix)


def _describe(result: dict[str, Any]) -> str:
    from testbed.core.units import db

    lines = ["device  path gain (dB)  pre-scaler  transmits  participation"]
    keys = ("path_gains", "gamma", "transmit_probability", "participation")
    for device, row in enumerate(zip(*(result[key] for key in keys), strict=True)):
        gain, prescaler, chance, share = row
        lines.append(
            f"{device:6}  {db(gain):14.1f}  {prescaler:10.3e}  {chance:9.1%}  {share:13.4f}"
        )
    figures = [f"{key}: {value:.6g}" for key, value in result.items() if isinstance(value, float)]
    return "\n".join([*lines, "", *figures])
