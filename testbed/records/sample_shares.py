"""What each device should have counted for, in a run that weighs them by their samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from testbed.core.units import Array


class SampleShares:
    """A client's examples may change from round to round."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self._by_samples = description.get("weighting") == "samples"
        self._at_first = description.get("data", {}).get("sample_counts", ())
        self._total: Array | float = 0.0

    def add(self, counts: Sequence[float] | None) -> None:
        if counts and len(counts) == len(self._at_first):
            self._total = self._total + np.divide(counts, sum(counts))

    def mean(self) -> Array:
        """``[devices]``, or empty if devices count equally."""
        sizes = np.array(self._total if np.ndim(self._total) else self._at_first, float)
        return sizes / sizes.sum() if self._by_samples else np.zeros(0)
