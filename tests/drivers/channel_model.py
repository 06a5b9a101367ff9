"""Runs in GNU Radio's interpreter: passes samples through its own channel model.

Several links have the blocks of ``channel_model`` each, but share one source of noise, as the
links of a medium do. The samples come from memory, and go to memory that is set aside.
"""

import json
import sys
import time

import numpy as np
from gnuradio import analog, blocks, channels, filter, gr

SHOT_BUFFER = 2**15
"""A whole shot fits, as in the medium, so the threads take turns no more often than need be."""

folder, case = sys.argv[1], json.loads(sys.argv[2])
samples = np.fromfile(f"{folder}/in.c64", np.complex64)
taps = [complex(*tap) for tap in case["taps"]]
graph = gr.top_block()
source = blocks.vector_source_c(samples)
if case["links"] == 1:
    result = channels.channel_model(case["noise"], case["offset"], case["epsilon"], taps)
    graph.connect(source, result)
else:
    result = blocks.add_cc()
    for link in range(case["links"]):
        mixer = blocks.multiply_cc()
        resampler = filter.mmse_resampler_cc(0, case["epsilon"])
        paths = filter.fir_filter_ccc(1, taps)
        carrier = analog.sig_source_c(1, analog.GR_SIN_WAVE, case["offset"], 1.0)
        graph.connect(source, resampler, paths, mixer, (result, link))
        graph.connect(carrier, (mixer, 1))
        for block in (source, resampler, paths, carrier, mixer, result):
            block.set_min_output_buffer(SHOT_BUFFER)
    noise = analog.fastnoise_source_c(analog.GR_GAUSSIAN, case["noise"], 0)
    graph.connect(noise, (result, case["links"]))
sink = blocks.vector_sink_c(1, len(samples))
graph.connect(result, sink)
started = time.process_time()
graph.run()
print(time.process_time() - started)
np.array(sink.data(), np.complex64).tofile(f"{folder}/out.c64")
