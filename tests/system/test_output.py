"""What the commands print: the bench of every result, JSON, and text on any terminal."""

import os
import subprocess

import pytest
import typer

from testbed.cli import app
from tests.support import COMMAND, bench, cli, cli_json

RESULTS = [
    "run biased-ota --rounds 1",
    "link-test --devices 2 --shots 1",
    "sweep biased-ota --set rounds=1 --out sweep",
    "design prescalers biased-ota",
]


@pytest.mark.parametrize("command", RESULTS)
def test_a_result_says_that_its_bench_is_simulated(command, tmp_path):
    (tmp_path / "lab.toml").write_text('backend = "ideal"')
    arguments = *command.split(), "--bench", "lab.toml"
    assert "lab (simulated, without radios)" in cli(*arguments, cwd=tmp_path).stdout
    result = cli_json(*arguments, cwd=tmp_path)
    (named,) = result.get("benches", [result])
    assert (named["bench"], named["backend"]) == ("lab", "ideal")


def test_a_label_follows_the_backend_and_not_the_name():
    assert bench("name=usrps").label == "usrps (simulated radios)"
    assert bench(base="emulated-usrp").label == "emulated-usrp (emulated radios)"
    radio = "{{driver='pluto', address='ip:127.0.0.{}', identity='{}'}}"
    for identity, label in (("rack", "sim (radios)"), ("simulated-1", "sim (emulated radios)")):
        listed = f"server={radio.format(1, identity)}", f"radios=[{radio.format(2, 'other')}]"
        assert bench("backend=radios", *listed).label == label


def test_an_empty_bench_gives_no_result(tmp_path):
    (tmp_path / "lab.toml").touch()
    result = cli("link-test", "--bench", "lab.toml", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "") and "it is empty" in result.stderr


def test_every_command_but_node_has_json():
    def lacking(command):
        if hasattr(command, "commands"):
            return [name for inner in command.commands.values() for name in lacking(inner)]
        return [] if any("--json" in one.opts for one in command.params) else [command.name]

    assert lacking(typer.main.get_command(app)) == ["node"]


def test_the_helping_commands_give_json(tmp_path):
    assert "zero-bias" in cli_json("list")["schemes"]
    commands = ("init --bench stock-plutos", "firmware bench.toml", "keys server")
    written = [cli_json(*command.split(), cwd=tmp_path)["written"] for command in commands]
    present = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert {name for names in written for name in names} == present
    (tmp_path / "idle.toml").write_text("name = 'idle'")
    (said,) = cli_json("stop", "--bench", "idle.toml", cwd=tmp_path)["report"]
    assert said.startswith("No run of idle.toml")


def test_a_letter_that_the_terminal_lacks_is_replaced(tmp_path):
    (tmp_path / "lab.toml").write_text('name = "caf\u00e9"\nbackend = "ideal"', encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = subprocess.run(
        [*COMMAND, "link-test", "--bench", "lab.toml", "--shots", "1"],
        cwd=tmp_path,
        env=os.environ | ascii_only,
        capture_output=True,
    )
    assert result.returncode == 0 and b"Bench: caf? (" in result.stdout
