import pytest

from testbed import plugins
from testbed.testing.scheme import SchemeContract


class TestEveryInstalledScheme(SchemeContract):
    @pytest.fixture(params=plugins.names("schemes"))
    def make_scheme(self, request):
        return plugins.load("schemes", request.param)
