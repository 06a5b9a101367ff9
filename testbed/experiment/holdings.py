"""What the devices really learn from, as their nodes report it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from testbed.core.errors import InputError
from testbed.core.reports import Holding
from testbed.core.units import Array
from testbed.experiment.inputs import code_of
from testbed.learning.learner import Learner
from testbed.plugins.imports import with_neighbours


class Holdings:
    """A device keeps its data and its code through a run, also when its node starts again."""

    def __init__(self, learner: Learner, recorded: Sequence[dict[str, Any]] = ()) -> None:
        self._learner = learner
        self._held: dict[int, tuple[int, dict[str, str]]] = {}
        self._latest: Sequence[Holding] = ()
        held, code = [Holding(**fields) for fields in recorded], code_of(learner.experiment)
        self.note([replace(one, sha256=with_neighbours(code, one.sha256)) for one in held])

    def note(self, holdings: Sequence[Holding]) -> None:
        if holdings == self._latest:
            return
        for holding in holdings:
            for key in self._learner.experiment.learning.code():
                if holding.sha256.get(key) != self._learner.code.get(key):
                    raise InputError(
                        f"{key}: device {holding.devices[0]}'s node has other code than the "
                        "controller; give both the same file, and leave it alone during a run"
                    )
            for device, count in zip(holding.devices, holding.sample_counts, strict=True):
                now = count, holding.sha256
                if self._held.setdefault(device, now) != now:
                    raise InputError(
                        f"data.source: device {device} holds other data than when the run began; "
                        "give its node those again, or start a new run"
                    )
        self._latest = holdings

    def sample_counts(self) -> Array:
        devices = range(self._learner.experiment.devices)
        return np.array(
            [
                self._held[k][0] if k in self._held else self._learner.sample_counts[k]
                for k in devices
            ]
        )

    def known_here(self, device: int) -> bool:
        """Whether the controller has this device's samples too."""
        dataset = self._learner.dataset
        if not (dataset.has_train and device in self._held):
            return False
        return dataset.train.digests.items() <= self._held[device][1].items()

    def provenance(self) -> dict[str, Any]:
        """The controller's account of the data, corrected by the nodes'."""
        learner, counts = self._learner, self.sample_counts()
        fields = dict(learner.dataset.provenance)
        alike: dict[str, Holding] = {}
        for device, (count, sha256) in sorted(self._held.items()):
            holding = alike.setdefault(repr(sha256), Holding([], [], sha256))
            holding.devices.append(device)
            holding.sample_counts.append(count)
        own = not all(map(self.known_here, self._held))
        if own:
            read = next(iter(alike.values())).sha256 if len(alike) == 1 else {}
            trained = {name: digest for name, digest in read.items() if name not in learner.code}
            fields |= {"sha256": trained | learner.dataset.test.digests, "is_full_mnist": False}
        return fields | {
            "nodes_have_own_data": own,
            "train_images": int(counts.sum()),
            "train_images_available": None if own else len(learner.dataset.train.labels),
            "labels_left_out": None if own else learner.labels_left_out(),
            "device_names": None if own else learner.device_names(),
            "sample_counts": counts.tolist(),
            "held": [asdict(holding) for holding in alike.values()],
        }
