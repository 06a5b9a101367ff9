import os
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")

import pytest
from hypothesis import settings

from testbed.core.errors import BenchError
from testbed.drivers.host import find_interpreter
from testbed.processes.children import collect_less

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
collect_less()

SLOW_FOLDERS = ("manual", "control", "system")
# These driver tests mostly wait for time-outs. The others fail if a stream is starved.
PATIENT_MODULES = (
    "test_b2xx_opening",
    "test_channel_model",
    "test_host",
    "test_pluto",
    "test_pluto_files",
    "test_pluto_flowgraph",
    "test_pluto_read_back",
    "test_pluto_serial",
    "test_pluto_units",
    "test_usrp_endings",
    "test_usrp_flowgraph",
    "test_usrp_settings",
)
NICENESS = {"real time": 0, "patient": 5}


def group_of(item):
    """The tests of a group run in one worker, in turn."""
    if item.get_closest_marker("radio_stack"):
        return "patient" if item.path.stem in PATIENT_MODULES else "real time"
    return item.nodeid.partition("::")[0]


def pytest_addoption(parser):
    parser.addoption(
        "--bench",
        metavar="BENCH",
        help="Run only the Radio contract and a link test, on this bench's radios. They transmit.",
    )
    parser.addoption(
        "--require-radio-stack",
        action="store_true",
        help="Fail, instead of skipping the driver tests, if GNU Radio is missing.",
    )


@pytest.fixture(scope="session", autouse=True)
def no_plot_in_this_process():
    """It takes longer than a short run. Runs by the command still draw theirs."""
    with patch("testbed.experiment.run.plot_run", lambda *_: None):
        yield


def pytest_generate_tests(metafunc):
    if "bench_name" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("--bench")
        emulated = [
            "emulated-usrp",
            "emulated-b210",
            "emulated-pluto:gr-iio",
            "emulated-pluto:pyadi",
        ]
        names = ["sim:timed", "sim:ranged", "sim:b210"]
        names += [pytest.param(name, marks=pytest.mark.radio_stack) for name in emulated]
        metafunc.parametrize("bench_name", [chosen] if chosen else names, scope="module")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--bench"):
        items[:] = [item for item in items if "bench_name" in item.fixturenames]
    drivers = [item for item in items if item.get_closest_marker("radio_stack")]
    # The longest start first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: (item not in drivers, item.path.parent.name not in SLOW_FOLDERS))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    try:
        for component in ("iio", "uhd") if drivers else ():
            find_interpreter(component)
    except BenchError as error:
        for item in drivers:
            item.add_marker(pytest.mark.skip(reason=f"driver tests: {error}"))


def pytest_runtest_setup(item):
    """Emulated radios run in real time, so the other workers give way to theirs."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        os.nice(max(0, NICENESS.get(group_of(item), 10) - os.nice(0)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    required = item.config.getoption("--require-radio-stack")
    if report.skipped and required and item.get_closest_marker("radio_stack"):
        report.outcome = "failed"
    return report
