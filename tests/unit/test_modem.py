import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.core.config.bench import Modem
from testbed.core.seeds import complex_normal
from testbed.core.units import db, energy
from testbed.modem import sounding
from testbed.modem.checks import CheckPilots, judge
from testbed.modem.combs import Combs
from testbed.modem.equalizer import equalizers_for, reach_at
from testbed.modem.ofdm import Ofdm, Placement, pilots
from testbed.modem.payload import Scrambler
from testbed.modem.preamble import beacon, find_bursts, find_by_beacon, preamble
from testbed.modem.profile import profile_of
from testbed.modem.tone import tone
from tests.support import propagated

OFDM = Ofdm(Modem())


def noise(seed, *shape):
    return complex_normal(np.random.default_rng(seed), int(np.prod(shape))).reshape(shape)


@pytest.mark.parametrize("delay", [-15, 0, 15])
def test_a_delay_within_the_prefix_is_only_a_phase_ramp(delay):
    grid = noise(0, 5, OFDM.width)
    samples = np.roll(OFDM.modulate(grid, Placement(0)), delay)
    expected = grid * np.exp(-2j * np.pi * OFDM.subcarriers * delay / 256) * OFDM.full_power
    np.testing.assert_allclose(OFDM.demodulate(samples), expected, atol=1e-5)


def test_dc_does_not_reach_a_subcarrier():
    assert np.abs(OFDM.demodulate(np.full(288, 0.5 + 0.2j, np.complex64))).max() < 1e-6


@given(st.integers(1, 3000), st.sampled_from([1, 2]), st.integers(1, 99))
def test_scrambling_is_linear_reversible_and_keeps_energy(dimension, per_symbol, round_index):
    a, b = np.random.default_rng(dimension).normal(size=(2, dimension)).astype(np.float32)
    scrambler = Scrambler(OFDM.width, dimension, per_symbol, round_index)
    total = scrambler.scramble(a) + scrambler.scramble(b)
    np.testing.assert_allclose(scrambler.read(total)[0], a + b, atol=1e-4)
    assert energy(scrambler.scramble(a)) == pytest.approx(energy(a) / per_symbol, rel=1e-4)


@pytest.mark.parametrize(("needed", "sent"), [(997, 997), (1009, 1024), (20_869, 21_000)])
def test_only_a_large_model_is_padded_to_a_fast_transform_and_comes_back_whole(needed, sent):
    vector = np.random.default_rng(0).normal(size=needed * OFDM.width).astype(np.float32)
    scrambler = Scrambler(OFDM.width, len(vector), 1, 1)
    grid = scrambler.scramble(vector)
    assert len(grid) == sent
    np.testing.assert_allclose(scrambler.read(grid)[0], vector, atol=1e-4)


@pytest.mark.parametrize("support", [1, 785, 7850], ids=["spike", "one class", "constant"])
def test_structured_vectors_at_full_power_clip_only_without_scrambling(support):
    vector = np.zeros(7850, np.float32)
    vector[:support] = np.sqrt(7850 / support)
    scrambled = Scrambler(OFDM.width, 7850, 1, 1).scramble(vector)
    plain = np.pad(vector, (0, scrambled.size - 7850)).reshape(scrambled.shape)
    peaks = [np.abs(OFDM.modulate(g, Placement(0)).view("f4")).max() for g in (scrambled, plain)]
    assert peaks[0] < 1 < peaks[1]


@pytest.mark.parametrize(("offset", "any_offset"), [(2e-5, False), (0.03, True), (-0.12, True)])
def test_the_preamble_gives_delay_frequency_and_gain(offset, any_offset):
    template = preamble(OFDM, 7)
    first, burst = propagated(template, 3000.37, 1.0, ((0.0, 0.1j),))
    samples = noise(1, 12_000) * 0.1 * OFDM.full_power / np.sqrt(10)
    samples[first : first + len(burst)] += burst * np.exp(
        2j * np.pi * offset * np.arange(len(burst))
    )
    (found,) = find_bursts(samples, template, any_offset=any_offset)
    assert found.start == pytest.approx(3000.37, abs=0.03)
    assert found.turns_per_sample == pytest.approx(offset, abs=3e-6)
    assert found.gain == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("any_offset", [False, True])
def test_noise_silence_and_another_shots_preamble_are_not_detected(any_offset):
    stale = np.pad(preamble(OFDM, 6), 4000)
    for samples in (noise(2, 200_000), np.zeros(9000, np.complex64), stale):
        assert find_bursts(samples, preamble(OFDM, 7), any_offset=any_offset) == []


def sounded(responses, snr_db, combs=1, hz=0.0, slipped=()):
    layout = Combs(len(responses), 4, combs, silent=4)
    grid = np.zeros((layout.length + 3, OFDM.width), np.complex64)
    for slot, row in enumerate(responses):
        turns = np.exp(2j * np.pi * hz * 288e-6 * (np.arange(4) - 1.5))[:, None]
        start = layout.start(slot) + (slot in slipped)
        grid[start : start + 4] += layout.grid(OFDM, 3, slot) * row * turns
    grid = grid[: layout.length] + noise(3, layout.length, OFDM.width) * 10 ** (-snr_db / 20)
    return sounding.estimate(OFDM, grid, 3, layout, np.ones(len(responses)))


@pytest.mark.parametrize("combs", [1, 12])
def test_a_flat_channel_is_estimated_near_the_bound_and_the_error_is_known(combs):
    delays = np.linspace(-6, 6, 200)
    responses = OFDM.delay_ramp(delays) * np.exp(1j * delays)[:, None]
    estimates = sounded(responses, 10, combs)
    error = np.mean(np.abs(estimates.responses - responses) ** 2)
    # Gain, phase and delay are three real unknowns, or one and a half complex ones.
    assert db(error) < db(1.5 * 0.1 / (4 * 192)) + 2.5
    assert db(estimates.error_powers.mean() / error) == pytest.approx(0, abs=2.5)
    np.testing.assert_allclose(estimates.delays_samples, delays, atol=0.03)
    assert estimates.noise_power == pytest.approx(0.1, rel=0.12)


def test_multipath_is_followed_and_a_silent_slot_is_not_heard():
    echoing = OFDM.delay_ramp(1.2) + 0.5j * OFDM.delay_ramp(7.7)
    estimates = sounded(np.array([echoing, 0 * echoing]), snr_db=20)
    assert db(np.mean(np.abs(estimates.responses[0] - echoing) ** 2)) < -32
    assert estimates.heard.tolist() == [1, 0]
    harmonic = np.mean(np.abs(echoing) ** -2.0) ** -0.5
    assert reach_at(estimates.responses[:1], np.zeros(1)) == pytest.approx(harmonic, rel=0.02)
    assert estimates.gains[1] == 0


def test_a_far_echo_is_estimated_as_two_paths_and_not_as_all_delays_between():
    echoing = OFDM.delay_ramp(0.3) + 0.7 * OFDM.delay_ramp(np.linspace(40, 100, 20))
    error = np.mean(np.abs(sounded(echoing, snr_db=0).responses - echoing) ** 2)
    assert db(error) < db(6 / (4 * 192)) + 1.5


def test_a_null_costs_the_power_and_leaves_the_error_that_theory_gives():
    # |H|^2 = 1 + cos, for which the means of 1 / (|H|^2 + f) and of its square are closed forms.
    null = ((1 + np.exp(2j * np.pi * np.arange(192) / 192)) / np.sqrt(2))[None]
    floors = np.array([0.05])
    first, second = (1.05**2 - 1) ** -0.5, 1.05 * (1.05**2 - 1) ** -1.5
    mean = 1 - 0.05 * first
    reach = reach_at(null, floors)
    assert reach**-2 == pytest.approx((first - 0.05 * second) / mean**2)
    full, spare = (equalizers_for(null, share * reach, floors) for share in (1, 0.5))
    assert full.ripple == pytest.approx(0.05**2 * (second - first**2) / mean**2)
    assert spare.ripple < full.ripple / 2 and spare.reach >= reach / 2
    assert np.mean(full.weights * null) == pytest.approx(1, abs=1e-5)
    assert np.mean(np.abs(full.weights * reach) ** 2) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("per_symbol", [1, 2])
def test_spare_symbols_hold_the_error_of_a_gap_in_a_lopsided_vector(per_symbol):
    vector = np.zeros(7850, np.float32)
    vector[2000:3500] = np.random.default_rng(0).normal(size=1500)
    shown = []
    for round_index in range(20):
        scrambler = Scrambler(OFDM.width, 7850, per_symbol, round_index, spare=True)
        sent = scrambler.scramble(vector)
        whole, nothing = scrambler.read(sent)
        np.testing.assert_allclose(whole, vector, atol=1e-4)
        assert nothing < 1e-10
        gain = 1 - np.isin(np.arange(len(sent)), range(5, 10))[:, None]
        shown.append(scrambler.read(sent * gain)[1] / np.mean(np.abs(sent) ** 2) / gain.var())
    # A wrong gain errs along a real value, which counts as twice that much complex noise.
    assert np.mean(shown) == pytest.approx(2 / per_symbol, rel=0.15)


def test_a_phase_that_changes_within_a_shot_costs_real_values_only_its_cosine():
    vector = np.random.default_rng(0).normal(size=7850).astype(np.float32)
    scrambler = Scrambler(OFDM.width, 7850, 1, 3, spare=True)
    phases = np.linspace(-0.3, 0.3, scrambler.shape[0])[:, None]
    received, _ = scrambler.read(scrambler.scramble(vector) * np.exp(1j * phases))
    error = np.mean((received - vector) ** 2)
    assert error == pytest.approx(np.mean((1 - np.cos(phases)) ** 2), rel=0.1)


@pytest.mark.parametrize("combs", [2, 7, 10, 12])
def test_combs_share_no_subcarrier_and_each_has_full_power(combs):
    layout = Combs(combs, 4, combs, 1)
    grids = np.array([layout.grid(OFDM, 1, slot) for slot in range(combs)])
    assert np.count_nonzero(grids, axis=0).max() == 1
    np.testing.assert_allclose(np.mean(np.abs(grids) ** 2, axis=(1, 2)), 1, rtol=1e-5)


@pytest.mark.parametrize("hz", [3.0, -400.0, 1500.0])
def test_a_sounding_gives_the_frequency_near_its_bound_and_the_response_at_its_middle(hz):
    estimates = sounded(np.ones((240, OFDM.width)), 20, combs=12, hz=hz)
    found_hz, bound_hz = 1e6 * estimates.turns_per_sample, 1e6 * estimates.turns_errors.mean()
    assert bound_hz == pytest.approx(np.sqrt(6 / (100 * 192 * 4 * 15)) / 2 / np.pi / 288e-6, 0.1)
    assert np.sqrt(np.mean((found_hz - hz) ** 2)) < 1.3 * bound_hz
    assert db(np.mean(np.abs(estimates.responses - 1) ** 2)) < -43


def test_a_device_that_slipped_by_a_symbol_is_named_and_its_neighbours_are_not():
    estimates = sounded(np.ones((10, OFDM.width)), 20, combs=10, slipped=[3])
    assert np.flatnonzero(np.abs(estimates.delays_samples) > 1).tolist() == [3]


def test_detail_between_the_teeth_of_a_comb_is_reported():
    rich = sum(OFDM.delay_ramp(delay) * 0.8**k for k, delay in enumerate((0, 3, 7, -5, 11, -9)))
    estimates = sounded(np.array([rich, *np.ones((11, OFDM.width))]), 30, combs=12)
    assert np.flatnonzero(estimates.unexplained).tolist() == [0]


@pytest.mark.parametrize("turns", [0.0, -1 / 16 + 1e-3, 0.1187])
def test_a_beacon_finds_a_preamble_far_under_the_noise_at_any_offset(turns):
    template = preamble(OFDM, 7)
    burst = np.concatenate([template, beacon(OFDM)]) * tone(turns, 8192)
    samples = (noise(4, 30_000) * 5 + 3 * tone(0.3, 30_000)) * OFDM.full_power
    assert find_by_beacon(samples, template) == []
    samples[9000 : 9000 + 8192] += burst
    assert find_bursts(samples, template, any_offset=True) == []
    (found,) = find_by_beacon(samples, template)
    assert found.start == pytest.approx(9000, abs=0.3)
    assert found.turns_per_sample == pytest.approx(turns, abs=4e-5)


@pytest.mark.parametrize("offset", [0.0, 0.011])
def test_the_preamble_gives_echoes_image_and_dc(offset):
    template = preamble(OFDM, 7)
    sent = template + 0.2j * template.conj() + 0.1 * np.std(template)
    first, burst = propagated(sent, 3000.0, 1.0, ((0.0, 1.0), (60.0, 0.5j)), offset)
    samples = noise(1, 12_000) * 0.1 * OFDM.full_power
    samples[first : first + len(burst)] += burst
    (found,) = find_bursts(samples, template, any_offset=True)
    profile = profile_of(OFDM, samples, template, found)
    assert profile.delays_samples == (0, 60)
    assert profile.shares == pytest.approx([0.8, 0.2], abs=0.02)
    assert db(profile.image) == pytest.approx(-14, abs=1.5)
    assert profile.leak == pytest.approx(0.01 * bool(offset), abs=0.006)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (1, {}),
        (0, {4: "absent"}),
        (1j, {4: "out of phase"}),
        (1.3, {4: "off in gain"}),
        (OFDM.delay_ramp(1.0), {4: "slipped"}),
    ],
)
def test_checks_name_the_device_and_remove_the_common_phase(change, expected):
    checks = CheckPilots(OFDM, 9, participants=10, symbols=1)
    head, tail = sum(checks.grids(slot) * (change if slot == 4 else 1) for slot in range(10))
    data = pilots("data", 0, (6, OFDM.width))
    common = np.exp(1j * (2.0 + 0.05 * np.arange(8)))[:, None]
    received, values = checks.read(np.concatenate([head, data, tail]) * common)
    assert judge(values, np.full(10, 1e-4), 0.15).faults == expected
    if not expected:
        np.testing.assert_allclose(received, data, atol=1e-4)


def test_a_stale_shot_passes_no_check():
    head, tail = sum(CheckPilots(OFDM, 8, 3, 1).grids(slot) for slot in range(3))
    _, values = CheckPilots(OFDM, 9, 3, 1).read(np.concatenate([head, head, tail]))
    assert judge(values, np.full(3, 1e-4), 0.15).faults.keys() == {0, 1, 2}


def test_pilots_that_slipped_by_symbols_never_pass_for_a_faint_device_on_time():
    slots = 200
    layout = Combs(slots, 4, 1, 4)
    sent = np.array([layout.grid(OFDM, 7, slot) for slot in range(slots)])

    def estimated(pilots_, level):
        frame = np.concatenate([np.zeros_like(sent[:1]), level * pilots_]).reshape(-1, OFDM.width)
        return sounding.estimate(OFDM, frame + noise(1, *frame.shape), 7, layout, np.ones(slots))

    slipped = estimated(np.roll(sent, 3, axis=1), 30)
    assert slipped.heard.all() and (abs(slipped.delays_samples) > OFDM.prefix).all()
    faint = estimated(sent, 0.16)
    assert 0.2 < faint.heard.mean() < 0.8, "these are at the edge of being heard"
    assert (abs(faint.delays_samples[faint.heard > 0]) < 1).all()
