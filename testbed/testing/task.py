"""What every Task must do."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pytest

from testbed.core.config.experiment import Experiment
from testbed.core.units import Array
from testbed.settings.catalog import load_experiment

if TYPE_CHECKING:
    from testbed.learning.learner import Learner

_STEP_SIZES = 10.0 ** -np.arange(5)


class TaskContract:
    """Subclass it as ``TestMyTask``, with a fixture ``experiment`` that returns an experiment or
    its file. That names the task, and a model and data that suit it.

    Each call passes a run's own checks of the loss and the metrics.
    """

    @pytest.fixture
    def experiment(self) -> Experiment | Path | str:
        """The fixture that you must override."""
        raise NotImplementedError("override the fixture `experiment`")

    @pytest.fixture
    def loaded(self, experiment: Experiment | Path | str) -> Experiment:
        return load_experiment(str(experiment) if isinstance(experiment, Path) else experiment)

    def test_a_vector_depends_on_nothing_that_was_computed_before(self, loaded: Experiment) -> None:
        """A resumed run, and a device in another process, rely on that."""
        loaded = loaded.model_copy(update={"rounds": 2})
        used, last = _learner(loaded), loaded.devices - 1
        model = _moved(used)
        used.test(model)
        for device in (0, last):
            used.vector(device, 1, used.initial_model)
        vector, loss = used.vector(last, 2, model)
        fresh_vector, fresh_loss = _learner(loaded).vector(last, 2, model)
        assert np.isfinite(vector).all() and np.isfinite(loss)
        np.testing.assert_allclose(vector, fresh_vector, atol=1e-6 * np.abs(vector).max())
        assert loss == pytest.approx(fresh_loss, rel=1e-6)

    def test_a_small_step_against_a_vector_lowers_that_devices_loss(
        self, loaded: Experiment
    ) -> None:
        learner = _learner(loaded)
        model = learner.initial_model
        vector, before = learner.vector(0, 1, model)
        after = [learner.vector(0, 1, _stepped(learner, size * vector))[1] for size in _STEP_SIZES]
        assert min(after) < before

    def test_the_loss_is_a_mean_over_the_batch_and_no_sum(self, loaded: Experiment) -> None:
        """A sum would weigh a device by its batch, and a test by the size of its parts."""
        learner = _learner(loaded)
        model, test = _moved(learner), learner.dataset.test
        some = np.arange(min(len(test.labels), 32))
        once, four_times = (learner.test(model, np.tile(some, n))["test_loss"] for n in (1, 4))
        assert once is not None and four_times is not None
        assert abs(four_times - once) <= 0.75 * abs(once)

    def test_the_metrics_repeat_and_keep_their_names(self, loaded: Experiment) -> None:
        learner = _learner(loaded)
        first, moved = learner.test(learner.initial_model), learner.test(_moved(learner))
        assert list(moved) == list(first) and moved != first
        assert None not in moved.values()
        assert learner.test(learner.initial_model) == pytest.approx(first, rel=1e-6)


def _learner(experiment: Experiment) -> "Learner":
    """The other suites need no torch."""
    from testbed.learning.learner import Learner

    return Learner(experiment)


def _stepped(learner: "Learner", vector: Array) -> Array:
    plain = learner.experiment.learning.model_copy(update={"optimizer": "sgd", "step_size": 1.0})
    return learner.server_optimizer(plain).step(learner.initial_model, vector.astype(np.float32))


def _moved(learner: "Learner") -> Array:
    """The model after a round in which only the first device is heard."""
    model = learner.initial_model
    return learner.server_optimizer().step(model, learner.vector(0, 1, model)[0])
