"""Checksums of what an experiment names and does not hold: the user's code, data and channels."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from testbed.core.config.experiment import Experiment
from testbed.core.config.references import is_reference
from testbed.learning.datasets import Dataset
from testbed.plugins import imports

Digests = dict[str, str]
CHANNEL_FILE = "channel.file"


def code_of(experiment: Experiment) -> dict[str, str]:
    """The settings that may name code."""
    return {
        "scheme": experiment.scheme,
        **experiment.learning.code(),
        "data.source": experiment.data.source,
        "channel.fading": experiment.channel.fading,
    } | ({"array.solver": experiment.array.solver} if experiment.array else {})


def data_digests(dataset: Dataset) -> Digests:
    """Of what is on this computer."""
    return (dataset.train.digests if dataset.has_train else {}) | dataset.test.digests


def channel_digests(experiment: Experiment) -> Digests:
    """A file that cannot be read has none, and is refused where it is opened."""
    channel = experiment.channel
    if channel.file is not None and (channel.fading == "measured" or is_reference(channel.fading)):
        with suppress(OSError), Path(channel.file).open("rb") as file:
            return {CHANNEL_FILE: hashlib.file_digest(file, "sha256").hexdigest()}
    return {}


def input_digests(experiment: Experiment, dataset: Dataset) -> Digests:
    code = imports.fingerprints(code_of(experiment))
    return code | data_digests(dataset) | channel_digests(experiment)


def recorded_digests(description: dict[str, Any]) -> Digests:
    """From ``run.json``. One without ``inputs_sha256`` has the data's alone."""
    return description.get("inputs_sha256") or description.get("data", {}).get("sha256", {})


def changed_inputs(experiment: Experiment, earlier: Digests, now: Digests) -> list[str]:
    """In words, with where each is."""
    data = experiment.data
    known = {name: f"the code of {name} ({place})" for name, place in code_of(experiment).items()}
    known[CHANNEL_FILE] = f"the channels in {experiment.channel.file}"
    return [
        known.get(name, f"the data {name} ({data.file or data.folder or data.source})")
        for name in now
        if earlier.get(name, now[name]) != now[name]
    ]
