"""Contract suites for your own drivers and schemes. They need pytest."""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{suite}" for suite in ("radio", "scheme", "stage")))

from testbed.testing.radio import RadioContract  # noqa: E402
from testbed.testing.scheme import SchemeContract  # noqa: E402
from testbed.testing.stage import StageContract  # noqa: E402

__all__ = ["RadioContract", "SchemeContract", "StageContract"]
