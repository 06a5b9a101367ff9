"""Which runs ``testbed stop --bench`` means."""

from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from testbed.cli import app
from testbed.core.errors import BenchError, InputError
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.link.uplink import open_uplink
from testbed.net.hub import open_hub
from testbed.net.marks import bench_key
from tests.support import bench, experiment

DRIVER = """
from pathlib import Path

class Radio:
    def __init__(self, spec, bench):
        Path(spec.address.strip()).touch()

    def close(self):
        pass
"""


def stop(*arguments):
    return CliRunner().invoke(app, ["stop", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture
def lab(tmp_path):
    """Writes a bench whose radios are files, which appear when they are turned down."""
    (tmp_path / "radio.py").write_text(DRIVER)

    def write(folder, *radios):
        tables = ["[server]", *["[[radios]]"] * (len(radios) - 1)]
        lines = ["name = 'lab'", "backend = 'radios'"] + [
            f"{table}\ndriver = '../radio.py:Radio'\naddress = '{tmp_path / radio}'"
            for table, radio in zip(tables, radios, strict=True)
        ]
        path = tmp_path / folder / "bench.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines))
        return path

    return write


@contextmanager
def going(path, *settings):
    chosen = bench(*settings, base=str(path))
    with open_hub(chosen.control, [], bench=bench_key(chosen, str(path))) as hub:
        yield hub.membership


def test_a_bench_of_the_same_name_has_its_own_radios_turned_down_instead(lab, tmp_path):
    with going(lab("ours", "a", "b")) as run:
        assert "No run of" in stop("--bench", lab("theirs", "c", "d")) and not run.closed
    assert [(tmp_path / radio).exists() for radio in "abcd"] == [False, False, True, True]


def test_a_run_is_found_by_any_of_its_radios(lab, tmp_path):
    with going(lab("run-folder", "a", "b"), "name=other", "control.processes=2") as run:
        assert stop("--bench", lab("ours", "c", "b")).count("Stopped the run") == 1 and run.closed
    assert [(tmp_path / radio).exists() for radio in "abc"] == [False, False, True]


@pytest.mark.parametrize("change", ["none", "other radios", "spoilt", "deleted", "linked"])
def test_a_run_is_found_by_its_file_whatever_has_become_of_that(change, lab, tmp_path):
    path = lab("ours", "a", "b")
    with going(path, "name=other") as run:
        if change == "other radios":
            lab("ours", "c", "d")
        elif change == "spoilt":
            path.write_text("[server")
        elif change == "deleted":
            path.unlink()
        elif change == "linked":
            (path := path.with_name("link.toml")).symlink_to(lab("ours", "c", "d"))
        assert stop("--bench", path).count("Stopped the run") == 1 and run.closed
    with pytest.raises(InputError, match=r"absent\.toml"):
        stop("--bench", tmp_path / "absent.toml")


def test_one_address_on_two_other_computers_is_two_radios(lab):
    def on(node):
        radio = f"{{driver='pluto', address='ip:127.0.0.9', node='{node}'}}"
        settings = f"radios=[{radio}]", "control.port=1", f"control.manual_nodes=['{node}']"
        path = str(lab(node, node, "b"))
        return set(bench_key(bench(*settings, base=path), path).split("\n"))

    assert not on("pi-1") & on("pi-2")


def test_a_simulated_run_is_stopped_by_its_own_file_alone(tmp_path):
    ours, theirs = (tmp_path / folder / "bench.toml" for folder in ("ours", "theirs"))
    for path in (ours, theirs):
        path.parent.mkdir()
        path.write_text(f"base = 'sim'\nname = '{tmp_path}'")
    config = RunConfig(experiment("devices=2"), bench(base=str(ours)), 100, "gaussian")
    with open_uplink(config) as uplink:
        assert "No run of" in stop("--bench", theirs)
        assert "No run of" in stop("--bench", "sim", "--set", f"bench.name={tmp_path}")
        assert "Silent nodes: server, devices-0." in stop("--bench", ours)
        with pytest.raises(BenchError, match="was stopped"):
            uplink.prepare(Assignment(1, np.zeros(1)))
