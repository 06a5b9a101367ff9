import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import lambertw

from sim_backend.channels.fading import BlockFading
from sim_backend.ideal import IdealUplink
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, LinkStatistics
from testbed.schemes.truncated import min_variance, zero_bias
from tests.support import bench, experiment

CASES = sorted((Path(__file__).parents[1] / "reference" / "prescalers").glob("*.json"))
SCHEMES = {"min-variance": min_variance, "zero-bias": zero_bias}


def statistics(path_gains, rician_k=0.0):
    return LinkStatistics(7850, 1e-7, 4e-21, 10.0, np.array(path_gains), rician_k)


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_reference_cases(path, name):
    case = json.loads(path.read_text())
    keys = ("dimension", "symbol_energy_j", "noise_psd_w_per_hz", "gradient_bound")
    scheme = SCHEMES[name](LinkStatistics(*map(case.get, keys), np.array(case["path_gains"])))
    expected = case["expected"][name]
    np.testing.assert_allclose(scheme.prescalers, expected["gamma"], rtol=1e-6)
    np.testing.assert_allclose(scheme.postscaler, expected["alpha"], rtol=1e-6)
    np.testing.assert_allclose(scheme.participation, expected["participation"], rtol=1e-6)


@given(st.lists(st.floats(-130, -70), min_size=1, max_size=20))
def test_zero_bias_is_lamberts_principal_branch(gains_db):
    gains = 10 ** (np.array(gains_db) / 10)
    c = 100 / (7850 * gains * 1e-7)
    peak = np.exp(-0.5) / np.sqrt(2 * c.max())
    w = lambertw(np.maximum(-2 * c * peak**2, -np.exp(-1) + 1e-16)).real
    np.testing.assert_allclose(zero_bias(statistics(gains)).prescalers, np.sqrt(-w / 2 / c), 1e-6)


@pytest.fixture(scope="module", params=["rayleigh", "rician", "none"])
def drawn(request):
    chosen = experiment(f"channel.fading={request.param}")
    channel = BlockFading(chosen)
    return chosen, channel, np.abs([channel.coefficients(k) for k in range(5000)])


@pytest.mark.parametrize("name", SCHEMES)
def test_participation_and_the_energy_limit_over_drawn_fades(name, drawn):
    chosen, channel, gains = drawn
    fading = chosen.channel.fading
    scheme = SCHEMES[name](statistics(channel.path_gains, chosen.channel.rician_k))
    plan = scheme.plan(ChannelKnowledge(1, gains))
    np.testing.assert_allclose(plan.weights.mean(axis=0), scheme.participation, rtol=0.05)
    if name == "zero-bias":
        np.testing.assert_allclose(scheme.participation, 0.1, rtol=1e-6)
    energy_per_symbol = (plan.prescalers / gains * 10.0) ** 2 / 7850
    assert (0.49 if fading == "none" else 0.99) < energy_per_symbol.max() / 1e-7 <= 1 + 1e-9


@pytest.mark.parametrize("per_symbol", [1, 2])
@pytest.mark.parametrize("name", SCHEMES)
def test_the_estimate_has_the_mean_and_variance_of_theory(name, per_symbol):
    chosen = experiment(f"link.values_per_symbol={per_symbol}", "channel.reference_loss_db=76")
    uplink = IdealUplink(RunConfig(chosen, bench(base="ideal"), 100, payload="gaussian"))
    scheme = SCHEMES[name](uplink.statistics)
    reports = uplink.prepare(Assignment(1, np.zeros(0), collect=True))
    vectors = reports.vectors
    estimates = np.array([uplink.sum(k, scheme.plan, reports).received for k in range(4000)])

    link, gamma = chosen.link, scheme.prescalers
    sending = np.exp(
        -(gamma**2) * 100 / (100 * uplink.statistics.path_gains * link.symbol_energy_j)
    )
    alpha = np.sum(gamma * sending)
    truncation = np.sum((gamma / alpha) ** 2 * sending * (1 - sending) * (vectors**2).sum(axis=1))
    noise = 100 * link.noise_psd_w_per_hz / alpha**2 * per_symbol / 2
    assert estimates.var(axis=0).sum() == pytest.approx(truncation + noise, rel=0.04)
    bias = estimates.mean(axis=0) - (gamma * sending / alpha) @ vectors
    assert np.sum(bias**2) < 4 * (truncation + noise) / 4000
