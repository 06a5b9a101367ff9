"""The part of an experiment that says what is learnt, and from which data."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from testbed.core.config import references
from testbed.core.config.fields import (
    AnyCase,
    Keywords,
    Name,
    Number,
    Plugin,
    Section,
    Switch,
    Whole,
    setting,
)
from testbed.core.config.references import is_reference
from testbed.core.config.urls import Url
from testbed.core.errors import suggest

MAX_SAMPLES = 10**8

FolderOf = Callable[[str], Path]
"""The folder from which a setting's relative path starts, given the setting's key."""
Count = Annotated[Whole, Field(ge=1, le=MAX_SAMPLES)]
InputKind = Literal["pictures", "channels-last", "values", "tokens"]
Partition = Literal["one-label", "iid", "dirichlet", "shards", "given", "local"]
Weighting = Literal["equal", "samples"]
BY_LABEL = ("one-label", "dirichlet", "shards")
BUILT_IN_TASKS = ("classification", "regression")
LINEAR = ("softmax", "linear")
"""Two names of one model."""


def _name_or_reference(*names: str) -> AfterValidator:
    def check(text: str) -> str:
        if is_reference(text):
            return references.checked(text)
        if text.strip().lower() not in names:
            raise ValueError(
                f"{text!r:.60} is neither built in nor of the form 'path/file.py:name'; "
                + suggest(text, names)
            )
        return text.strip().lower()

    return AfterValidator(check)


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = isinstance(value, dict)
        flat |= _dotted(value, f"{prefix}{key}.") if inner else {prefix + key: value}
    return flat


def _of_single_values(options: dict[str, Any]) -> dict[str, Any]:
    for key, value in _dotted(options).items():
        if isinstance(value, list):
            raise ValueError(
                f"{key:.60} is a list; Flower's configs hold numbers, text and switches"
            )
    return options


class Data(Section):
    source: Annotated[str, _name_or_reference("sample", "folder", "download", "npz")] = setting(
        "sample",
        "MNIST's packaged 'sample' or its 'download', a 'folder' of IDX files, an 'npz' file, "
        "or your own 'path/file.py:name'.",
    )
    folder: str | None = setting(
        None, "Where the IDX files are, or where a download is kept; relative to this file."
    )
    file: str | None = setting(
        None, "The NPZ file with x_train, y_train, x_test and y_test; relative to this file."
    )
    mirror: Url = setting(
        "https://ossci-datasets.s3.amazonaws.com/mnist/", "Where MNIST is downloaded from."
    )
    inputs: Annotated[InputKind | None, AnyCase] = setting(
        None,
        "How inputs are read: as 'pictures', 'channels-last' pictures, 'values' or 'tokens'. "
        "Set it only if a run asks you to.",
    )
    classes: Whole = setting(10, "Labels run from 0 to one less than this.", ge=2, le=10_000)
    partition: Annotated[Partition, AnyCase] = setting(
        "one-label",
        "Who holds which samples: 'one-label', 'iid', 'dirichlet', 'shards', 'given' by the data, "
        "or 'local' if each node has data of its own. Your own data start from 'iid'.",
    )
    every_label: Switch = setting(
        True, "Some device trains on each label; false lets the data or the partition lack some."
    )
    concentration: Number = setting(
        0.5,
        "The parameter of the partition 'dirichlet'. The lower it is, the more devices differ.",
        ge=1e-3,
        le=1e6,
    )
    shards_per_device: Whole = setting(
        2, "How many pieces each device gets in the partition 'shards'.", ge=1, le=1000
    )
    samples_per_device: Count | None = setting(
        None, "Training samples on each device, on average. If not given, all are used."
    )
    size_spread: Number = setting(
        0.0,
        "Makes the devices' sizes log-normal, with this standard deviation of their logarithm; "
        "0 makes them equal.",
        ge=0,
        le=5,
    )
    sample_counts: tuple[Count, ...] = setting(
        (), "One size for each device, in place of samples_per_device and size_spread."
    )

    @model_validator(mode="wrap")
    @classmethod
    def _own_data_are_shared_at_random(cls, given: Any, made_of: Callable[[Any], Self]) -> Self:
        """One label for each device is a paper's task on MNIST."""
        source = given.get("source", "sample") if isinstance(given, dict) else "sample"
        if str(source).strip().lower() in ("sample", "download") or "partition" in given:
            return made_of(given)
        data = made_of({"partition": "iid"} | given)
        data.model_fields_set.discard("partition")  # It is a default, and nobody's choice.
        return data

    @model_validator(mode="after")
    def _paths_match_source(self) -> Self:
        if self.source == "folder" and self.folder is None:
            raise ValueError("source = 'folder' needs data.folder, the path of the IDX files")
        if self.source not in ("folder", "download") and self.folder is not None:
            raise ValueError("folder is set but would be ignored; set data.source = 'folder' too")
        if self.source == "npz" and self.file is None:
            raise ValueError("source = 'npz' needs data.file, the path of the NPZ file")
        if self.source != "npz" and self.file is not None:
            raise ValueError("file is set but would be ignored; set data.source = 'npz' too")
        if self.partition == "given" and not self.may_be_anything:
            raise ValueError(
                "partition = 'given' needs data that name each sample's device; set data.source "
                "to 'npz' or to a loader of your own"
            )
        return self

    @property
    def may_be_anything(self) -> bool:
        """IDX files hold pictures."""
        return self.source not in ("sample", "download", "folder")

    def references(self) -> list[str]:
        return [self.source] if is_reference(self.source) else []

    def resolved(self, folder_of: FolderOf) -> Self:
        """With every path absolute."""
        changes = {"source": references.anchored(self.source, folder_of("source"))}
        for key, path in (("folder", self.folder), ("file", self.file)):
            if path is not None:
                changes[key] = str((folder_of(key) / Path(path).expanduser()).resolve())
        return self.model_copy(update=changes)


class Learning(Section):
    task: Plugin = setting(
        "classification", "'classification', 'regression', or your own 'path/file.py:name'."
    )
    task_options: Keywords = setting({}, "Keyword arguments for your own task.")
    model: Annotated[str, _name_or_reference(*LINEAR, "mlp", "cnn")] = setting(
        "softmax",
        "'softmax' or 'linear' for one linear layer, 'mlp', 'cnn', or your own "
        "'path/file.py:name'.",
    )
    widths: tuple[Annotated[Whole, Field(ge=1, le=16_384)], ...] = setting(
        (),
        "The units of the mlp's hidden layers, [100] if empty, or the cnn's channels, [8, 16].",
        max_length=16,
    )
    model_options: Keywords = setting({}, "Keyword arguments for your own model.")
    client: Annotated[str, AfterValidator(references.checked)] | None = setting(
        None,
        "Your 'path/file.py:name': a Flower ClientApp, or what makes a client from a device's "
        "number. It replaces the task and the data.",
    )
    client_options: Annotated[Keywords, AfterValidator(_of_single_values)] = setting(
        {}, "What the client gets as its config, and a ClientApp also as its run_config."
    )
    weighting: Annotated[Weighting | None, AnyCase] = setting(
        None,
        "How much each device counts: 'equal', or by its 'samples'. The default is 'samples' with "
        "a client, the partition 'given' or the scheme 'joint', and otherwise 'equal'.",
    )
    step_size: Number = setting(0.05, "The server's gradient step, eta.", gt=0, le=1e6)
    optimizer: Annotated[Literal["sgd", "momentum", "adam"], AnyCase] = setting(
        "sgd", "The server's optimiser: 'sgd', 'momentum' or 'adam', as in torch.optim."
    )
    momentum: Number = setting(
        0.9, "The optimiser's momentum, or adam's first beta; its second is 0.999.", ge=0, lt=1
    )
    regularization: Number = setting(
        0.01, "mu in the penalty (mu / 2) |w|^2. Networks usually want less, or 0.", ge=0, le=1e6
    )
    gradient_bound: Number | None = setting(
        None,
        "G_max: devices clip their gradients to this norm. If not given, nothing is clipped, and "
        "G_max follows the largest norm so far.",
        ge=1e-9,
        le=1e9,
    )
    batch_size: Whole = setting(
        0,
        "Samples for one gradient, drawn anew in each round; 0 takes all of a device's.",
        ge=0,
        le=MAX_SAMPLES,
    )
    local_steps: Whole = setting(
        1,
        "Steps that each device takes in a round, whatever its size; it sends their mean gradient.",
        ge=1,
        le=10_000,
    )
    local_step_size: Number = setting(0.05, "The size of a device's local steps.", gt=0, le=1e6)
    accuracy_every: Whole = setting(
        1,
        "Test the model every so many rounds, and after the last. Other rounds record null.",
        ge=1,
        le=10**9,
    )
    threads: Whole = setting(
        1, "Torch threads in each process; results are bit-exact only with 1.", ge=1, le=256
    )
    torch_device: Name = setting(
        "cpu", "Where torch computes, such as 'cpu', 'cuda' or 'cuda:1'. CUDA is untested."
    )

    @model_validator(mode="before")
    @classmethod
    def _a_regression_has_no_softmax(cls, given: Any) -> Any:
        task = given.get("task") if isinstance(given, dict) else None
        return {"model": "linear"} | given if str(task).strip().lower() == "regression" else given

    @model_validator(mode="after")
    def _options_match_model(self) -> Self:
        if self.widths and self.model not in ("mlp", "cnn"):
            raise ValueError("widths would be ignored; set learning.model to 'mlp' or 'cnn' too")
        if self.model_options and not self.has_own_model:
            raise ValueError("model_options are for your own model; a built-in one takes widths")
        if self.task_options and self.task in BUILT_IN_TASKS:
            raise ValueError(f"task_options are for your own task; '{self.task}' takes none")
        return self

    @property
    def has_own_model(self) -> bool:
        return is_reference(self.model)

    @property
    def has_own_code(self) -> bool:
        """That may draw at random, mix a batch's samples, and change what it is given."""
        return self.has_own_model or self.task not in BUILT_IN_TASKS

    @property
    def client_config(self) -> dict[str, Any]:
        """An inner table's keys follow its name and a dot, as in Flower's run config."""
        return _dotted(self.client_options)

    def code(self) -> dict[str, str]:
        """The settings that may name code, by their whole key."""
        client = {"learning.client": self.client} if self.client else {}
        return {"learning.task": self.task, "learning.model": self.model} | client

    def references(self) -> list[str]:
        return list(filter(is_reference, self.code().values()))

    def resolved(self, folder_of: FolderOf) -> Self:
        """With every path absolute."""
        named = {key.removeprefix("learning."): text for key, text in self.code().items()}
        anchored = {key: references.anchored(text, folder_of(key)) for key, text in named.items()}
        return self.model_copy(update=anchored)

    def departures(self) -> dict[str, Any]:
        """The settings to change to get plain gradient descent on softmax regression."""
        model = self.model if self.model in LINEAR else "softmax"
        plain = {"task": "classification", "model": model, "batch_size": 0, "local_steps": 1}
        plain["optimizer"] = "sgd"
        return {key: value for key, value in plain.items() if getattr(self, key) != value}
