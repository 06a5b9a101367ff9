"""An experiment and a bench to edit, which suit each other and show every setting."""

from dataclasses import dataclass, replace
from itertools import takewhile

from testbed.codings.guarded import declared_access
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.references import is_reference
from testbed.core.config.writing import Layout
from testbed.core.errors import InputError
from testbed.drivers.pluto_options import PlutoOptions
from testbed.drivers.usrp_options import UsrpOptions
from testbed.settings import catalog

_REFERENCE = Layout(reference=True, driver_options={"pluto": PlutoOptions, "usrp": UsrpOptions})
_OF_THE_BASES_TASK = ("data.samples_per_device", "learning.gradient_bound")
_HOW = "A setting behind '# ' shows its default. To use it, uncomment it and its [table]."


@dataclass(frozen=True)
class StartingFiles:
    texts: dict[str, str]
    """By file name."""
    notes: list[str]


def starting_files(experiment_source: str, bench_source: str) -> StartingFiles:
    example = catalog.example_benches().get(bench_source.lower())
    bench = catalog.load_bench(str(example or bench_source))
    heading = ["What carries the sums."]
    if example:
        lines = example.read_text(encoding="utf-8").splitlines()
        heading = [line[2:] for line in takewhile(lambda line: line.startswith("#"), lines)]
    experiment, notes = _suited(catalog.load_experiment(experiment_source), bench)
    layout = _REFERENCE
    if experiment_source.lower() in catalog.builtin_experiments():
        layout = replace(layout, base=experiment_source.lower(), inherited=_OF_THE_BASES_TASK)
    texts = {
        "experiment.toml": layout.text(experiment, f"What to learn.\n{_HOW}"),
        "bench.toml": replace(_REFERENCE, given_only=bool(example)).text(
            bench, "\n".join([*heading, _HOW])
        ),
    }
    return StartingFiles(texts, notes)


def _suited(experiment: Experiment, bench: Bench) -> tuple[Experiment, list[str]]:
    notes = []
    if bench.clock == "free" and _is_built_in_and_coherent(experiment.scheme):
        if experiment.array:
            raise InputError(
                f"--bench {bench.name} has free-running clocks, and the array of {experiment.name} "
                "is aimed for coherent sums; choose a bench with a shared clock, or another "
                "--experiment"
            )
        notes.append("The scheme is non-coherent, since these radios share no clock.")
        experiment = experiment.model_copy(update={"scheme": "non-coherent"})
    if experiment.array and bench.backend not in ("ideal", "sim"):
        notes.append(
            f"The array needs a server with {experiment.array.antennas} receive channels, as "
            "server.options.rx_channels gives a USRP, and a [stage]."
        )
    return experiment, notes


def _is_built_in_and_coherent(scheme: str) -> bool:
    return not is_reference(scheme) and declared_access(scheme) == "coherent"
