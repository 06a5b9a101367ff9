"""The manual's diagrams are those that the code draws, of the frames that really go out."""

import numpy as np
import pytest
from matplotlib.image import imread

from docs.generate import frame_picture, round_picture
from docs.generate.drawing import IMAGES, save
from testbed.tools.calibration.prediction import LINK_TEST_SYMBOLS
from tests.support import cli_json


def test_the_pictured_frames_take_the_airtime_of_a_real_sum():
    frames = frame_picture.Frames.of(LINK_TEST_SYMBOLS)
    flags = "--shots 1 --values-per-symbol 1 --set bench.control.processes=0"
    result = cli_json("link-test", "--devices", frame_picture.DEVICES, *flags.split())
    symbols = len(frames.sounding) + len(frames.data)
    assert 1e3 * result["airtime_s"] == pytest.approx(symbols * frames.symbol_ms)


@pytest.mark.parametrize(
    ("name", "picture"), [("frame.png", frame_picture), ("round.png", round_picture)]
)
def test_the_picture_is_up_to_date(name, picture, tmp_path):
    """Another build of matplotlib may set the text a little differently."""
    save(picture.draw(), tmp_path / name)
    changed = np.abs(imread(tmp_path / name) - imread(IMAGES / name)).max(axis=-1) > 0.1
    assert changed.mean() < 0.03, f"docs/images/{name} is out of date; run `make reference`"
