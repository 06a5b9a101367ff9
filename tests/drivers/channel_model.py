"""Runs in GNU Radio's interpreter: passes samples through its own channel model."""

import json
import sys
import time

import numpy as np
from gnuradio import blocks, channels, gr

folder, case = sys.argv[1], json.loads(sys.argv[2])
graph = gr.top_block()
total = blocks.add_cc()
taps = [complex(*tap) for tap in case["taps"]]
for link in range(case["links"]):
    source = blocks.file_source(gr.sizeof_gr_complex, f"{folder}/in.c64")
    model = channels.channel_model(case["noise"], case["offset"], case["epsilon"], taps)
    graph.connect(source, model, (total, link))
sink = blocks.vector_sink_c()
graph.connect(total, sink)
started = time.process_time()
graph.run()
print(time.process_time() - started)
np.array(sink.data(), np.complex64).tofile(f"{folder}/out.c64")
