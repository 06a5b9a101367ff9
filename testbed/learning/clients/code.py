"""The user's code for clients: loading it, and the conditions under which it is called."""

import hashlib
import inspect
import os
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

import numpy as np
import torch

from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.learning.clients.interface import SETTING, Client, Config, PlainClient
from testbed.learning.clients.layout import Layout
from testbed.learning.seeding import fixed_draws
from testbed.plugins import fresh, imports

OFFLINE = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
"""Flower reads the first as it is imported."""
_ROUND_KEYS = ("server_round", "server-round", "current_round")
_MODEL = "learning.model"
_NO_SUCH_OPTION = (
    "if that is a key of its config or run_config, give it in learning.client_options, "
    "as no pyproject.toml is read"
)


class ClientCode:
    """Its methods run that code, so they belong within ``apart``."""

    def __init__(self, experiment: Experiment) -> None:
        learning = experiment.learning
        assert learning.client
        os.environ.update(OFFLINE)
        torch.set_num_threads(learning.threads)
        self._experiment = experiment
        self._options = learning.client_config
        self._reference = learning.client
        fresh.forget(learning.client)
        with apart(), fresh.noting(learning.client), _without_arguments(learning.client):
            with self.calling("loading it", "import"):
                self._named = imports.load(learning.client, SETTING)
            self.sha256 = imports.fingerprints(learning.code())
        if not callable(self._named):
            raise InputError(
                f"{SETTING}: {learning.client} is a {type(self._named).__name__}; name a "
                "ClientApp, or a function or class that makes a client from the device's number"
            )

    def client(self, device: int) -> Client:
        what = f"making device {device}'s client"
        with fresh.noting(self._reference), self.calling(what, "client", device):
            if _has_flower():
                from testbed.learning.clients import flower

                if flower.is_app(self._named):
                    devices = self._experiment.devices
                    return flower.of_app(self._named, device, devices, self._options)
            _require_a_maker(self._named)
            return _adapted(self._named(device))

    def first_model(self, device: int, client: Client | None = None) -> Layout:
        """From ``learning.model`` if that is the user's, and else from this device's client."""
        learning = self._experiment.learning
        if learning.has_own_model:
            with self.calling("building it", "client", device, setting=_MODEL):
                made = imports.load(learning.model, _MODEL)(**learning.model_options)
                return Layout(_arrays_of(made), f"{_MODEL} gave")
        client = client or self.client(device)
        with self.calling(f"device {device}'s get_parameters", "client", device):
            told = client.get_parameters(self._options)
            if told is None or (isinstance(told, list) and not told):
                raise InputError(
                    f"{SETTING} has no get_parameters that gives the first model, as no app of the "
                    f"Message API has; set {_MODEL} = 'path/file.py:name' to what makes a torch "
                    "module or the arrays"
                )
            return Layout(told, f"{SETTING}: get_parameters returned")

    def config(self, round_index: int) -> Config:
        return dict.fromkeys(_ROUND_KEYS, round_index) | self._options

    @contextmanager
    def calling(
        self, what: str, purpose: str, *indices: int, setting: str = SETTING
    ) -> Iterator[None]:
        """Seed the global generators for one call, within ``apart``."""
        key = repr((self._experiment.seed, purpose, indices)).encode()
        seed = int.from_bytes(hashlib.sha256(key).digest()[:4])
        on_cpu = not torch.cuda.is_initialized()
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            with imports.blamed(f"{setting}: {what}"):
                yield
        except InputError as error:
            if isinstance(error.__cause__, KeyError) and setting == SETTING:
                raise InputError(f"{error}; {_NO_SUCH_OPTION}") from error
            raise


@contextmanager
def apart() -> Iterator[None]:
    """Around any number of calls: they leave no trace on stdout or in the global generators."""
    with _printing_to_stderr(), fixed_draws():
        yield


@contextmanager
def _without_arguments(reference: str) -> Iterator[None]:
    """A script that parses its command line gets its defaults."""
    arguments, sys.argv = sys.argv, [reference.rpartition(":")[0]]
    try:
        yield
    finally:
        sys.argv = arguments


def _require_a_maker(named: Any) -> None:
    with suppress(ValueError):  # It has no signature to look at.
        signature = inspect.signature(named)
        if next(iter(signature.parameters), "") == "context":
            raise InputError(f"{SETTING} takes a context; name the ClientApp that is made of it")
        try:
            signature.bind(0)
        except TypeError as error:
            raise InputError(
                f"{SETTING} takes {signature!s:.200}, and is called with the device's number "
                "alone; name a function that makes the client from that"
            ) from error


def _has_flower() -> bool:
    """Only code that has imported it can have made one of its objects."""
    return sys.modules.get("flwr") is not None


def _adapted(made: Any) -> Client:
    if _has_flower():
        from testbed.learning.clients import flower

        if client := flower.of_client(made):
            return client
    if not hasattr(made, "fit"):
        raise InputError(
            f"{SETTING} returned a {type(made).__name__}, which has no fit; "
            "return a client with get_parameters, fit and evaluate"
        )
    return PlainClient(made)


def _arrays_of(made: Any) -> Any:
    if isinstance(made, torch.nn.Module):
        return made.state_dict()
    if isinstance(made, Mapping) and _has_flower():
        from testbed.learning.clients import flower

        return flower.as_arrays(made)
    return made


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Also what a library in C or a child process prints, since stdout is for results."""
    sys.stdout.flush()
    stdout = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)
