"""The sum of energies, and the free-running oscillators that call for it."""

import numpy as np
import pytest

import testbed
from sim_backend.channels.fading import BlockFading
from sim_backend.oscillator import Oscillator
from testbed.codings.energy_pairs import EnergyPairs
from testbed.core.coding import CodingContext, Sender
from testbed.core.config.bench import Modem
from testbed.core.config.simulation import Simulation
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, Trials
from testbed.core.units import energy
from testbed.link.uplink import open_uplink
from testbed.modem.energy import EnergyLayout
from testbed.modem.ofdm import Ofdm, Placement
from testbed.schemes.non_coherent import NonCoherent
from tests.support import bench, carried, experiment, in_process, with_world

OFDM = Ofdm(Modem())
VECTORS = np.random.default_rng(0).normal(size=(4, 384)).astype(np.float32) + 0.5


def config_on(carrier, *settings):
    chosen = experiment("devices=4", "channel.path_loss_db=[105, 115, 125, 130]", *settings)
    return RunConfig(chosen, carrier, VECTORS.shape[1], payload="given")


def estimates(uplink, rounds):
    scheme = NonCoherent(uplink.statistics)
    for index in range(1, rounds + 1):
        yield carried(uplink, index, scheme, VECTORS)


def assert_unbiased(results):
    """The mean's error is what its own scatter explains, and no device is given extra weight."""
    values = np.array([result.estimate for result in results])
    scatter = values.var(axis=0, ddof=1).sum() / len(values)
    assert energy(values.mean(axis=0) - VECTORS.mean(axis=0)) < 1.3 * scatter
    assert scatter < 0.01 * energy(VECTORS.mean(axis=0))
    shares = np.linalg.lstsq(VECTORS.T, values.mean(axis=0))[0]
    np.testing.assert_allclose(shares, 0.25, rtol=0.1)


@pytest.mark.parametrize("fading", ["rayleigh", "rician", "none"])
def test_every_device_has_the_same_mean_weight(fading):
    config = config_on(bench(base="ideal"), f"channel.fading={fading}")
    channel = BlockFading(config.experiment)
    scheme = NonCoherent(config.statistics(channel.path_gains, config.experiment.channel.rician_k))
    gains = np.abs(channel.of_trials(1, Trials(200_000)))
    weights = scheme.plan(ChannelKnowledge(1, gains)).weights
    np.testing.assert_allclose(weights.mean(axis=0), 0.25, rtol=0.005)


def test_the_estimate_is_unbiased_on_ideal():
    with open_uplink(config_on(bench(base="ideal"))) as uplink:
        assert_unbiased(list(estimates(uplink, 1500)))


def test_it_is_unbiased_on_drifting_oscillators_which_are_tracked():
    with with_world(config_on(bench(base="sim-pluto"))) as (uplink, world):
        errors_hz, offsets_hz, results = [], [], []
        for result in estimates(uplink, 400):
            server, *own = (s.oscillator.error_ppm_at(world.time_s) for s in world.medium.stations)
            offsets_hz.append((np.array(own) - server) * 2400)
            tracked = [each.turns_per_sample * 1e6 for each in uplink.link.alignments]
            errors_hz.append(tracked - offsets_hz[-1])
            results.append(result)
    assert_unbiased(results)
    assert np.ptp(offsets_hz, axis=0).max() > 500, "the oscillators must have moved"
    assert np.quantile(np.abs(errors_hz), 0.99) < 0.02 * 1e6 / 256
    assert sum(len(result.details["repeats"]) for result in results) <= 4


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("'slip', samples=40", "absent"), ("'silence'", "absent"), ("'phase-jump'", "")],
)
def test_its_checks_catch_a_missing_device_and_ignore_phase(fault, reason):
    faults = f"simulation.faults=[{{kind={fault}, device=1, round=1}}]"
    with with_world(config_on(bench(faults, base="sim-pluto"))) as (uplink, _):
        repeats = next(estimates(uplink, 1)).details["repeats"]
    assert f"device 1 was {reason}" in repeats[0] if reason else not repeats


@pytest.mark.parametrize("vector", [np.ones(7850), np.eye(7850)[17], np.arange(7850) % 2])
def test_no_vector_clips_or_takes_more_than_its_energy(vector):
    context = CodingContext(1, 7850, 0, OFDM.width)
    encoded = EnergyPairs().encode(vector.astype(np.float32), Sender(0), context)
    length = len(encoded.symbols)
    grid = EnergyLayout(OFDM.width, length, 1).lay_out(encoded.symbols, 0)
    grid /= encoded.norm / np.sqrt(length)
    assert 0.7 < energy(grid) / grid.size <= 1
    assert np.abs(OFDM.modulate(grid, Placement(0)).view(np.float32)).max() < 1


def test_stock_plutos_learn_as_error_free_does():
    chosen = testbed.load_experiment("biased-ota", {"scheme": "non-coherent", "rounds": 40})
    ours = testbed.run(chosen, in_process("sim-pluto")).summary
    exact = testbed.run(testbed.load_experiment(chosen, {"scheme": "error-free"}), "ideal").summary
    assert ours["final_accuracy"] > 0.95 * exact["final_accuracy"] > 0.65


def test_an_oscillator_warms_up_exponentially():
    simulation = Simulation(warm_up_ppm=2.0, warm_up_s=10.0)
    oscillator = Oscillator(0, 1, "free", simulation)
    start, partly, warm = (oscillator.error_ppm_at(time_s) for time_s in (0.0, 10.0, 200.0))
    assert 0.1 < abs(warm - start) <= 2
    assert (partly - start) / (warm - start) == pytest.approx(1 - np.exp(-1), abs=0.002)
    shared = Oscillator(0, 1, "shared", simulation)
    assert shared.error_ppm_at(200.0) == pytest.approx(shared.error_ppm, abs=1e-4)


def test_frequency_wanders_as_a_random_walk_and_the_clock_with_it():
    simulation = Simulation(frequency_wander_ppb=2.0, phase_wander_deg=0.0, oscillator_ppm=25.0)
    oscillator = Oscillator(0, 1, "free", simulation)
    ppb = 1000 * np.array([oscillator.error_ppm_at(float(second)) for second in range(1500)])
    assert np.diff(ppb).std() == pytest.approx(2, rel=0.07)
    assert np.diff(ppb[::4]).std() == pytest.approx(4, rel=0.12)
    reading_s = oscillator.reading_s(1500.0)
    assert oscillator.time_s(reading_s) == pytest.approx(1500, abs=1e-10)
    turns = oscillator.phase_turns(2.4e9, np.array([1500.0]))[0]
    assert turns == pytest.approx(2.4e9 * (reading_s - 1500), abs=0.01)
