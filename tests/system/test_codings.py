"""A user's own coding: through each kind of access, and with each kind of mistake."""

import re
import runpy
import shutil
from contextlib import closing

import numpy as np
import pytest

import testbed
from testbed.core.coding import CodingSource
from testbed.core.reports import Assignment, Outcome
from testbed.core.run_config import RunConfig
from testbed.learning.learner import Learner
from testbed.net import messages as m
from testbed.net.wire import Codec, Malformed
from testbed.node.agent import Agent
from testbed.node.grants import Grants
from testbed.plugins.imports import fingerprints
from testbed.schemes.non_coherent import NonCoherent
from testbed.testing import CodingContract, SchemeContract
from tests.support import EXAMPLES, bench, cli, experiment, in_process, pytest_in, wired

FEEDBACK = f"{EXAMPLES}/error_feedback.py:InvertedQuarters"
CODING = """
import numpy as np
from testbed import Encoded, Plan

SHARED = {{}}

class Coded:
    access, table = "{access}", {{}}

    def __init__(self):
        self.drawn = np.random.default_rng().permutation(7850)

    def encode(self, vector, sender, context):
        return {encoded}

    def decode(self, received, weights, context):
        return {decoded}

class Mine:
    transport = {transport}

    def __init__(self, link):
        self.link = link

    def plan(self, known):
        link, weakest = self.link, known.gains.min()
        assert known.norms.max() <= link.gradient_bound * 1.0001
        common = weakest * np.sqrt(link.dimension * link.symbol_energy_j) / link.gradient_bound
        common = weakest**2 if Coded.access == "energy" else common
        return Plan(np.full(3, common), 3 * common)
"""
VOTES = {
    "coherent": ("Encoded(np.sign(vector))", "np.sign(received)"),
    "orthogonal": ("Encoded(np.sign(vector))", "np.sign(weights @ received.round())"),
    "exact": ("Encoded(np.sign(vector))", "np.sign(received)"),
    "energy": (
        "Encoded(np.c_[vector > 0, vector < 0].ravel())",
        "np.sign(received[::2] - received[1::2])",
    ),
}
CLEAR = {"devices": 3, "rounds": 1, "data.partition": "iid", "channel.fading": "none"}
CLEAR |= {"channel.path_loss_db": [110, 112, 114], "learning.step_size": 1}


def written(folder, encoded="Encoded(vector)", decoded="received", **changes):
    fields = {"access": "coherent", "transport": "Coded()"} | changes
    (folder / "mine.py").write_text(CODING.format(encoded=encoded, decoded=decoded, **fields))
    return f"{folder}/mine.py:Mine"


def run(scheme, on="ideal", **changes):
    chosen = testbed.load_experiment("biased-ota", CLEAR | {"scheme": scheme} | changes)
    return testbed.run(chosen, in_process(on))


@pytest.mark.parametrize("on", ["ideal", "sim"])
@pytest.mark.parametrize("access", VOTES)
def test_a_vote_is_the_majority_of_the_devices_signs(access, on, tmp_path):
    """Signs are far longer than the gradients' bound, and the scheme's bound follows them."""
    result = run(written(tmp_path, *VOTES[access], access=access), on)
    task = Learner(testbed.load_experiment("biased-ota", CLEAR))
    signs = np.sign([task.vector(k, 1, task.initial_model)[0] for k in range(3)])[:, :7840]
    right = -result.model["1.weight"].ravel() == np.sign(signs.sum(axis=0))
    assert right[abs(signs.sum(axis=0)) == 3].mean() > 0.99
    # Two energies at random phases outweigh a third unless they are within 60 degrees of opposed.
    two_to_one = right[(signs != 0).all(axis=0) & (abs(signs.sum(axis=0)) == 1)]
    assert two_to_one.mean() == (pytest.approx(2 / 3, abs=0.1) if access == "energy" else 1)
    assert (result.summary["airtime_s"] == 0) == (access == "exact")


def test_the_audit_counts_what_a_coding_loses_as_bias_and_not_as_the_channels(tmp_path):
    halved = written(tmp_path, "Encoded(vector[::2])", "np.repeat(received, 2)")
    ours, ideal = (run(halved, on, **{"link.tx_power_dbm": 20}).rounds for on in ("sim", "ideal"))
    assert ours["bias_error"] == pytest.approx(ideal["bias_error"], rel=1e-3)
    assert ours["bias_error"] > 3 * ours["noise_error"]
    assert ours["noise_error"] == pytest.approx(ideal["noise_error"], rel=0.25)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"transport": "'morse'"}, "your coding's class or an instance of it"),
        ({"access": "digital"}, "its bits are None; give Encoded.bits"),
        (
            {"access": "digital", "encoded": "Encoded(vector, bits=8)", "decoded": "received[0]"},
            r"give rates of shape \(3,\)",
        ),
        ({"access": "analog"}, "set its access to one of coherent, energy, exact"),
        ({"access": "energy"}, "an energy is negative"),
        ({"encoded": "vector"}, "encoding failed: AttributeError"),
        ({"encoded": "Encoded(np.negative(vector, out=vector))"}, r"mine.py:\d+: .*read-only"),
        ({"encoded": "Encoded(vector * 1j)"}, "give real values"),
        ({"encoded": "Encoded(vector + np.inf)"}, "device 0: its symbols are not finite"),
        ({"encoded": "Encoded(vector[None])"}, r"shape \(length,\), not \(1, 7850\)"),
        ({"encoded": "Encoded(vector[sender.device:])"}, "7848 symbols and another 7850"),
        ({"encoded": "Encoded(vector, norm=1e-3)"}, "report no less"),
        ({"encoded": "Encoded(vector, {'e': None})"}, "its memory 'e' is object"),
        ({"decoded": "received[1:]"}, r"decode to shape \(7850,\)"),
        ({"decoded": "received + np.nan"}, "its estimate is not finite"),
        ({"encoded": "Encoded(vars(self).setdefault(f'{sender.device}', vector))"}, "keeps state"),
        ({"encoded": "Encoded(np.random.default_rng().permutation(vector))"}, "draws by itself"),
        (
            {"encoded": "Encoded(SHARED.setdefault((sender.device, context.round), vector))"},
            "SHARED",
        ),
        ({"decoded": "self.table.setdefault(context.round, received)"}, "changes table"),
        ({"decoded": "vars(self).setdefault('first', received)"}, "keeps state"),
    ],
)
def test_a_mistake_in_a_coding_is_named(mistake, message, tmp_path):
    with pytest.raises(testbed.InputError, match=message):
        run(written(tmp_path, **mistake), rounds=2, **{"learning.step_size": 0.05})


def test_a_coding_that_draws_as_it_is_made_is_refused_by_other_processes(tmp_path):
    scheme = written(tmp_path, "Encoded(vector[self.drawn])", "received[self.drawn.argsort()]")
    chosen = testbed.load_experiment("biased-ota", CLEAR | {"scheme": scheme})
    with pytest.raises(testbed.InputError, match=r"devices-0: .* draws by itself"):
        testbed.run(chosen)
    testbed.run(chosen, "ideal", out=tmp_path / "run")
    shutil.copy(tmp_path / "mine.py", tmp_path / "as_in_a_new_process.py")
    settings = tmp_path / "run" / "experiment.toml"
    edited = settings.read_text().replace("mine.py", "as_in_a_new_process.py")
    settings.write_text(edited.replace("\nrounds = 1", "\nrounds = 2"))
    assert "draws by itself" in cli("resume", tmp_path / "run").stderr


def test_a_class_from_python_brings_its_coding_to_nodes_in_this_process_only(tmp_path):
    scheme = runpy.run_path(written(tmp_path).rpartition(":")[0])["Mine"]
    assert run(scheme, "sim").rounds["channel_nmse_db"] < -10
    with pytest.raises(testbed.InputError, match=r"Mine was given as a Python object.*processes"):
        testbed.run(testbed.load_experiment("biased-ota", CLEAR | {"scheme": scheme}))


def test_a_function_may_make_a_scheme_of_any_built_in_transport():
    by_function, by_name = (run(one, "sim") for one in (lambda x: NonCoherent(x), "non-coherent"))
    assert by_function.rounds["airtime_s"] == by_name.rounds["airtime_s"]
    assert by_function.summary["aggregation_nmse_db"] < 3


def test_a_node_started_by_hand_keeps_memory_in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "own"))
    config = RunConfig(experiment("devices=1"), bench(), 7850)
    files = config.experiment.model_dump_json(), config.bench.model_dump_json()
    source = CodingSource(FEEDBACK, fingerprints({"scheme": FEEDBACK})["scheme"])
    outcome = Outcome("0123456789abcdef", np.zeros(1, int), np.zeros(1))
    with wired(config) as (_, wiring), closing(Agent(grants=Grants())) as agent:
        order = m.RadioOrder(0, wiring.radios[0].spec.model_dump_json(), [0])
        agent.handle(m.Setup(*files, 7850, "gaussian", False, [order], str(tmp_path / "theirs")))
        agent.handle(m.Prepare(Assignment(1, np.zeros(1), False, source, outcome)))
        agent.handle(m.KeepMemory())
        with pytest.raises(testbed.InputError, match="this node has other code"):
            agent.handle(m.Prepare(Assignment(2, np.zeros(1), False, CodingSource(FEEDBACK, "0"))))
    (kept,) = tmp_path.rglob("*.safetensors")
    assert kept.parents[1] == tmp_path / "own" / "ota-testbed" / outcome.run_id
    assert kept.parents[1].stat().st_mode & 0o077 == 0
    codec, elsewhere = Codec(m.Command), Outcome("../../../outside", np.zeros(1), np.zeros(1))
    with pytest.raises(Malformed):
        codec.decode(codec.encode(m.Prepare(Assignment(1, np.zeros(1), outcome=elsewhere))))


class TestTheExampleCoding(CodingContract):
    @pytest.fixture(params=["error_feedback.py:RandomQuarter", "private_sum.py:GaussianMechanism"])
    def coding(self, request):
        file, _, name = request.param.partition(":")
        return runpy.run_path(f"{EXAMPLES}/{file}")[name]()


class TestTheExampleSchemes(SchemeContract):
    @pytest.fixture(
        params=[
            "error_feedback.py:InvertedQuarters",
            "oldest_first.py:OldestFirst",
            "private_sum.py:PrivateSum",
        ]
    )
    def make_scheme(self, request):
        file, _, name = request.param.partition(":")
        return runpy.run_path(f"{EXAMPLES}/{file}")[name]


def test_the_contract_fails_each_kind_of_bad_coding(tmp_path):
    cases = {
        "Sound": ("Encoded(vector)", "received"),
        "Reversed": ("Encoded(vector)", "received[::-1]"),
        "Normalised": ("Encoded(vector / np.linalg.norm(vector))", "received"),
        "Global": ("Encoded(vector / peak(vector))", "received"),
    }
    suite = "import pytest\nfrom testbed.testing import CodingContract\nPEAK = [1.0]\n"
    suite += "def peak(vector):\n    PEAK[0] = max(PEAK[0], vector.max())\n    return PEAK[0]\n"
    for name, (encoded, decoded) in cases.items():
        suite += CODING.format(encoded=encoded, decoded=decoded, access="coherent", transport=0)
        suite += f"class Test{name}(CodingContract):\n    @pytest.fixture\n"
        suite += "    def coding(self, made=Coded):\n        PEAK[0] = 1.0\n        return made()\n"
    (tmp_path / "test_mine.py").write_text(suite)
    said = pytest_in(tmp_path)
    assert set(re.findall(r"FAILED \S+::Test(\w+)::test_\w+_(mean|estimates)", said)) == {
        ("Reversed", "mean"),
        ("Normalised", "estimates"),
        ("Global", "mean"),
        ("Global", "estimates"),
    }
