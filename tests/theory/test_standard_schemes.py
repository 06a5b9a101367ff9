"""Each of the field's baselines against its paper's mathematics."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats

from testbed import ChannelKnowledge, CodingContext, LinkStatistics, Sender
from testbed.baselines.amp import Projection, recover
from testbed.baselines.digital import Quantized
from testbed.baselines.majority_vote import MajorityVote
from testbed.baselines.power_control import PowerControl
from testbed.baselines.sparse import Compressed
from testbed.baselines.truncated_inversion import BroadbandInversion
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.core.units import energy
from testbed.experiment.planning import Planning
from testbed.link.uplink import open_uplink
from testbed.schemes.limit import power_shares
from tests.support import bench, experiment

BOTH = pytest.mark.parametrize("on", ["ideal", "sim"])
ENERGY_J = 1e-7
LOSS_AT_0_DB = 134


@contextmanager
def summing(scheme, on, devices, dimension, snr_db, *settings, fading="none", modem=()):
    """A function from vectors to their estimate and the sum, over links of this SNR."""
    losses_db = (LOSS_AT_0_DB - np.resize(snr_db, devices)).tolist()
    links = f"channel.path_loss_db={losses_db}", f"channel.fading={fading}"
    chosen = experiment(f"scheme={scheme}", f"devices={devices}", *links, *settings)
    config = RunConfig(chosen, bench(*modem, base=on), dimension, "given")
    with open_uplink(config) as uplink:
        planning = Planning(chosen, uplink.statistics)
        coding, everyone = planning.coding, np.ones(devices, bool)

        def carry(index, vectors):
            work = Assignment(index, vectors.astype(np.float32), True, coding.source)
            reports = uplink.prepare(work)
            planning.adapt(reports, everyone, 1 * everyone, 1e3)
            result = uplink.sum(index, planning.plan, reports)
            return coding.decode(
                result.received, result.plan.weights, config.context(index)
            ), result

        yield carry


def gaussian(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def link_of(path_gains, noise=1.0):
    return LinkStatistics(100, 1.0, noise, 10.0, np.array(path_gains, float))


@pytest.mark.parametrize("cutoff", [0.05, 0.2, 1.0])
def test_truncated_inversion_has_the_exponential_integrals_power_and_drops_its_share(cutoff):
    link, rng = link_of([1, 4, 9]), np.random.default_rng(1)
    gains = np.sqrt(link.path_gains[:, None] * rng.exponential(size=(3, 200_000)))
    known = ChannelKnowledge(1, np.sqrt(link.path_gains), subcarrier_gains=gains)
    plan = BroadbandInversion(link, cutoff).plan(known)
    np.testing.assert_allclose(plan.prescalers**2, 1 / special.exp1(cutoff), rtol=0.01)
    np.testing.assert_allclose(1 - plan.subcarriers.mean(axis=1), -np.expm1(-cutoff), rtol=0.03)
    np.testing.assert_allclose(plan.weights, np.exp(-cutoff) / 3, rtol=0.01)
    shares = power_shares("coherent", link, known, plan)
    np.testing.assert_allclose(shares, [1, 1 / 4, 1 / 9], rtol=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_power_control_is_the_numerical_optimum(seed):
    rng = np.random.default_rng(seed)
    link = replace(link_of(np.ones(6), 10 ** rng.uniform(-2, 1)), values_per_symbol=1 + seed % 2)
    gains, norms = rng.rayleigh(size=6), rng.uniform(3, 10, 6) if seed % 3 else np.full(6, 10.0)
    most, noise = 10 * gains / norms, link.noise_psd_w_per_hz * link.values_per_symbol / 2

    def error(amplitudes, level):
        return norms**2 / 100 @ (amplitudes / level - 1) ** 2 + noise / level**2

    searches = [
        optimize.minimize(
            lambda x: error(x[:6], x[6]),
            [*most * rng.random(6), rng.uniform(0.1, 3)],
            bounds=[*((0, one) for one in most), (1e-3, None)],
            tol=1e-14,
        )
        for _ in range(8)
    ]
    plan = PowerControl(link).plan(ChannelKnowledge(1, gains, norms=norms))
    assert (plan.prescalers <= most).all()
    best = min(search.fun for search in searches)
    assert error(plan.prescalers, plan.postscaler / 6) == pytest.approx(best, rel=1e-6)


@BOTH
def test_cotaf_stays_at_the_limit_as_updates_shrink_and_its_error_shrinks_with_them(on):
    vectors, spent, errors = gaussian(4, 4000), [], []
    with summing("cotaf", on, 4, 4000, [10, 13, 16, 19]) as carry:
        for index, size in enumerate([1, 1e-2, 1e-4], 1):
            estimate, result = carry(index, size * vectors)
            spent.append(result.energies_j[0] / (4000 * ENERGY_J))
            errors.append(energy(estimate / size - vectors.mean(axis=0)) / 4000)
    # On radios, 22 symbols have 4 of pilots and 2 of checks, and each a prefix of an eighth.
    np.testing.assert_allclose(spent, 1 if on == "ideal" else 1.125 * (1 + 6 / 21), rtol=0.06)
    np.testing.assert_allclose(errors, 0.1 / 2 / 4**2, rtol=0.2)


@BOTH
def test_one_bit_is_the_exact_majority_vote(on):
    vectors = gaussian(5, 4000)
    with summing(
        "one-bit", on, 5, 4000, [25, 30, 35, 40, 45], "coding_options.magnitude=2"
    ) as carry:
        np.testing.assert_array_equal(carry(1, vectors)[0], 2 * np.sign(np.sign(vectors).sum(0)))


@BOTH
def test_noise_overturns_a_one_bit_vote_by_the_gaussian_tail(on):
    """With long pilots, since at this SNR the usual ones leave errors of their own."""
    vectors = gaussian(5, 40_000)
    with summing("one-bit", on, 5, 40_000, -9, modem=["modem.sounding_symbols=32"]) as carry:
        estimate, result = carry(1, vectors)
    # On radios the weakest of five gains sets the level, and each radio has a gain error.
    snr = result.plan.prescalers[0] ** 2 / 10**-20.4
    assert 10 * np.log10(snr) == pytest.approx(-9, abs=0.01 if on == "ideal" else 2)
    margins = np.sign(vectors).sum(axis=0)
    for margin in (1, 3):
        wrong = (estimate * margins < 0)[abs(margins) == margin]
        expected = stats.norm.sf(margin * np.sqrt(2 * snr))
        assert wrong.mean() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(("on", "rounds", "within"), [("ideal", 1500, 0.08), ("sim", 150, 0.25)])
def test_a_vote_by_energies_has_its_error_rate_in_rayleigh_fading(on, rounds, within):
    """Entry k has k voters for minus, of four. A vote has twice a symbol's energy."""
    vectors = np.tile(np.where(np.arange(4)[:, None] < np.arange(3), -1, 1), 100)
    with summing("majority-vote", on, 4, 300, 0, fading="rayleigh") as carry:
        minus = np.mean([carry(index + 1, vectors)[0] < 0 for index in range(rounds)], axis=0)
    expected = (np.arange(3) + 1 / 2) / (4 + 2 / 2)
    np.testing.assert_allclose(minus.reshape(-1, 3).mean(axis=0), expected, rtol=within)


def test_no_voters_power_follows_its_fade():
    link = link_of([1, 4, 16])
    known = ChannelKnowledge(1, np.random.default_rng(0).rayleigh(size=(20, 3)))
    shares = power_shares("energy", link, known, MajorityVote(link, 0.5).plan(known))
    np.testing.assert_allclose(shares, np.tile([1, 1 / 2, 1 / 4], (20, 1)))


@pytest.mark.parametrize("dimension", [7850, 1001])
def test_sparse_recovers_the_sum_of_the_largest_entries_exactly_without_noise(dimension):
    coding, context = Compressed(0.5, 0.03), CodingContext(1, dimension, 0, 192)
    vectors, weights = gaussian(3, dimension).astype(np.float32), np.array([0.5, 0.3, 0.2])
    symbols = [coding.encode(one, Sender(k), context).symbols for k, one in enumerate(vectors)]
    least = np.sort(abs(vectors))[:, [-int(np.ceil(0.03 * dimension))]]
    expected = weights @ (vectors * (abs(vectors) >= least))
    assert len(symbols[0]) == -(-dimension // 2)
    np.testing.assert_allclose(
        coding.decode(weights @ symbols, weights, context), expected, atol=1e-4
    )


def test_sparse_loses_nothing_from_its_memory_also_when_a_device_is_silent():
    coding, sender, delivered = Compressed(0.5, 0.05), Sender(0), 0
    vectors = gaussian(8, 2000).astype(np.float32)
    for index, (vector, weight) in enumerate(zip(vectors, [1, 0, 0, 1, 1, 0, 1, 1], strict=True)):
        context = CodingContext(index, 2000, 0, 192)
        encoded = coding.encode(vector, sender, context)
        delivered += coding.decode(weight * encoded.symbols, np.array([weight]), context)
        sender = Sender(0, encoded.memory, weight)
    np.testing.assert_allclose(delivered + sender.memory["rest"], vectors.sum(axis=0), atol=1e-3)
    assert np.count_nonzero(abs(delivered) > 1e-3) > 400


class Dense:
    def __init__(self, rows, columns, rng):
        self.rows, self.columns = rows, columns
        self.matrix = rng.standard_normal((rows, columns), np.float32) / np.sqrt(rows, dtype="f4")

    def __call__(self, vector):
        return self.matrix @ vector

    def transposed(self, values):
        return values @ self.matrix


@pytest.mark.parametrize(("rows", "density"), [(1500, 0.1), (1500, 0.3), (750, 0.05)])
def test_the_fast_projection_recovers_in_noise_as_the_papers_gaussian_matrix_does(rows, density):
    rng, errors = np.random.default_rng(2), []
    sparse = (rng.standard_normal((4, 3000)) * (rng.random((4, 3000)) < density)).astype("f4")
    for kind in (Dense, Projection):
        project = kind(rows, 3000, rng)
        found = [recover(project, project(x) + rng.normal(0, 0.05, rows), 200) for x in sparse]
        errors.append(10 * np.log10(energy(found - sparse)))
    assert -2 < errors[1] - errors[0] < 0.5


@BOTH
def test_taking_turns_has_noise_and_airtime_in_proportion_to_the_devices(on):
    airtimes_s = []
    for devices in (2, 4, 8):
        vectors = gaussian(devices, 8000)
        with summing("orthogonal", on, devices, 8000, 10) as carry:
            estimate, result = carry(1, vectors)
        noise = energy(devices * estimate - vectors.sum(axis=0)) / 8000
        assert noise == pytest.approx(devices * 0.1 / 2, rel=0.1)
        airtimes_s.append(result.airtime_s)
    # On radios a slot has 43 symbols and 2 of checks, and one sounding of 5 serves all.
    slot_s, sounding_s = (8000e-6, 0) if on == "ideal" else (45 * 288e-6, 5 * 288e-6)
    np.testing.assert_allclose(airtimes_s, np.array([2, 4, 8]) * slot_s + sounding_s)


@BOTH
@pytest.mark.parametrize(("bits", "gap_db"), [(2, 0), (8, 6)])
def test_digital_takes_its_bits_over_the_rate_at_full_power(on, bits, gap_db):
    snrs_db, vectors = np.array([5, 15, 25]), gaussian(3, 20_000)
    options = f"coding_options.bits={bits}", f"scheme_options.gap_db={gap_db}"
    with summing("digital", on, 3, 20_000, snrs_db, *options) as carry:
        estimate, result = carry(1, vectors)
    uses = (bits * 20_000 + 32) / np.log2(1 + 10 ** ((snrs_db - gap_db) / 10))
    # On radios 192 subcarriers take 288 samples, and the gains are off by up to 0.5 dB each.
    airtime, prefix, within = (1, 1, 1e-3) if on == "ideal" else (1.5, 1.125, 0.12)
    uses += 0 if on == "ideal" else 2 * 192
    assert result.airtime_s == pytest.approx(airtime * uses.sum() / 1e6, rel=within)
    assert result.details["modelled_airtime_s"] == pytest.approx(result.airtime_s, abs=0.002)
    np.testing.assert_allclose(result.energies_j, prefix * uses * ENERGY_J, rtol=within)
    steps = 2 * abs(vectors).max(axis=1) / (2**bits - 1)
    error = energy(estimate - vectors.mean(axis=0)) / 20_000
    assert error == pytest.approx(steps @ steps / 6 / 3**2, rel=0.1)


@pytest.mark.parametrize("bits", [1, 3])
def test_the_quantiser_has_no_bias_and_no_more_levels_than_its_bits_name(bits):
    vector, coding = gaussian(50).astype(np.float32), Quantized(bits)
    draws = [coding.encode(vector, Sender(0), CodingContext(k, 50, 0, 192)) for k in range(2000)]
    symbols = np.array([one.symbols for one in draws])
    assert len(np.unique(symbols)) == 2**bits and draws[0].bits == 50 * bits + 32
    np.testing.assert_allclose(symbols.mean(axis=0), vector, atol=0.2 / (2**bits - 1))
