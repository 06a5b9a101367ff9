"""The public Python API, which ``testbed`` itself exports."""

from testbed.antenna.interface import ArrayDesign, ArrayProblem, ArraySolver
from testbed.api.air import Air, open_air
from testbed.api.runs import Result, load_run, run
from testbed.api.settings import load_bench, load_experiment
from testbed.core.channel import Channel, ChannelContext, Moment
from testbed.core.coding import Coding, CodingContext, Encoded, Sender
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.stage import StageSpec
from testbed.core.drive import Drive
from testbed.core.errors import BenchError, InputError
from testbed.core.radio import (
    Capabilities,
    Capture,
    Flags,
    Radio,
    RadioSettings,
    ReadBack,
    Shot,
    Ticks,
)
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme
from testbed.core.stage import NotHomed, Rail, Stage
from testbed.core.task import LocalTraining, Task
