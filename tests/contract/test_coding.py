import pytest

from testbed import plugins
from testbed.codings.guarded import BUILT_IN
from testbed.plugins.declarations import declared_by
from testbed.testing import CodingContract

TRANSPORTS = {name: declared_by(name).transport for name in plugins.names("schemes")}
CODINGS = BUILT_IN | {name: one() for name, one in TRANSPORTS.items() if isinstance(one, type)}


class TestEveryInstalledCoding(CodingContract):
    @pytest.fixture(params=CODINGS)
    def coding(self, request):
        return CODINGS[request.param]
