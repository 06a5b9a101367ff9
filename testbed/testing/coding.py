"""What every Coding must do."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pytest

from testbed.codings.encoder import require_one_length
from testbed.codings.guarded import GuardedCoding
from testbed.core.coding import Coding, CodingContext, CodingSource, Sender
from testbed.core.seeds import generator
from testbed.core.sums import without_noise
from testbed.core.units import Array

_DEVICES = 4
_ROUNDS = 24


class CodingContract:
    """Subclass it as ``TestMyCoding``, with a fixture ``coding`` that returns an instance.

    Each call passes a run's own checks: of shapes, of finite values, of the norm that is reported,
    and that it keeps no state on itself, in its class or in its module.
    """

    @pytest.fixture
    def coding(self) -> Coding:
        """The fixture that you must override."""
        raise NotImplementedError("override the fixture `coding`")

    @pytest.fixture(params=[7850, 333])
    def context(self, request: pytest.FixtureRequest) -> CodingContext:
        return CodingContext(round=1, dimension=request.param, seed=0, subcarriers=192)

    def test_over_a_perfect_channel_the_estimates_point_along_the_mean(
        self, coding: Coding, context: CodingContext
    ) -> None:
        """The devices agree in part, and one of them is silent in each round."""
        draws = generator(0, "coding contract").normal(size=(_DEVICES + 1, context.dimension))
        vectors, weights = draws[0] + draws[1:] / 2, (1 - np.eye(_DEVICES)) / (_DEVICES - 1)
        total = sum(_estimates(coding, context, vectors, np.resize(weights, (_ROUNDS, _DEVICES))))
        assert np.corrcoef(total, vectors.mean(axis=0))[0, 1] > 0.5

    @pytest.mark.parametrize("size", [0.0, 1e-12, 1e6])
    def test_vectors_of_any_size_give_finite_symbols_and_estimates(
        self, coding: Coding, context: CodingContext, size: float
    ) -> None:
        """A spike, a constant, a ramp and zeros; and a round in which nobody sends."""
        ramp = np.arange(context.dimension)
        vectors = size * np.array([ramp == 17, ramp >= 0, ramp / len(ramp), 0 * ramp])
        weights = np.array([[0.25] * _DEVICES, [0.0] * _DEVICES, [1.0, 0, 0, 0]])
        assert np.isfinite(list(_estimates(coding, context, vectors, weights))).all()


def _estimates(
    coding: Coding, context: CodingContext, vectors: Array, weights: Array
) -> Iterator[Array]:
    """One for each row of ``weights``, ``[rounds, devices]``, with memory carried as in a run."""
    name = f"the class {type(coding).__name__}"
    guarded = GuardedCoding(coding, CodingSource(name))
    senders, rows = [Sender(device) for device in range(len(vectors))], vectors.astype(np.float32)
    for index, own in enumerate(weights, 1):
        context = replace(context, round=index)
        encoded = [guarded.encode(rows[sender.device], sender, context) for sender in senders]
        require_one_length(name, [len(one.symbols) for one in encoded])
        received = without_noise(guarded.access, own, np.array([one.symbols for one in encoded]))
        yield guarded.decode(received, own, context)
        senders = [Sender(k, one.memory, float(own[k])) for k, one in enumerate(encoded)]
