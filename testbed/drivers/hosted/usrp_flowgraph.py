"""The USRP's flowgraph, and the way that bursts, events and captures go in and out of it.

``firmware_configs/flowgraphs/usrp.grc`` shows the same graph in GNU Radio Companion.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pmt
from gnuradio import blocks, gr, pdu, uhd
from numpy.typing import NDArray

_MAX_BURST_SAMPLES = 2**20 + 2**15
"""A shot and its guards."""
_LENGTH_TAG = "packet_len"
# By default a USRP drops only the packets that are late, and sends the rest of the burst.
_TX_STREAM_ARGUMENTS = "underflow_policy=next_burst"
_BYTES_HEADER = struct.Struct(">BBIBx")
"""Of a serialised PMT: a uniform vector (10) of bytes (0), its length, and one byte of padding."""


class Flowgraph:
    """bursts -> sink -> events, and source -> captures. Times are ``uhd.time_spec`` or ticks."""

    def __init__(
        self, address: str, tx_channel: int, rx_channels: Sequence[int], transmits: bool
    ) -> None:
        tx_stream = uhd.stream_args("fc32", args=_TX_STREAM_ARGUMENTS, channels=[tx_channel])
        rx_stream = uhd.stream_args("fc32", args="", channels=list(rx_channels))
        self.sink = uhd.usrp_sink(address, tx_stream, _LENGTH_TAG)
        self.source = uhd.usrp_source(address, rx_stream, False)
        # Between captures the scheduler would leave the source unread for 250 ms at a time.
        self.source.set_blkd_input_timer_value(1)
        self.top = gr.top_block("usrp")
        self._bursts = pdu.pdu_to_tagged_stream(gr.types.complex_t, _LENGTH_TAG)
        # A burst must fit in half of the buffer, or the scheduler never offers room for it.
        self._bursts.set_min_output_buffer(2 * _MAX_BURST_SAMPLES)
        self._events = blocks.message_debug()
        self._captures = [blocks.vector_sink_c() for _ in rx_channels]
        self._events_read = self._posted = 0
        self._origins = [0] * len(rx_channels)
        if transmits:
            self.top.connect((self._bursts, 0), (self.sink, 0))
            self.top.msg_connect((self.sink, "async_msgs"), (self._events, "store"))
        for port, capture in enumerate(self._captures):
            self.top.connect((self.source, port), (capture, 0))

    def release(self) -> None:
        """Give up UHD's claim on the radio, which ends with the last of its blocks.

        The block that stores events stays: the sink aborts if it reports to one that is gone.
        """
        self.top.stop()
        self.top.wait()
        self.top.disconnect_all()
        del self.top, self.sink, self.source

    def send(self, start: Any, samples: NDArray[np.complex64]) -> None:
        """As bytes, since PMT's bindings would take the samples one by one."""
        when = pmt.make_tuple(
            pmt.from_uint64(start.get_full_secs()), pmt.from_double(start.get_frac_secs())
        )
        tags = pmt.dict_add(pmt.make_dict(), pmt.intern("tx_time"), when)
        payload = pmt.deserialize_str(
            _BYTES_HEADER.pack(10, 0, samples.nbytes, 1) + samples.tobytes()
        )
        self._posted += len(samples)
        self._bursts.to_basic_block()._post(pmt.intern("pdus"), pmt.cons(tags, payload))

    def all_sent(self) -> bool:
        """Whether UHD has sent the radio every sample so far."""
        return self.sink.nitems_read(0) >= self._posted

    def new_events(self) -> list[tuple[float | None, str]]:
        """The transmitter's unread events, each after the radio's stamp if it has one."""
        events: list[tuple[float | None, str]] = []
        while self._events_read < self._events.num_messages():
            event = pmt.cdr(self._events.get_message(self._events_read))
            self._events_read += 1
            stamp = pmt.dict_ref(event, pmt.intern("time_spec"), pmt.PMT_NIL)
            stamp_s = None if pmt.is_null(stamp) else sum(pmt.to_python(stamp))
            codes = pmt.dict_ref(event, pmt.intern("event_code"), pmt.PMT_NIL)
            events += [(stamp_s, str(pmt.nth(index, codes))) for index in range(pmt.length(codes))]
        return events

    def listen(self, start: Any, count: int) -> None:
        for port, capture in enumerate(self._captures):
            self._origins[port] = capture.nitems_read(0)
            capture.reset()
        command = uhd.stream_cmd_t(uhd.stream_mode_t.STREAM_MODE_NUM_SAMPS_AND_DONE)
        command.num_samps, command.stream_now, command.time_spec = count, False, start
        self.source.issue_stream_cmd(command)

    def heard(self) -> int:
        """How many samples every channel has had since ``listen``, stale ones included."""
        pairs = zip(self._captures, self._origins, strict=True)
        return min(capture.nitems_read(0) - origin for capture, origin in pairs)

    def capture(self, tick: int, count: int, rate_hz: float) -> tuple[NDArray[np.complex64], bool]:
        """``[channels, count]`` from a tick on, and whether that is all of it.

        gr-uhd stamps the first packet after a command and after a gap. Each run of samples goes
        where its stamp says; a run without a stamp within the capture is stale, and is left out.
        """
        samples = np.zeros((len(self._captures), count), np.complex64)
        filled = np.zeros(samples.shape, bool)
        for port, (capture, origin) in enumerate(zip(self._captures, self._origins, strict=True)):
            stream = np.fromiter(capture.data(), np.complex64)
            if capture.nitems_read(0) - origin != len(stream):
                continue  # Samples were passing as they were counted, so their places are unsure.
            stamps = [tag for tag in capture.tags() if str(tag.key) == "rx_time"]
            runs = np.split(stream, [max(0, stamp.offset - origin) for stamp in stamps])[1:]
            for stamp, run in zip(stamps, runs, strict=True):
                first = uhd.time_spec(*pmt.to_python(stamp.value)).to_ticks(rate_hz) - tick
                if 0 <= first <= count - len(run):
                    samples[port, first : first + len(run)] = run
                    filled[port, first : first + len(run)] = True
        return samples, bool(filled.all())
