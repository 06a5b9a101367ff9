"""What the devices really learn from, as their nodes report it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from testbed.core.errors import InputError
from testbed.core.reports import Holding
from testbed.core.units import Array
from testbed.experiment.inputs import code_of
from testbed.learning.trainee import Trainee
from testbed.plugins.imports import with_neighbours


class Holdings:
    """A device keeps its data and its code through a run, also when its node starts again.

    Only a client's examples may differ from round to round.
    """

    def __init__(self, trainee: Trainee, recorded: Sequence[dict[str, Any]] = ()) -> None:
        self._trainee, self._learner = trainee, trainee.local
        self._held: dict[int, tuple[int, dict[str, str]]] = {}
        self._latest: Sequence[Holding] = ()
        held, code = [Holding(**fields) for fields in recorded], code_of(trainee.experiment)
        self.note([replace(one, sha256=with_neighbours(code, one.sha256)) for one in held])

    def note(self, holdings: Sequence[Holding]) -> None:
        if holdings == self._latest:
            return
        for holding in holdings:
            for key in self._trainee.experiment.learning.code():
                if holding.sha256.get(key) != self._trainee.code.get(key):
                    raise InputError(
                        f"{key}: device {holding.devices[0]}'s node has other code than the "
                        "controller; give both the same file, and leave it alone during a run"
                    )
            for device, count in zip(holding.devices, holding.sample_counts, strict=True):
                now = count, holding.sha256
                if not self._learner:
                    self._held[device] = now
                elif self._held.setdefault(device, now) != now:
                    raise InputError(
                        f"data.source: device {device} holds other data than when the run began; "
                        "give its node those again, or start a new run"
                    )
        self._latest = holdings

    def sample_counts(self) -> Array:
        devices = range(self._trainee.experiment.devices)
        return np.array([self._held[k][0] if k in self._held else self._stated(k) for k in devices])

    def known_here(self, device: int) -> bool:
        """Whether the controller has this device's samples too."""
        dataset = self._learner and self._learner.dataset
        if not (dataset and dataset.has_train and device in self._held):
            return False
        return dataset.train.digests.items() <= self._held[device][1].items()

    def provenance(self) -> dict[str, Any]:
        """The controller's account of the data, corrected by the nodes'."""
        learner, counts = self._learner, self.sample_counts()
        alike: dict[str, Holding] = {}
        for device, (count, sha256) in sorted(self._held.items()):
            holding = alike.setdefault(repr(sha256), Holding([], [], sha256))
            holding.devices.append(device)
            holding.sample_counts.append(count)
        own = not all(map(self.known_here, self._held))
        fields = dict(learner.dataset.provenance) if learner else {"source": "client"}
        if learner and own:
            read = next(iter(alike.values())).sha256 if len(alike) == 1 else {}
            trained = {name: digest for name, digest in read.items() if name not in learner.code}
            fields |= {"sha256": trained | learner.dataset.test.digests, "is_full_mnist": False}
        here = None if own else learner
        return fields | {
            "nodes_have_own_data": own,
            "train_images": int(counts.sum()),
            "train_images_available": here and len(here.dataset.train.labels),
            "labels_left_out": here and here.labels_left_out(),
            "device_names": here and here.device_names(),
            "sample_counts": counts.tolist(),
            "held": [asdict(holding) for holding in alike.values()],
        }

    def _stated(self, device: int) -> int:
        """Of a device whose node has not reported."""
        return self._learner.sample_counts[device] if self._learner else 0
