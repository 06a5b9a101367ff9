"""Checksums of what an experiment names and does not hold: the user's code, and the data."""

from typing import Any

from testbed.core.config.experiment import Experiment
from testbed.learning.datasets import Dataset
from testbed.plugins import imports

Digests = dict[str, str]


def code_of(experiment: Experiment) -> dict[str, str]:
    """The settings that may name code."""
    return {
        "scheme": experiment.scheme,
        "learning.model": experiment.learning.model,
        "data.source": experiment.data.source,
    } | ({"array.solver": experiment.array.solver} if experiment.array else {})


def data_digests(dataset: Dataset) -> Digests:
    """Of what is on this computer."""
    return (dataset.train.digests if dataset.has_train else {}) | dataset.test.digests


def input_digests(experiment: Experiment, dataset: Dataset) -> Digests:
    return imports.fingerprints(code_of(experiment)) | data_digests(dataset)


def recorded_digests(description: dict[str, Any]) -> Digests:
    """From ``run.json``. One without ``inputs_sha256`` has the data's alone."""
    return description.get("inputs_sha256") or description.get("data", {}).get("sha256", {})


def changed_inputs(experiment: Experiment, earlier: Digests, now: Digests) -> list[str]:
    """In words, with where each is."""
    code, data = code_of(experiment), experiment.data
    changed = [name for name in now if earlier.get(name, now[name]) != now[name]]
    return [
        f"the code of {name} ({code[name]})"
        if name in code
        else f"the data {name} ({data.file or data.folder or data.source})"
        for name in changed
    ]
