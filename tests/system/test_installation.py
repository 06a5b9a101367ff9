"""The product works when installed away from its checkout."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support import IN_PROCESS

ROOT = Path(__file__).parents[2]


def call(*arguments, **options):
    result = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    for name in ("testbed", "sim_backend", "firmware_configs"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", *identity, *step, cwd=copy)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(source, repository, tmp_path):
    target = f"git+{repository.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, repository)
        (target,) = tmp_path.glob("*.whl")
    # A new environment borrows this one's libraries, but not its link to the checkout.
    venv.create(tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = tmp_path / "env/bin/python"
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}
    flags = ["--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    call(python, "-m", "pip", "install", *flags, target, **options)

    assert str(packages) in call(python, "-c", "import testbed; print(testbed)", **options)
    assert (packages / "firmware_configs/flowgraphs/usrp.grc").exists()
    demo = "run", "biased-ota", "--rounds", "2", *IN_PROCESS * (source == "git")
    output = call(tmp_path / "env/bin/testbed", *demo, **options)
    assert (tmp_path / output.splitlines()[-1].removeprefix("Plot: ")).exists()
