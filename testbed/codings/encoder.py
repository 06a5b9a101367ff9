"""The devices of one node, or all of an ideal bench: from the model to their symbols."""

import secrets
from collections.abc import Sequence

import numpy as np

from testbed.codings.guarded import coding_at
from testbed.codings.memory import MemoryFolder
from testbed.core.coding import ANALOG, Sender, State
from testbed.core.errors import InputError
from testbed.core.reports import Assignment, Evaluation, Outcome, Reports
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.learning.workloads import Workload, make_vectors


class Encoder:
    def __init__(self, config: RunConfig, workload: Workload, devices: Sequence[int]) -> None:
        self._config = config
        self._workload = workload
        self._devices = devices
        self._source, self._coding = ANALOG, coding_at(ANALOG)
        self._unkept: tuple[Assignment, dict[int, State]] | None = None

    def prepare(self, work: Assignment) -> tuple[Array, Reports]:
        """The symbols, ``[devices, length]``, and what may be said of them over the network."""
        if work.coding != self._source:
            options = self._config.experiment.coding_options
            self._source, self._coding = work.coding, coding_at(work.coding, options)
            if wanted := work.coding.signature:
                own = self._coding.signature(
                    self._config.context(1), self._config.experiment.devices
                )
                self._coding.require_signature(own, wanted)
        coding, devices, context = self._coding, self._devices, self._config.context(work.round)
        clients = self._workload.clients
        fits = clients.fit(devices, work.round, work.model) if clients else ()
        vectors, losses, norms = make_vectors(self._workload, devices, work.round, work.model)
        rows, checked = list(vectors), devices[work.round % len(devices)]
        encoded = [
            coding.encode(vector, self._sender(device, work.outcome), context, device == checked)
            for device, vector in zip(devices, rows, strict=True)
        ]
        require_one_length(coding.source.name, [len(one.symbols) for one in encoded])
        as_they_are = all(one.symbols is row for one, row in zip(encoded, rows, strict=True))
        symbols = vectors if as_they_are else np.stack([one.symbols for one in encoded])
        memories = {k: one.memory for k, one in zip(devices, encoded, strict=True) if one.memory}
        self._unkept = work, memories
        return symbols, Reports(
            losses,
            norms,
            coding.access,
            symbols.shape[1],
            symbol_norms=np.array([one.norm for one in encoded]),
            vectors=vectors if work.collect else None,
            symbols=symbols if work.collect and coding.own else None,
            remembering=tuple(memories),
            holdings=self._workload.holdings(devices),
            bits=np.array([one.bits for one in encoded]) if coding.access == "digital" else None,
            fits=fits,
        )

    def evaluate(self, round_index: int, model: Array) -> tuple[Evaluation, ...]:
        clients = self._workload.clients
        return clients.evaluate(self._devices, round_index, model) if clients else ()

    def keep(self) -> None:
        """Store the memory that ``prepare`` has left. It counts once an outcome names its round."""
        assert self._unkept
        work, memories = self._unkept
        assert work.outcome
        folder = MemoryFolder(self._config.folder, work.outcome.run_id)
        for device, memory in memories.items():
            folder.write(device, work.round, memory, int(work.outcome.rounds[device]))

    def _sender(self, device: int, outcome: Outcome | None) -> Sender:
        secret = secrets.randbits(128) if self._config.foreign else None
        if outcome is None:
            return Sender(device, secret=secret)
        folder, kept_in = MemoryFolder(self._config.folder, outcome.run_id), outcome.rounds[device]
        memory = folder.read(device, int(kept_in)) if kept_in else {}
        return Sender(device, memory, float(outcome.weights[device]), secret)


def require_one_length(coding: str, lengths: Sequence[int]) -> None:
    if min(lengths) != max(lengths):
        raise InputError(
            f"the coding of {coding}: one device has {min(lengths)} symbols and another "
            f"{max(lengths)}; give all the same number in a round"
        )
