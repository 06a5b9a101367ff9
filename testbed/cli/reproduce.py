"""``testbed reproduce``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json, Settings
from testbed.core.errors import InputError


def reproduce(
    experiment: Annotated[str, typer.Argument(help="A built-in experiment or a TOML file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the results.")],
    quick: Annotated[
        bool, typer.Option("--quick", help="Fewer trials and cases, in a minute or two.")
    ] = False,
    baselines: Annotated[
        bool,
        typer.Option(
            "--baselines",
            help="Compare the experiment's scheme with all others, as `reproduce baselines` does.",
        ),
    ] = False,
    seed: Annotated[int | None, typer.Option(help="A seed in place of the experiment's.")] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Redraw a paper's figures, and put each of its claims beside what is measured."""
    from testbed.experiment.reproduce.claims import counts, write_claims
    from testbed.records.run_folder import require_unused
    from testbed.settings.catalog import Layer, assignments, load_bench, load_experiment
    from testbed.settings.unread import require_read

    changes, bench_changes = assignments(settings or ())
    if bench_changes:
        raise InputError(
            f"{bench_changes[0].origin}: a reproduction chooses its own benches; "
            "use `testbed run` to try another"
        )
    if seed is not None:
        changes.append(Layer("--seed", {"seed": seed}))
    chosen = load_experiment(experiment, changes)
    baselines |= chosen.given.built_in == "baselines"
    require_read([(chosen, load_bench("sim"))], "compare" if baselines else "reproduce")
    require_unused(out)

    on_sim = baselines or chosen.array is None
    benches = [load_bench(name) for name in ["ideal", *["sim"] * on_sim]]
    if baselines:
        from testbed.experiment.reproduce.baselines import reproduce as study
    elif chosen.array is None:
        from testbed.experiment.reproduce.biased_ota import reproduce as study
    else:
        from testbed.experiment.reproduce.movable_antenna import reproduce as study

    claims = study(chosen, out, quick, lambda stage: print(stage, file=sys.stderr))
    write_claims(out, claims)
    count = counts(claims)
    if as_json:
        records = [claim.record() for claim in claims]
        named = [bench.named() for bench in benches]
        print_json({"folder": str(out), "benches": named, "claims": records, "counts": count})
        return
    for claim in claims:
        print(f"{claim.verdict if claim.holds else claim.verdict.upper()}  {claim.claim}")
        print(f"       paper: {claim.paper}; measured: {claim.measured}")
    print(f"Bench: {', '.join(bench.label for bench in benches)}")
    held, unmeasured = count["holds"], count["not measured"]
    rest = f", and {unmeasured} more could not be measured" if unmeasured else ""
    print(
        f"{held} of {held + count['fails']} claims hold{rest}. "
        f"Figures, tables and claims.json: {out}"
    )
