"""Plans that decide for each subcarrier."""

import numpy as np
import pytest

import testbed
from testbed import Plan
from tests.support import in_process

CLEAR = {"devices": 3, "rounds": 2, "data.partition": "iid", "data.samples_per_device": 100}
CLEAR |= {"channel.fading": "none", "channel.path_loss_db": [104, 106, 108]}
NOTCHED = {"simulation.echoes": [{"delay_s": 5e-6, "power_db": 0}]}


def scheme_of(factors, power=1.0, declared=True):
    class Shaped:
        transport, per_subcarrier = "coherent", declared

        def __init__(self, link):
            self.most = np.sqrt(link.dimension * link.symbol_energy_j * power)

        def plan(self, known):
            common = self.most * (known.gains / known.norms).min() * 0.95
            return Plan(np.full(3, common), 3 * common, subcarriers=factors)

    return Shaped


def run(scheme, on="ideal", bench=None, **changes):
    chosen = testbed.load_experiment("biased-ota", CLEAR | {"scheme": scheme} | changes)
    return testbed.run(chosen, in_process(on, bench)).rounds


@pytest.mark.parametrize("on", ["ideal", "sim", "sim-pluto"])
@pytest.mark.parametrize("per_symbol", [1, 2])
@pytest.mark.parametrize("alike", [True, False])
def test_a_device_counts_by_the_subcarriers_that_it_keeps_and_the_rest_is_the_plans_error(
    on, per_symbol, alike
):
    kept = np.array([0.5, 0.5, 0.5] if alike else [0.25, 0.5, 1])
    factors = np.arange(192) < 192 * kept[:, None]
    bench = {"simulation.loop_latency_s": 0.01} if on == "sim-pluto" else None
    rounds = run(scheme_of(factors), on, bench, **{"link.values_per_symbol": per_symbol})
    np.testing.assert_allclose(rounds["weights"], [kept / 3] * 2)
    assert (rounds["channel_nmse_db"] < -18).all() and (rounds["aggregation_nmse_db"] > -10).all()
    assert on == "ideal" or not any(rounds["repeats"])
    whole = run(scheme_of(None), on, bench, **{"link.values_per_symbol": per_symbol})
    np.testing.assert_allclose(
        rounds["power_shares"][0], whole["power_shares"][0] * kept, rtol=0.02
    )
    if on == "ideal":
        np.testing.assert_allclose(rounds["energy_j"][0], whole["energy_j"][0] * kept, rtol=1e-4)


def test_truncated_inversion_leaves_out_the_notches_of_an_echo():
    """Two equal paths give |H|^2 = 1 + cos, which is above g for the share acos(g - 1) / pi."""
    changes = {"scheme": "truncated-inversion", "scheme_options.cutoff": 2, "rounds": 2}
    chosen = testbed.load_experiment("biased-ota", CLEAR | changes)
    result = testbed.run(chosen, in_process("sim", NOTCHED))
    # The cutoff is against the path gain that is measured, which is less what equalising costs.
    told_db = np.add(result.summary["link"]["measured_path_gains_db"], [104, 106, 108])
    rounds, kept = result.rounds, np.arccos(2 * 10 ** (told_db / 10) - 1) / np.pi
    assert (kept < 0.9).all()
    np.testing.assert_allclose(3 * rounds["weights"], [kept] * 2, atol=0.06)
    assert (rounds["channel_nmse_db"] < -20).all()
    np.testing.assert_allclose(rounds["power_shares"].max(axis=1), 1, atol=0.25)
    assert (rounds["energy_j"] < 0.1 * rounds["airtime_s"][0]).all()


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        (scheme_of(np.ones((3, 192)), declared=False), "needs per_subcarrier = True"),
        (scheme_of(np.ones((3, 64))), r"shape \(3, 192\)"),
        (scheme_of(-np.ones((3, 192))), "not negative"),
        (scheme_of(np.ones((3, 1)) * [2, 0] @ np.tile(np.eye(2), 96)), r"need 1\.805 times"),
    ],
)
def test_a_mistake_in_such_a_plan_is_named(scheme, message):
    with pytest.raises(testbed.InputError, match=message):
        run(scheme)
