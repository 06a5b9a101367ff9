"""Streaming through gr-iio. ``firmware_configs/flowgraphs/pluto.grc`` draws this flowgraph.

It uses gr-iio's generic device blocks, which only move samples. The Pluto blocks would also apply
settings of their own, clear the status bits that tell of gaps, and can hang when they stop.
"""

import numpy as np
from gnuradio import gr, iio

from .pluto_streams import Incoming, Outgoing, Samples

_PHY, _DAC, _ADC = "ad9361-phy", "cf-ad9361-dds-core-lpc", "cf-ad9361-lpc"
_RAILS = ["voltage0", "voltage1"]


class BurstSource(gr.sync_block):  # type: ignore[misc]
    def __init__(self, outgoing: Outgoing) -> None:
        super().__init__("burst_source", in_sig=None, out_sig=[np.int16, np.int16])
        self._outgoing = outgoing
        self.set_output_multiple(outgoing.block)
        # GNU Radio rounds this up to two blocks: one that is being pushed and one that waits.
        self.set_max_output_buffer(outgoing.block)

    def work(self, _inputs: list[Samples], outputs: list[Samples]) -> int:
        block = self._outgoing.block
        outputs[0][:block], outputs[1][:block] = self._outgoing.take()
        return block


class CaptureSink(gr.sync_block):  # type: ignore[misc]
    def __init__(self, incoming: Incoming) -> None:
        super().__init__("capture_sink", in_sig=[np.int16, np.int16], out_sig=None)
        self._incoming = incoming

    def work(self, inputs: list[Samples], _outputs: list[Samples]) -> int:
        self._incoming.put(*inputs)
        return len(inputs[0])


class Flowgraph:
    """One direction of the drawing, so that each can be started anew without the other."""

    def __init__(self, uri: str, stream: Outgoing | Incoming) -> None:
        self.top = gr.top_block("pluto")
        # GNU Radio keeps no reference to a block that is written in Python.
        if isinstance(stream, Outgoing):
            sink = iio.device_sink(uri, _DAC, _RAILS, _PHY, [], stream.block, 0, False)
            self.blocks = BurstSource(stream), sink
        else:
            source = iio.device_source(uri, _ADC, _RAILS, _PHY, [], stream.block, 0)
            self.blocks = source, CaptureSink(stream)
        for rail in range(len(_RAILS)):
            self.top.connect(*((block, rail) for block in self.blocks))
        self.top.start()

    def halt(self) -> None:
        """The sink gives its buffer back only when nothing refers to it any more."""
        self.top.stop()
        self.top.wait()
        self.top.disconnect_all()
        del self.top, self.blocks
