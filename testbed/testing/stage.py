"""What every Stage must do. These tests move it over the whole of its rail."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from testbed.core.errors import BenchError, InputError
from testbed.core.seeds import generator
from testbed.core.stage import TOLERANCE_M, NotHomed, Rail, Stage
from testbed.core.units import Array


def layout(rail: Rail, shares: Array | float) -> Array:
    """Allowed positions: each carriage has this share of the spare room below it."""
    packed_m = rail.min_spacing_m * np.arange(rail.carriages)
    spare_m = rail.length_m - packed_m[-1]
    return packed_m + spare_m * np.sort(np.broadcast_to(shares, rail.carriages))


class StageContract:
    """Subclass it as ``TestMyStage``, with a fixture ``stage`` that opens one and closes it.

    These tests move the stage over the whole of its rail.
    """

    reach_m = 2e-3
    """How far from its target a carriage may be put, to allow for steps, backlash and slip."""

    @pytest.fixture
    def stage(self) -> Stage:
        """The fixture that you must override."""
        raise NotImplementedError("override the fixture `stage`")

    def test_a_new_stage_does_not_move_until_homed(self, stage: Stage) -> None:
        assert not stage.homed
        with pytest.raises(NotHomed):
            stage.move_to(layout(stage.rail, 0.5))

    def test_homing_packs_the_carriages_from_anywhere(self, stage: Stage) -> None:
        first_m = stage.home()
        assert stage.homed
        np.testing.assert_allclose(first_m, layout(stage.rail, 0), atol=self.reach_m)
        stage.move_to(layout(stage.rail, 0.3))
        np.testing.assert_allclose(stage.home(), first_m, atol=stage.step_m)

    def test_moves_end_on_whole_steps_near_their_targets(self, stage: Stage) -> None:
        stage.home()
        draws = generator(0, "stage contract").random((2, stage.rail.carriages))
        for shares in (1.0, *draws, 0.0):
            target_m = layout(stage.rail, shares)
            reached_m = stage.rail.checked(stage.move_to(target_m))
            np.testing.assert_allclose(reached_m, target_m, atol=self.reach_m)
            np.testing.assert_array_equal(stage.positions_m, reached_m)
            on_steps_m = np.rint(reached_m / stage.step_m) * stage.step_m
            np.testing.assert_allclose(reached_m, on_steps_m, atol=TOLERANCE_M)
        np.testing.assert_array_equal(stage.move_to(reached_m), reached_m)

    def test_forbidden_positions_are_refused_and_nothing_moves(self, stage: Stage) -> None:
        rail, home_m = stage.rail, stage.home()
        middle_m = layout(rail, 0.5)
        forbidden = [middle_m - rail.length_m, middle_m + rail.length_m, middle_m * np.nan]
        forbidden += [middle_m[1:]]
        if rail.carriages > 1:
            forbidden += [middle_m[::-1], middle_m * 0.9]
        for positions_m in forbidden:
            with pytest.raises(InputError):
                stage.move_to(positions_m)
        assert stage.homed
        np.testing.assert_array_equal(stage.positions_m, home_m)

    def test_travel_time_grows_with_distance(self, stage: Stage) -> None:
        start_m, near_m, far_m = (layout(stage.rail, share) for share in (0, 0.2, 1))
        assert stage.travel_s(start_m, start_m) == 0
        assert 0 < stage.travel_s(start_m, near_m) < stage.travel_s(start_m, far_m)

    def test_a_stopped_stage_moves_no_more_until_homed(self, stage: Stage) -> None:
        stage.home()
        stage.stop()
        stage.stop()
        assert not stage.homed
        with pytest.raises(NotHomed):
            stage.move_to(layout(stage.rail, 0.1))
        stage.home()
        stage.move_to(layout(stage.rail, 0.1))

    def test_another_thread_can_stop_it(self, stage: Stage) -> None:
        def shuttle() -> None:
            for trip in range(100_000):
                stage.move_to(layout(stage.rail, 1 - trip % 2))

        stage.home()
        with ThreadPoolExecutor(1) as pool:
            moving = pool.submit(shuttle)
            with suppress(TimeoutError):
                moving.result(0.05)
            stage.stop()
            assert isinstance(moving.exception(30), NotHomed)
        assert not stage.homed

    def test_closing_is_idempotent_and_ends_all_moves(self, stage: Stage) -> None:
        stage.home()
        stage.close()
        stage.close()
        stage.stop()
        with pytest.raises(BenchError):
            stage.move_to(layout(stage.rail, 0.5))
