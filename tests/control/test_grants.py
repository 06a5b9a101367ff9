"""What a node that was started by hand reads, fetches, opens and gives away."""

import gzip
import shlex
import subprocess
import threading
from contextlib import closing, contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from sim_backend.backend import sim_wiring
from sim_backend.service import running_world
from testbed.core.config.bench import RadioSpec
from testbed.core.errors import InputError
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.link.uplink import open_uplink
from testbed.net import messages as m
from testbed.node.agent import Agent
from testbed.node.grants import Grants
from tests.control.rig import endpoint, manual, running
from tests.support import COMMAND, bench, experiment

DIMENSION = 7850
ONE_SAMPLE = "devices=1", "data.partition=local", "data.samples_per_device=1"
MODEL = np.zeros(DIMENSION, np.float32)


@pytest.fixture(scope="module")
def radio():
    config = RunConfig(experiment("devices=1"), bench(), DIMENSION)
    with running_world(config.experiment, config.bench) as address:
        yield sim_wiring(config, address).radios[0].spec


@pytest.fixture
def secret(tmp_path):
    """The one picture in ``own.npz``, whose label is 7."""
    picture = np.random.default_rng(0).random((1, 28, 28), np.float32)
    np.savez(tmp_path / "own.npz", x_train=picture, y_train=[7])
    return picture.ravel()


@contextmanager
def set_up(agent, spec, chosen, carrier=None, index=0, payload="gradients"):
    files = chosen.model_dump_json(), (carrier or bench()).model_dump_json()
    orders = [m.RadioOrder(index, spec.model_dump_json(), [0])]
    with closing(agent):
        agent.handle(m.Setup(*files, DIMENSION, payload, False, orders))
        yield agent


def missing_flags(grants, *arguments, **options):
    with pytest.raises(InputError) as caught, set_up(Agent(None, grants), *arguments, **options):
        pass
    return shlex.split(str(caught.value).partition("start it with ")[2])


@pytest.mark.parametrize("flags", [[], ["--allow-gradients"]])
def test_a_sample_comes_back_from_a_node_only_if_its_operator_allows_it(flags, secret, tmp_path):
    control = manual("devices-0")
    chosen = experiment(*ONE_SAMPLE, "data.source=npz", "data.file=/elsewhere/own.npz")
    config = RunConfig(chosen, bench().model_copy(update={"control": control}), DIMENSION)
    node = ["node", "devices-0", "--controller", endpoint(control), "--data-folder", tmp_path]
    with (
        running([*COMMAND, *node, *flags], stderr=subprocess.DEVNULL),
        open_uplink(config) as uplink,
    ):
        reports = uplink.prepare(Assignment(1, MODEL, True))
    assert reports.losses == pytest.approx([np.log(10)])
    if not flags:
        assert reports.vectors is None
        return
    rows, biases = reports.vectors[0, :-10].reshape(10, -1), reports.vectors[0, -10:]
    assert biases.argmin() == 7 and rows[7] / biases[7] == pytest.approx(secret, abs=1e-5)


def test_only_a_nodes_own_data_is_withheld(radio, secret, tmp_path):
    def withholds(folder, *settings, **options):
        with set_up(Agent(folder, Grants()), radio, experiment(*settings), **options) as agent:
            return agent.handle(m.Prepare(Assignment(1, MODEL, True))).reports.vectors is None

    (tmp_path / "own.py").write_text(
        f"import numpy\ndef read(split): return tuple(numpy.load('{tmp_path}/own.npz').values())"
    )
    assert withholds(None, *ONE_SAMPLE, f"data.source={tmp_path}/own.py:read")
    assert not withholds(None, *ONE_SAMPLE)
    assert not withholds(tmp_path, *ONE_SAMPLE, payload="gaussian")


def test_an_experiment_cannot_choose_a_file_or_folder(radio, secret, tmp_path):
    for source, path in (("npz", f"file={tmp_path}/own.npz"), ("folder", f"folder={tmp_path}")):
        chosen = experiment(*ONE_SAMPLE, f"data.source={source}", f"data.{path}")
        assert missing_flags(Grants(), radio, chosen) == ["--data-folder", str(tmp_path)]


def test_a_download_needs_a_named_mirror_and_goes_to_the_nodes_cache(radio, tmp_path, monkeypatch):
    name = "train-images-idx3-ubyte.gz"
    (tmp_path / name).write_bytes(gzip.compress(b"not MNIST"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        mirror = f"http://127.0.0.1:{server.server_port}"
        settings = "data.source=download", f"data.mirror={mirror}", f"data.folder={tmp_path}/aim"
        chosen = experiment(*ONE_SAMPLE, *settings)
        threading.Thread(target=server.handle_request, daemon=True).start()
        other = Grants(mirrors=[f"{mirror}/other"])
        assert missing_flags(other, radio, chosen) == ["--allow-download", mirror]
        assert not (tmp_path / "cache").exists()
        agent = Agent(None, Grants(mirrors=[f"{mirror}/"]))
        with pytest.raises(InputError, match="checksum"), set_up(agent, radio, chosen):
            pass
    assert (tmp_path / "cache" / "ota-testbed" / name).exists() and not (tmp_path / "aim").exists()


def test_a_bench_cannot_choose_a_radio_or_a_stage(tmp_path):
    (tmp_path / "radio.py").write_text("def Radio(spec, bench): raise LookupError('opened')")
    spec = RadioSpec(driver=f"{tmp_path}/radio.py:Radio", address=f"unit={tmp_path}, a=b")
    port = f"{tmp_path}/tty"
    rail = f"port='{port}', carriages=4, length_m=1, home_pitch_m=0.01"
    order = spec, experiment(base="movable-antenna"), bench(f"stage={{driver='grbl', {rail}}}")
    asked = missing_flags(Grants(["unit=other"], ["/dev/other"]), *order, m.SERVER_RADIO)
    assert asked == ["--allow-radio", spec.address, "--allow-stage", port]
    agent = Agent(None, Grants(["unit=*"], [port]))
    with pytest.raises(LookupError, match="opened"), set_up(agent, *order, m.SERVER_RADIO):
        pass


def test_no_pattern_lets_a_simulated_radio_send_its_samples_to_the_network(radio):
    elsewhere = radio.model_copy(update={"address": endpoint(manual())})
    asked = missing_flags(Grants(["*"]), elsewhere, experiment(*ONE_SAMPLE))
    assert asked == ["--allow-radio", elsewhere.address]
