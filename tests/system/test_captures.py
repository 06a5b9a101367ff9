"""Our own shots as SigMF, from real node processes."""

import json
import shutil
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pytest
import sigmf

from testbed.core.errors import BenchError, InputError
from testbed.core.radio import Flags, Shot
from testbed.link.capture_choice import choose_captures
from testbed.link.captures import capturing
from testbed.link.uplink import open_uplink
from testbed.net import messages as m
from testbed.tools.inspection.estimates import describe
from testbed.tools.inspection.plot import plot_findings
from testbed.tools.inspection.text import as_text
from testbed.tools.link_test import link_test_config, measure_link
from tests.recordings import findings, report
from tests.support import bench

BENCH = bench("timing=ranged", "modem.subcarriers=128", "control.processes=1")


@dataclass
class Taken:
    uplink: object
    folder: object
    fired: list

    @property
    def shots(self):
        return self.uplink.shots

    def again(self, text, folder):
        """Offer the same shots to another writer."""
        with capturing(self.uplink, choose_captures(text, BENCH), folder) as captures:
            captures.begin()
            for shot in self.fired:
                if self.shots.on_capture:
                    self.shots.on_capture(*shot)
        return captures


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    folder, fired = tmp_path_factory.mktemp("run") / "captures", []
    with (
        open_uplink(link_test_config(BENCH, 3, 20, 0)) as uplink,
        capturing(uplink, choose_captures("all", BENCH), folder) as captures,
    ):
        keep = uplink.shots.on_capture
        uplink.shots.on_capture = lambda *shot: (fired.append(shot), keep(*shot))
        assert uplink.statistics and not folder.exists()
        captures.begin()
        measure_link(uplink, 20, shots=2)
        uplink.shots.fire("calibration", 0, None, m.RawFrame(1000), lambda tick: [])
    assert captures.count == len(fired) and not captures.warnings
    return Taken(uplink, folder, fired)


def metas(folder, purpose=""):
    return sorted(folder.glob(f"*{purpose}.sigmf-meta"))


def exactly(heard):
    plain = msgspec.structs.replace(heard, samples=None)
    return msgspec.to_builtins(plain, enc_hook=lambda values: np.asarray(values).tobytes())


@pytest.mark.filterwarnings("error")
def test_the_sigmf_package_validates_ours_and_reads_the_servers_samples(taken):
    for path, (_, _, fired) in zip(metas(taken.folder), taken.fired, strict=True):
        theirs = sigmf.fromfile(path)
        theirs.validate()
        assert np.array_equal(theirs.read_samples(), fired.heard.samples[0])


def test_the_estimates_made_again_are_the_servers_to_the_bit(taken):
    purposes = set()
    for path, (shot, _, fired) in zip(metas(taken.folder), taken.fired, strict=True):
        found = findings(path)
        assert found.likely_datatype is None
        assert not found.warnings and found.checksum_matches
        assert exactly(found.replay.heard) == exactly(fired.heard)
        assert f"Shot {shot.id}: {shot.purpose}" in as_text(found.report())
        purposes.add(shot.purpose)
    assert purposes == {"ranging", "survey", "sounding", "data", "calibration"}


@pytest.mark.parametrize("purpose", ["sounding", "data"])
def test_a_shot_has_a_row_for_each_device_and_a_plot(taken, tmp_path, purpose):
    found = findings(metas(taken.folder, purpose)[0])
    assert [row["slot"] for row in found.report()["estimates"]["slots"]] == [0, 1, 2]
    plot_findings(found, tmp_path / "a.png")
    assert (tmp_path / "a.png").stat().st_size > 10_000


def test_an_arrays_channels_and_its_beam_are_kept(taken, tmp_path):
    shot, frame, fired = next(one for one in taken.fired if one[0].purpose == "sounding")
    steering = np.array([1, 0.5j], np.complex64)
    samples = steering[:, None] * fired.heard.samples
    doubled = replace(fired, heard=msgspec.structs.replace(fired.heard, samples=samples))
    each = msgspec.structs.replace(frame, each_antenna=True)
    plain = report(metas(taken.folder, "sounding")[0])["estimates"]["slots"][0]

    def kept(shot, frame):
        Taken(taken.uplink, tmp_path, [(shot, frame, doubled)]).again("all", tmp_path)
        (path,) = metas(tmp_path)
        assert np.array_equal(sigmf.fromfile(path).read_samples(), samples.T)
        return report(path)["estimates"]["slots"][0]

    beamed = kept(replace(shot, beam=steering.astype(complex)), frame)
    assert beamed["full_power_dbfs"] - plain["full_power_dbfs"] == pytest.approx(1.938, abs=0.01)
    apart = kept(shot, each)
    assert np.diff(apart["antennas_dbfs"]) == pytest.approx(-6.02, abs=0.01)
    assert np.diff(apart["antennas_deg"]) % 360 == pytest.approx(90, abs=0.01)


def test_the_estimates_come_from_the_samples(taken, tmp_path):
    original = metas(taken.folder, "ranging")[0]
    samples = np.fromfile(original.with_suffix(".sigmf-data"), "<c8")
    shutil.copy(original, tmp_path / "a.sigmf-meta")
    (np.roll(samples, 5) / 10).tofile(tmp_path / "a.sigmf-data")
    before, after = report(original)["estimates"], report(tmp_path / "a")["estimates"]
    assert after["start_samples"] - before["start_samples"] == pytest.approx(5, abs=0.01)
    assert after["gain_db"] - before["gain_db"] == pytest.approx(-20, abs=0.01)


@pytest.mark.parametrize(
    ("key", "change", "reason"),
    [
        ("format_version", lambda _: 2, "upgrade ota-testbed"),
        ("frame", lambda old: old | {"type": "Novel"}, "'Novel'"),
        ("frame", lambda old: old | {"symbols": 10**12}, "but the file has"),
        ("frame", lambda old: old | {"participants": 10**12}, "too large"),
        ("frame", lambda old: old | {"participants": 0}, "do not fit"),
        ("modem", lambda old: old | {"fft_size": 1}, "modem fft_size"),
    ],
)
def test_a_shot_that_cannot_be_reduced_is_still_measured(taken, tmp_path, key, change, reason):
    original = metas(taken.folder, "data")[0]
    document = json.loads(original.read_text())
    document["global"][f"ota_testbed:{key}"] = change(document["global"][f"ota_testbed:{key}"])
    (tmp_path / "a.sigmf-meta").write_text(json.dumps(document))
    shutil.copy(original.with_suffix(".sigmf-data"), tmp_path / "a.sigmf-data")
    result = report(tmp_path / "a")
    assert result["estimates"] is None and reason in result["warnings"][0]
    assert result["channels"] == report(original)["channels"]


def test_any_other_kind_of_reply_is_described_by_its_fields():
    class Novel(m.Captured, frozen=True):
        few: np.ndarray
        many: np.ndarray

    described = describe(Novel(np.arange(2.0), np.full((9, 9), 0.1j), flags=Flags()), 1e6)
    many = {"shape": [9, 9], "mean_square_db": pytest.approx(-20)}
    assert described == {"few": [0, 1], "many": many}


def test_only_the_chosen_shots_are_kept(taken, tmp_path):
    taken.again("Data, sounding,2-9", tmp_path)
    assert [path.stem.split("-", 2)[2] for path in metas(tmp_path)] == [
        "round-2-sounding",
        "round-2-data",
    ]
    assert taken.again("7", tmp_path / "none").warnings == ["--capture 7 matched no shot"]


def test_the_limit_holds_also_over_a_resumed_run_that_repeats_shots(taken, tmp_path):
    kept = []
    for _ in range(2):
        captures = taken.again("data,0.1MB", tmp_path)
        assert "limit of 0.1 MB" in captures.warnings[0] and taken.shots.on_capture is None
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 100_000
        kept.append(
            (captures.count, [report(path)["checksum_matches"] for path in metas(tmp_path)])
        )
    assert kept == [(1, [True])] * 2


def test_a_folder_that_cannot_be_written_does_not_end_the_run(taken, tmp_path):
    (tmp_path / "file").touch()
    (warning,) = taken.again("all", tmp_path / "file" / "captures").warnings
    assert "cannot write" in warning


def test_a_start_up_that_fails_leaves_its_shots(taken, tmp_path):
    with (
        pytest.raises(BenchError, match="not heard\nThe shots until then are in"),
        capturing(taken.uplink, choose_captures("all", BENCH), tmp_path / "captures"),
    ):
        taken.shots.on_capture(*taken.fired[0])
        raise BenchError("not heard")
    assert len(metas(tmp_path / "captures")) == 1


@pytest.mark.parametrize(
    "text",
    ["", "dta", "5-1", "-1", "all,", "0GB", "3TB", "--out", "9" * 5000],
    ids=lambda text: text[:9],
)
def test_words_that_choose_nothing_are_refused(text):
    with pytest.raises(InputError, match="chooses no shots"):
        choose_captures(text, BENCH)


def test_rounds_are_inclusive_and_ideal_has_no_samples():
    choice = choose_captures("0,3-4", BENCH)
    assert [k for k in range(6) if choice.wants(Shot(1, "data", k))] == [0, 3, 4]
    with pytest.raises(InputError, match="--bench sim"):
        choose_captures("all", bench(base="ideal"))
