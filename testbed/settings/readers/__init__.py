"""When each setting is read. One that is not named here always is."""

from collections.abc import Iterator

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import BUILT_IN_TASKS
from testbed.plugins.options import OPTION_TABLES, Options
from testbed.settings.readers.array import of_the_array
from testbed.settings.readers.bench import of_backends, of_simulated_radios
from testbed.settings.readers.channel import of_the_channel
from testbed.settings.readers.condition import (
    THE_COMMAND,
    Condition,
    Use,
    keys_of,
    needs,
)

__all__ = ["Condition", "Use", "conditions"]


def conditions(experiment: Experiment, bench: Bench, use: Use) -> Iterator[Condition]:
    if use == "reproduce":
        yield _of_a_reproduction(experiment)
    else:
        yield from _of_the_options(experiment)
    if use == "compare":
        yield Condition(False, ["thresholds"], [THE_COMMAND], "on a reproduction")
    if use in ("reproduce", "compare"):
        experiment = experiment.model_copy(update={"scheme": "every one"})
    yield from of_backends(experiment, bench, use)
    yield from _of_the_task(experiment)
    yield from of_the_channel(experiment, bench)
    yield from of_the_array(experiment, bench, use)
    yield from of_simulated_radios(experiment, bench, use)
    # A run without the air is the reference for runs with it, and takes the same settings.
    yield Condition(
        experiment.scheme != "error-free",
        [
            "link",
            "channel",
            "interferer",
            "array",
            *keys_of("bench", "simulation modem stage timing clock"),
        ],
        [],
        "on the scheme 'error-free', which does not use the air",
        only_if_varied=True,
    )


def _of_the_options(experiment: Experiment) -> Iterator[Condition]:
    for table, other in (OPTION_TABLES, OPTION_TABLES[::-1]):
        for name in getattr(experiment, table):
            if (options := Options.of(experiment.scheme, table)).takes(name):
                continue
            unless = f"on the scheme '{experiment.scheme}', which takes "
            if Options.of(experiment.scheme, other).takes(name):
                unless += f"it as {other}.{name}"
            else:
                unless += f"{', '.join(options.names) or 'nothing'} there"
            yield Condition(False, [f"{table}.{name}"], [], unless)


def _of_the_task(experiment: Experiment) -> Iterator[Condition]:
    data, learning = experiment.data, experiment.learning
    for partition, key in (("dirichlet", "concentration"), ("shards", "shards_per_device")):
        yield needs(
            data.partition == partition, [f"data.{key}"], "data.partition", f"'{partition}'"
        )
    yield needs(data.source == "download", ["data.mirror"], "data.source", "'download'")
    sizes = keys_of("data", "samples_per_device size_spread")
    yield needs(not data.sample_counts, sizes, "data.sample_counts", "empty")
    yield needs(
        data.partition != "given",
        [*sizes, "data.sample_counts"],
        "data.partition",
        "other than 'given'",
    )
    labels = keys_of("data", "classes every_label")
    yield needs(learning.task != "regression", labels, "learning.task", "one with labels")
    yield needs(
        learning.optimizer != "sgd",
        ["learning.momentum"],
        "learning.optimizer",
        "'momentum' or 'adam'",
    )
    takes_steps = learning.local_steps > 1 or learning.task not in BUILT_IN_TASKS
    yield needs(takes_steps, ["learning.local_step_size"], "learning.local_steps", "above 1")


def _of_a_reproduction(experiment: Experiment) -> Condition:
    own = ["array.solver"] if experiment.array else ["rounds", "learning.step_size"]
    own.append("learning.weighting")
    unless = "on a reproduction, which chooses that itself"
    return Condition(False, ["scheme", *OPTION_TABLES, "thresholds", *own], [THE_COMMAND], unless)
