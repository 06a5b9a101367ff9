import re
import shlex
from pathlib import Path

from safetensors.numpy import load_file

import testbed
from tests.support import IN_PROCESS, cli_json, rounds_of

PAGE = (Path(__file__).parents[2] / "docs" / "learning.md").read_text()


def test_the_manuals_own_model_learns_on_sim(tmp_path):
    for name, text in re.findall(r"as `(net\.\w+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    command = re.search(r"^testbed (run net\.toml.*)", PAGE, re.MULTILINE)[1]
    summary = cli_json(*shlex.split(command), *IN_PROCESS, cwd=tmp_path)
    assert summary["bench"] == "sim" and summary["final_accuracy"] > 0.75
    folder = tmp_path / "net-run"
    tested = [record["round"] for record in rounds_of(folder) if record["accuracy"] is not None]
    assert tested == [5, 10, 15, 20, 25]
    assert load_file(folder / "model.safetensors")["0.weight"].shape == (8, 1, 7, 7)


def test_a_model_that_is_edited_between_two_runs_of_one_process_is_trained_as_edited(tmp_path):
    path = tmp_path / "net.py"
    for width in (3, 4):
        path.write_text(
            "from torch.nn import *\n"
            f"def net(): return Sequential(Flatten(), Linear(784, {width}), Linear({width}, 10))"
        )
        changes = {"rounds": 1, "learning.model": f"{path}:net"}
        result = testbed.run(testbed.load_experiment("biased-ota", changes), "ideal")
        assert result.model["1.weight"].shape == (width, 784)
