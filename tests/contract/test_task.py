import pytest

import testbed
from testbed.testing import TaskContract
from tests.support import EXAMPLES, pytest_in

PROXIMAL = f"{EXAMPLES / 'proximal.py'}:Proximal"
CASES = {
    "classification": ("biased-ota", {}),
    "regression": (EXAMPLES / "path_loss" / "experiment.toml", {}),
    "regression by an mlp": (EXAMPLES / "path_loss" / "experiment.toml", {"learning.model": "mlp"}),
    "next token": (EXAMPLES / "next_token" / "experiment.toml", {}),
    "proximal": ("biased-ota", {"learning.task": PROXIMAL, "learning.batch_size": 4}),
}
FAULTY = """
import pytest, torch, testbed
from testbed.testing import TaskContract

class Summed(testbed.Classification):
    def loss(self, outputs, targets):
        return super().loss(outputs, targets) * len(targets)

class Counting(testbed.Classification):
    calls = 0
    def loss(self, outputs, targets):
        self.calls += torch.is_grad_enabled()
        return super().loss(outputs, targets) * (1 + self.calls / 10)

class Climbing(testbed.Classification):
    def train(self, local):
        local.loss(next(local.batches())).backward()
        torch.optim.SGD(local.model.parameters(), local.step_size, maximize=True).step()

class Forgetful(testbed.Classification):
    best = 0.0
    def metrics(self, tested):
        self.best = max(self.best, super().metrics(tested)["accuracy"] + self.best / 2)
        return {"best": self.best}

class TestMine(TaskContract):
    @pytest.fixture(params=["Summed", "Counting", "Climbing", "Forgetful"])
    def experiment(self, request):
        task = f"{__file__}:{request.param}"
        return testbed.load_experiment("biased-ota", {"learning.task": task})
"""


class TestTheBuiltInTasksAndTheExamples(TaskContract):
    @pytest.fixture(params=CASES)
    def experiment(self, request):
        return testbed.load_experiment(*CASES[request.param])


def test_each_check_of_the_suite_finds_its_fault(tmp_path):
    (tmp_path / "test_mine.py").write_text(FAULTY)
    failed = [line for line in pytest_in(tmp_path).splitlines() if line.startswith("FAILED")]
    for test, task in [
        ("no_sum", "Summed"),
        ("computed_before", "Counting"),
        ("devices_loss", "Climbing"),
        ("their_names", "Forgetful"),
    ]:
        assert any(f"{test}[{task}]" in line for line in failed), failed
