"""Opening the stage that a bench describes."""

from testbed import plugins
from testbed.core.config.stage import StageSpec
from testbed.core.stage import Rail, Stage


def open_stage(spec: StageSpec, rail: Rail, seed: int) -> Stage:
    """Nothing moves until ``home``."""
    return plugins.load("stages", spec.driver)(spec, rail, seed)
