"""Contract suites for your own tasks, schemes, codings, channels, solvers and drivers."""

import pytest

_SUITES = "channel", "coding", "radio", "scheme", "solver", "stage", "task"
pytest.register_assert_rewrite(*(f"{__name__}.{suite}" for suite in _SUITES))

from testbed.testing.channel import ChannelContract  # noqa: E402
from testbed.testing.coding import CodingContract  # noqa: E402
from testbed.testing.radio import RadioContract  # noqa: E402
from testbed.testing.scheme import SchemeContract  # noqa: E402
from testbed.testing.solver import ArraySolverContract  # noqa: E402
from testbed.testing.stage import StageContract  # noqa: E402
from testbed.testing.task import TaskContract  # noqa: E402

__all__ = [
    "ArraySolverContract",
    "ChannelContract",
    "CodingContract",
    "RadioContract",
    "SchemeContract",
    "StageContract",
    "TaskContract",
]
