"""``pluto.grc`` compiles, and builds the flowgraph that the driver runs."""

import json
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from testbed.drivers.host import find_interpreter
from tests.drivers.pluto_rig import rig

pytestmark = pytest.mark.radio_stack

# gr-iio's blocks do not tell their parameters, so they are noted on the way in.
DESCRIBE = """
import json, os, re, sys
from gnuradio import iio

made = {}
for kind in ("device_sink", "device_source"):
    def noting(*arguments, kind=kind, make=getattr(iio, kind)):
        made[kind] = arguments
        return make(*arguments)
    setattr(iio, kind, noting)

which, uri = sys.argv[1:]
if which == "drawn":
    from pluto import pluto
    top = pluto(uri=uri, block=7168)
    source = top.burst_source
    tops = [top]
    top.start()
else:
    from hosted.pluto_flowgraph import Flowgraph
    from hosted.pluto_streams import Incoming, Outgoing
    halves = [Flowgraph(uri, stream) for stream in (Outgoing(7168, 0, 1), Incoming(7168, 1))]
    tops, source = [half.top for half in halves], halves[0].blocks[0]
edges = [edge for top in tops for edge in top.edge_list().splitlines()]
edges = sorted(re.sub(r"\\(\\d+\\)|\\d+(?=:)", "", edge) for edge in edges)
buffering = [source.output_multiple(), source.max_output_buffer(0), source.max_output_buffer(1)]
blocks = {kind: [arguments[0] == uri, *arguments[1:]] for kind, arguments in made.items()}
print(json.dumps({"edges": edges, "blocks": blocks, "buffering": buffering}), flush=True)
os._exit(0)
"""


def describe(which, folder, emulator):
    command = [find_interpreter("iio"), "-c", DESCRIBE, which, emulator.address]
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True, timeout=60)
    return json.loads(result.stdout.splitlines()[-1])


def test_the_drawing_is_the_flowgraph_that_runs(tmp_path):
    grcc = shutil.which("grcc", path=Path(find_interpreter("iio")).parent) or "grcc"
    drawing = files("firmware_configs") / "flowgraphs" / "pluto.grc"
    subprocess.run([grcc, "-o", tmp_path, drawing], check=True, timeout=120)
    with rig(2) as plutos:
        drawn = describe("drawn", tmp_path, plutos.emulators[0])
        running = describe("running", files("testbed.drivers"), plutos.emulators[1])
    assert drawn == running
    assert len(running["edges"]) == 4
    # The driver's ticks count on GNU Radio holding fewer than three blocks.
    assert max(running["buffering"]) < 3 * 7168
