import pytest

from testbed.codings.guarded import BUILT_IN
from testbed.testing import CodingContract


class TestEveryBuiltInCoding(CodingContract):
    @pytest.fixture(params=BUILT_IN)
    def coding(self, request):
        return BUILT_IN[request.param]
