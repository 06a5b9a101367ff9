"""The Companion file builds the same flowgraph as the one that the driver runs."""

import json
import shutil
import subprocess
from importlib import resources
from pathlib import Path

import pytest

import testbed.drivers
from testbed.drivers.host import find_interpreter
from tests.drivers.usrp_rig import Rig

pytestmark = pytest.mark.radio_stack

# Builds both graphs on the real blocks, noting each block's arguments and each connection.
DESCRIBE = """
import json, os, runpy, sys
from gnuradio import blocks, gr, pdu, uhd
from hosted.usrp_flowgraph import Flowgraph

address, generated, report = sys.argv[1:]
made, edges, graphs, kept = {}, [], [], []

def plain(value):
    if hasattr(value, "cpu_format"):
        return [value.cpu_format, value.args.to_string(), list(value.channels)]
    return str(value).rstrip(",")

def note_block(module, name, arguments_that_matter):
    make = getattr(module, name)
    def noting(*arguments):
        block = make(*arguments)
        made[name] = block, [plain(each) for each in arguments[:arguments_that_matter]]
        return block
    setattr(module, name, noting)

def note_edges(kind, name):
    connect = getattr(kind, name)
    def noting(graph, *ends):
        if ends[0][0] is not graph:  # Companion needs a pad where the driver posts its bursts.
            edges.append([f"{block.name()}:{port}" for block, port in ends])
        connect(graph, *ends)
    setattr(kind, name, noting)

note_block(uhd, "usrp_sink", 3)
note_block(uhd, "usrp_source", 2)
note_block(pdu, "pdu_to_tagged_stream", 2)
note_block(blocks, "message_debug", 0)
note_block(blocks, "vector_sink_c", 0)
for kind in (gr.top_block, gr.hier_block2):
    note_edges(kind, "connect")
    note_edges(kind, "msg_connect")
for build in (
    lambda: Flowgraph(address, 0, [0], transmits=True),
    lambda: runpy.run_path(generated)["usrp"](address=address),
):
    graph = build()
    graphs.append({
        "blocks": {name: arguments for name, (_, arguments) in made.items()},
        "edges": sorted(edges),
        "burst_buffer": made["pdu_to_tagged_stream"][0].min_output_buffer(0),
    })
    edges.clear()
    made = {}
    kept.append(graph)
with open(report, "w") as file:
    json.dump(graphs, file)
os._exit(0)
"""


def test_the_companion_file_compiles_to_the_flowgraph_that_runs(tmp_path):
    python = find_interpreter("uhd")
    grc = resources.files("firmware_configs") / "flowgraphs" / "usrp.grc"
    compiler = shutil.which("grcc", path=Path(python).parent) or shutil.which("grcc")
    assert compiler, "grcc is missing; on conda-forge it comes with gnuradio-grc"
    subprocess.run([compiler, "-o", tmp_path, str(grc)], check=True, timeout=120)
    report = tmp_path / "graphs.json"
    with Rig({}) as rig:
        subprocess.run(
            [python, "-c", DESCRIBE, rig.emulators[0].address, tmp_path / "usrp.py", report],
            cwd=Path(testbed.drivers.__file__).parent,
            check=True,
            timeout=120,
        )
    running, drawn = json.loads(report.read_text())
    assert len(running["blocks"]) == 5
    assert len(running["edges"]) == 3
    assert drawn == running
