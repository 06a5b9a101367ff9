import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft as reference

from testbed.modem.fourier import fast_length, fft, ifft


def test_short_fast_lengths_are_scipys():
    """They fix the padding of large models, and so the layout of stored captures."""
    lengths = range(1, 6000)
    assert [fast_length(n) for n in lengths] == [reference.next_fast_len(n) for n in lengths]


@given(st.integers(1, 10**9))
def test_any_fast_length_is_scipys(least):
    assert fast_length(least) == reference.next_fast_len(least)
    assert fast_length(least, (3, 5)) == reference.next_fast_len(least, real=True)


def test_transforms_are_unitary_and_keep_single_precision():
    samples = np.random.default_rng(0).standard_normal((3, 200), np.float32).view(np.complex64)
    spectrum = fft(samples)
    assert spectrum.dtype == ifft(spectrum).dtype == np.complex64
    np.testing.assert_allclose(spectrum, reference.fft(samples) / 10, atol=1e-5)
    np.testing.assert_allclose(ifft(spectrum), samples, atol=1e-5)
