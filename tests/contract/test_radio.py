"""``pytest --bench lab.toml`` runs this on a lab's own radios."""

import pytest

from testbed.testing.radio import RadioContract
from testbed.tools.link_test import link_test_config
from tests import support


class TestRadio(RadioContract):
    @pytest.fixture(scope="class")
    @classmethod
    def wired(cls, bench_name):
        with support.wired(link_test_config(support.named_bench(bench_name), 1, 20.0, 0)) as both:
            yield both
