"""The part of an experiment that says what is learnt, and from which data."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from testbed.core.config.fields import AnyCase, Name, Number, Section, Whole, setting


class Data(Section):
    source: Annotated[Literal["sample", "folder", "download"], AnyCase] = setting(
        "sample", "MNIST from the packaged 'sample', a 'folder' of IDX files, or a 'download'."
    )
    folder: str | None = setting(
        None, "Where the IDX files are, or where a download is kept; relative to this file."
    )
    mirror: str = setting(
        "https://ossci-datasets.s3.amazonaws.com/mnist/", "Where a download comes from."
    )
    partition: Annotated[Literal["one-label", "iid"], AnyCase] = setting(
        "one-label", "'one-label' gives device m the digit m mod 10; 'iid' mixes them."
    )
    samples_per_device: Whole = setting(10, "Training images on each device.", ge=1)

    @model_validator(mode="after")
    def _folder_matches_source(self) -> Self:
        if self.source == "folder" and self.folder is None:
            raise ValueError("source = 'folder' needs data.folder, the path of the IDX files")
        if self.source == "sample" and self.folder is not None:
            raise ValueError("folder is set but would be ignored; set data.source = 'folder' too")
        return self


class Learning(Section):
    model: Annotated[Literal["softmax"], AnyCase] = setting("softmax", "Softmax regression.")
    step_size: Number = setting(0.05, "The server's gradient step, eta.", gt=0, le=1e6)
    regularization: Number = setting(0.01, "mu in the penalty (mu / 2) |w|^2.", ge=0, le=1e6)
    gradient_bound: Number = setting(
        10.0, "G_max: each device clips its gradient to this norm.", ge=1e-9, le=1e9
    )
    threads: Whole = setting(
        1, "Torch threads in each process; results are bit-exact only with 1.", ge=1, le=256
    )
    torch_device: Name = setting("cpu", "Where torch computes, such as 'cpu', 'cuda' or 'cuda:1'.")
