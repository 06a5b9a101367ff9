"""Full channel inversion: against its equations, and over simulated radios."""

import numpy as np
import pytest

from testbed import plugins
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, Trials
from testbed.link.uplink import open_uplink
from tests.support import bench, carried, experiment

DISTANCES = "channel.distances_m=[30, 190, 119, 121]"
INTERIOR = np.array([0.5, 0, 0.5, 0])
SHARES = {"vanilla": 0.25, "bb-interior": INTERIOR, "bb-alternating": (INTERIOR + 0.25) / 2}


def four_devices(carrier, *settings):
    chosen = experiment("devices=4", DISTANCES, *settings)
    return open_uplink(RunConfig(chosen, bench(base=carrier), 7850))


@pytest.mark.parametrize("name", SHARES)
def test_shares_are_as_scheduled_and_the_weakest_sends_at_full_power(name):
    with four_devices("ideal") as uplink:
        rounds = [uplink.realize(index, Trials(50))[0] for index in range(20)]
        scheme = plugins.load("schemes", name)(uplink.statistics)
    gains, draws = np.array([k.gains for k in rounds]), np.array([k.draw for k in rounds])
    plan = scheme.plan(ChannelKnowledge(1, gains, draws))
    np.testing.assert_allclose(plan.weights.sum(axis=-1), 1)
    np.testing.assert_allclose(plan.weights.mean(axis=(0, 1)), SHARES[name], atol=0.015)
    energy_per_symbol = (plan.prescalers / gains * 10) ** 2 / 7850
    np.testing.assert_allclose(energy_per_symbol.max(axis=-1), 1e-7, rtol=1e-5)


def test_an_empty_interior_takes_the_nearest_and_the_unheard_are_left_out():
    with four_devices("ideal", "channel.interior_share=0.1") as uplink:
        scheme = plugins.load("schemes", "bb-interior")(uplink.statistics)
    plan = scheme.plan(ChannelKnowledge(1, np.array([[1.0, 1, 1, 1], [0, 1, 1, 1]])))
    np.testing.assert_array_equal(plan.weights, [[1, 0, 0, 0], [0, 0, 0, 0]])


def test_sim_schedules_as_ideal_does_and_has_the_noise_of_theory():
    model = np.zeros(7850, np.float32)
    with four_devices("sim") as sim, four_devices("ideal") as ideal:
        for name in SHARES:
            ratios = []
            for index in range(1, 9):
                sums = []
                for uplink in (sim, ideal):
                    scheme = plugins.load("schemes", name)(uplink.statistics)
                    sums.append(carried(uplink, index, scheme, model))
                found, exact = sums
                np.testing.assert_allclose(found.plan.weights, exact.plan.weights)
                assert found.airtime_s > exact.airtime_s
                error = np.mean((found.estimate - exact.plan.weights @ exact.vectors) ** 2)
                ratios.append(error * exact.plan.postscaler**2 / (10**-20.4 / 2))
            assert 0.8 < np.median(ratios) < 2, name
