"""Seeded property tests of what reads messages and keys."""

from contextlib import suppress

import msgspec
import numpy as np
import pytest
import zmq
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from zmq.utils import z85

from testbed.core.errors import InputError
from testbed.core.reports import Assignment
from testbed.net import messages as m
from testbed.net import session as s
from testbed.net.connection import Address
from testbed.net.keys import parse_key
from testbed.net.wire import Codec, Malformed

MODELS = arrays.arrays(
    st.sampled_from(["<f4", "<f8", "<c8", "<c16", "<i8", "|b1"]),
    arrays.array_shapes(min_dims=0, min_side=0),
)
ANYTHING = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
SAMPLES = [
    (m.Command, m.Prepare(Assignment(1, np.arange(6.0).reshape(2, 3), True))),
    (s.ToController, s.Hello("a", "1.0", s.Terms())),
    (s.ToNode, s.Dismissed("over")),
]


@given(st.lists(MODELS, max_size=4))
@example([np.ones(3, bool), np.arange(100_000.0)[::-1], np.ones((2, 3), "<c16").T])
def test_arrays_arrive_as_they_were_sent(sent):
    codec = Codec(list[m.Prepare])
    received = codec.decode(codec.encode([m.Prepare(Assignment(0, each, False)) for each in sent]))
    for before, after in zip(sent, (each.work.model for each in received), strict=True):
        assert (after.dtype, after.shape) == (before.dtype, before.shape)
        assert after.tobytes() == before.tobytes() and after.flags.aligned


@settings(max_examples=300)
@given(st.sampled_from(SAMPLES), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=9))
def test_a_damaged_message_is_refused_or_is_another_valid_one(sample, at, removed, inserted):
    kind, message = sample
    codec = Codec(kind)
    header, *body = codec.encode(message)
    at %= len(header)
    with suppress(Malformed):
        damaged = header[:at] + inserted + header[at + removed :]
        assert isinstance(codec.decode([damaged, *body]), kind)


@settings(max_examples=200)
@given(
    st.sampled_from(["<f8", "|O", "<U9"]) | ANYTHING,
    st.lists(st.integers(-3, 2**63), max_size=3) | ANYTHING,
    st.integers(-9, 99) | ANYTHING,
)
@example("|O", [1], 0)
@example("<f8", [-1], 0)
@example("<f8", [2**32, 2**32], 0)
@example("<f8", [8], 8)
def test_no_array_holds_objects_or_reaches_outside_its_message(dtype, shape, offset):
    fields = {"type": "Prepare", "round": 1, "model": [dtype, shape, offset], "collect": False}
    with suppress(Malformed):
        model = Codec(m.Command).decode([msgspec.msgpack.encode(fields), bytes(64)]).model
        assert model.dtype == "<f8" and list(model.shape) == list(shape)
        assert 0 <= offset <= 64 - model.nbytes


@given(st.lists(st.binary(max_size=60), max_size=3))
@example([bytes(24) + b"\x82\xa4type\xa4Stop\xa1x" + b"\x91" * 100_000])
def test_noise_is_refused(frames):
    with pytest.raises(Malformed):
        Codec(s.ToController).decode(s.unwrap(frames).frames)


@given(st.binary(min_size=32, max_size=32), st.sampled_from([b"\n", b"\r\n"]))
def test_every_key_is_read_back_however_its_file_was_saved(key, ending):
    text = z85.encode(key)
    content = b"\xef\xbb\xbf# Mine\ncurve\n  public-key = '%s' \n".replace(b"\n", ending) % text
    assert parse_key(content, "public") == text.decode()
    assert parse_key(content, "secret") is None


@given(st.text(z85.Z85CHARS.decode() + 'é "', min_size=39, max_size=41))
@example("#" * 40)
def test_a_key_that_is_accepted_is_one_that_zeromq_takes(text):
    if key := parse_key(f'secret-key = "{text}"'.encode(), "secret"):
        assert len(zmq.curve_public(key.encode())) == 40


@given(st.from_regex(r"(tcp://)?(127|10|localhost)[0-9a-z.;]{0,12}:[0-9]{1,6}", fullmatch=True))
@example("tcp://127.0.0.1.example:80")
@example("tcp://127.0.0.999:80")
@example("tcp://127.0.0.1:0;10.0.0.1:80")
def test_without_keys_an_address_is_loopback_or_refused(text):
    with suppress(InputError):
        host = Address.checked(text, None).endpoint.removeprefix("tcp://").rpartition(":")[0]
        first, *rest = (127, 0, 0, 1) if host == "localhost" else map(int, host.split("."))
        assert first == 127 and len(rest) == 3 and max(rest) < 256
