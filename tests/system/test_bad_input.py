"""Bad input gives a short message and exit status 2, and writes nothing."""

import json
import shutil

import pytest

from testbed.learning.mnist import SAMPLE_FOLDER
from tests.support import cli, sets


def refused(*arguments, cwd):
    before = {path: path.is_file() and path.read_bytes() for path in cwd.rglob("*")}
    result = cli(*arguments, cwd=cwd)
    assert result.returncode == 2, result.stderr
    assert len(result.stderr.splitlines()) <= 4
    assert before == {path: path.is_file() and path.read_bytes() for path in cwd.rglob("*")}
    return result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[learning]\nstepsize = 1",
            "learning.stepsize is not a setting; did you mean 'step_size'",
        ),
        ("rounds = 'many'", "rounds must be a whole number, not 'many'"),
        ("devices = 0", "devices must be greater than or equal to 1"),
        ("rounds = ", "not valid TOML"),
    ],
)
def test_a_bad_experiment_file(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    assert f"mine.toml: {message}" in refused("run", "mine.toml", cwd=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "biased-ota", "--scheme", "zero_bias"], "did you mean 'zero-bias'"),
        (["run", "biased-ota", "--bench", "simm"], "did you mean 'sim'"),
        (["run", "biased-ota", "--rounds", "-3"], "--rounds: rounds must be"),
        (["run", "biased-ota", *sets("data.samples_per_device=999")], "need more than"),
        (["link-test", "--devices", "0"], "--devices"),
        (["node", "server", "--controller", "somewhere"], "tcp://127.0.0.1:PORT"),
    ],
)
def test_bad_arguments(arguments, message, tmp_path):
    assert message in refused(*arguments, cwd=tmp_path)


def test_a_damaged_data_file(tmp_path):
    images = shutil.copytree(SAMPLE_FOLDER, tmp_path / "data") / "train-images-idx3-ubyte.gz"
    images.write_bytes(images.read_bytes()[:9999])
    folder = sets("data.source=folder", "data.folder=data")
    assert f"{images.name}: damaged" in refused("run", "biased-ota", *folder, cwd=tmp_path)


@pytest.mark.parametrize("out", ["used", "used/notes.txt"])
def test_an_output_folder_in_use(out, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "notes.txt").write_text("mine")
    assert "is in use" in refused("run", "biased-ota", "--out", out, cwd=tmp_path)


def test_init_writes_once(tmp_path):
    assert cli("init", cwd=tmp_path).returncode == 0
    assert "exists already" in refused("init", cwd=tmp_path)


def test_json_output_stays_json_on_an_error():
    result = cli("link-test", "--bench", "none.toml", "--json")
    assert result.returncode == 2 and "none.toml" in json.loads(result.stdout)["error"]
