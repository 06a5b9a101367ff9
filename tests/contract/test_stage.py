from contextlib import closing

import pytest

from testbed.core.config.stage import StageSpec
from testbed.core.stage import Rail
from testbed.drivers.opening import open_stage
from testbed.testing.stage import StageContract
from tests.drivers.grbl_rig import grbl_stage


class TestSimStage(StageContract):
    @pytest.fixture(params=[1, 8])
    def stage(self, request):
        with closing(open_stage(StageSpec(), Rail(request.param, 1.0, 0.0625), 0)) as stage:
            yield stage


class TestGrblStage(StageContract):
    @pytest.fixture(params=["grbl", "grblhal"])
    def stage(self, request):
        with grbl_stage(request.param) as (emulator, stage):
            yield stage
        assert not emulator.mechanism.crashed
