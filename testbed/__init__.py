"""A hardware-in-the-loop controller for over-the-air federated learning.

Only the names in ``__all__`` and the suites in ``testbed.testing`` are public. They load when first
used, so that the command starts quickly.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from testbed.api import *  # noqa: F403
    from testbed.learning.tasks import Classification, Regression

__version__ = version("ota-testbed")
__all__ = [  # noqa: F405
    "Air",
    "ArrayDesign",
    "ArrayProblem",
    "ArraySolver",
    "Bench",
    "BenchError",
    "Capabilities",
    "Capture",
    "Channel",
    "ChannelContext",
    "ChannelKnowledge",
    "Classification",
    "Coding",
    "CodingContext",
    "Drive",
    "Encoded",
    "Experiment",
    "Flags",
    "InputError",
    "LinkStatistics",
    "LocalTraining",
    "Moment",
    "NotHomed",
    "Plan",
    "Radio",
    "RadioSettings",
    "Rail",
    "ReadBack",
    "Regression",
    "Result",
    "Scheme",
    "Sender",
    "Shot",
    "Stage",
    "StageSpec",
    "Task",
    "Ticks",
    "__version__",
    "load_bench",
    "load_experiment",
    "load_run",
    "open_air",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'testbed' has no attribute '{name}'")
    needs_torch = name in ("Classification", "Regression")
    return getattr(import_module("testbed.learning.tasks" if needs_torch else "testbed.api"), name)


def __dir__() -> list[str]:
    return __all__
