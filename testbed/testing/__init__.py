"""Contract suites for your own schemes, codings, array solvers and drivers. They need pytest."""

import pytest

_SUITES = "coding", "radio", "scheme", "solver", "stage"
pytest.register_assert_rewrite(*(f"{__name__}.{suite}" for suite in _SUITES))

from testbed.testing.coding import CodingContract  # noqa: E402
from testbed.testing.radio import RadioContract  # noqa: E402
from testbed.testing.scheme import SchemeContract  # noqa: E402
from testbed.testing.solver import ArraySolverContract  # noqa: E402
from testbed.testing.stage import StageContract  # noqa: E402

__all__ = [
    "ArraySolverContract",
    "CodingContract",
    "RadioContract",
    "SchemeContract",
    "StageContract",
]
