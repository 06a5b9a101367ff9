"""An experiment and a bench to edit, which suit each other and show every setting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.writing import Layout
from testbed.core.errors import InputError
from testbed.drivers.discovery import Found, discover
from testbed.drivers.pluto_options import PlutoOptions
from testbed.drivers.usrp_options import UsrpOptions
from testbed.settings import catalog
from testbed.settings.discovered import described, discovered_bench

FILE_NAMES = ("experiment.toml", "bench.toml")

_REFERENCE = Layout(reference=True, driver_options={"pluto": PlutoOptions, "usrp": UsrpOptions})
_OF_THE_BASES_TASK = ("data.samples_per_device", "learning.gradient_bound")
_HOW = "A setting behind '# ' shows its default. To use it, uncomment it and its [table]."


@dataclass(frozen=True)
class StartingFiles:
    texts: dict[str, str]
    """By file name."""
    notes: list[str]
    found: Sequence[Found] = ()


def starting_files(experiment_source: str, bench_source: str) -> StartingFiles:
    example = catalog.example_benches().get(bench_source.lower())
    bench = catalog.load_bench(str(example or bench_source))
    heading = ["What carries the sums."]
    if example:
        lines = example.read_text(encoding="utf-8").splitlines()
        heading = [line[2:] for line in takewhile(lambda line: line.startswith("#"), lines)]
    return _files(experiment_source, bench, heading, given_only=bool(example))


def discovered_files(experiment_source: str) -> StartingFiles:
    """This searches USB and the network, once the experiment is known to suit what it may find."""
    if (experiment := catalog.load_experiment(experiment_source)).array:
        raise InputError(
            f"--discover cannot see the shared clock that the array of {experiment.name} needs; "
            "choose another --experiment, or start from an example with --bench"
        )
    listing = discover()
    bench, notes = discovered_bench(listing)
    heading = ["The radios that `testbed init --discover` found:"]
    heading += [f"  {described(radio)}" for radio in listing.radios]
    files = _files(experiment_source, bench, [*heading, *notes], given_only=True)
    return StartingFiles(files.texts, [*notes, *files.notes], listing.radios)


def _files(
    experiment_source: str, bench: Bench, heading: list[str], given_only: bool
) -> StartingFiles:
    experiment = catalog.load_experiment(experiment_source)
    layout = _REFERENCE
    if experiment_source.lower() in catalog.builtin_experiments():
        layout = replace(layout, base=experiment_source.lower(), inherited=_OF_THE_BASES_TASK)
    texts = (
        layout.text(experiment, f"What to learn.\n{_HOW}"),
        replace(_REFERENCE, given_only=given_only).text(bench, "\n".join([*heading, _HOW])),
    )
    return StartingFiles(dict(zip(FILE_NAMES, texts, strict=True)), _notes(experiment, bench))


def _notes(experiment: Experiment, bench: Bench) -> list[str]:
    notes = []
    if experiment.array and bench.backend not in ("ideal", "sim"):
        stage = ", and a [stage]" if experiment.array.moves else ""
        notes.append(
            f"The array needs a server with {experiment.array.antennas} receive channels, as "
            f"server.options.rx_channels gives a USRP{stage}."
        )
    return notes
