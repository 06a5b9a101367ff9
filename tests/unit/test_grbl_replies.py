import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.drivers import grbl_replies as grbl

LINES = {
    b"ok\r": grbl.Ok(),
    b"error:15": grbl.Error(15),
    b"ALARM:9": grbl.Alarm(9),
    b"Grbl 1.1h ['$' for help]": grbl.Banner((1, 1)),
    b"GrblHAL 1.1f ['$' or '$HELP' for help]": grbl.Banner((1, 1)),
    b"Grbl 4.0 [FluidNC v4.0.0 (wifi) '$' for help]": grbl.Banner((4, 0)),
    b"rst:0x1 (POWERON_RESET),boot:0x13": grbl.Booting(),
    b"[VER:1.1h.20190830:]": grbl.Version((1, 1), fluidnc=False),
    b"[VER:3.9 FluidNC v3.9.9:]": grbl.Version((3, 9), fluidnc=True),
    b"[0.9j.20160726:]": grbl.Version((0, 9), fluidnc=False),
    b"[GC:G0 G54 G17 G21]": grbl.Modes(),
    b"$N1=": grbl.Macro("$N1", ""),
    b"$100=80.000": grbl.Setting(100, 80),
    b"<Idle|MPos:-5.000,0.000,0.000|FS:0,0>": grbl.Status("Idle", (-5, 0, 0)),
    b"<Hold:1|MPos:1.5|Bf:15,128|WCO:9.0>": grbl.Status("Hold", (1.5,)),
    b"[G28:-1.000,2.000]": grbl.StoredHome((-1, 2)),
    b"<Idle|WPos:1.000,2.000,3.000>": grbl.Other(),
    b"<Idle|MPos:nan,inf,1e9>": grbl.Other(),
    b">G54:ok": grbl.Macro("", "G54"),
    b"[MSG:ok]": grbl.Message("ok"),
}
POSITIONS = st.lists(st.integers(-(10**8), 10**8).map(lambda um: um / 1000), min_size=1, max_size=9)


def report(positions_mm):
    return f"<Run|MPos:{','.join(f'{mm:.3f}' for mm in positions_mm)}|FS:500,0>".encode()


@pytest.mark.parametrize(("line", "reply"), LINES.items())
def test_known_lines(line, reply):
    assert grbl.parse(line) == reply


def test_only_stored_code_that_neither_moves_nor_scales_is_harmless():
    for code in ["", "G20G54", "g21 g90&G17|M5 F500.0"]:
        assert grbl.Macro("$N0", code).harmless, code
    for code in ["X1", "G28", "G30", "G7", "G51P2", "G200", "G21&$H", "$SD/Run=park.nc"]:
        assert not grbl.Macro("$N0", code).harmless, code


@settings(max_examples=300)
@given(st.sampled_from(list(LINES)), st.integers(0, 40), st.integers(0, 40), st.binary(max_size=9))
def test_any_garbled_line_parses_and_gives_only_finite_numbers(line, start, cut, noise):
    garbled = line[:start] + noise + line[start + cut :]
    reply = grbl.parse(garbled)
    assert isinstance(reply, grbl.Reply)
    assert all(map(math.isfinite, getattr(reply, "machine_mm", ())))
    assert not isinstance(reply, grbl.Ok) or b"ok" in garbled


@given(POSITIONS)
def test_a_report_gives_its_positions_and_a_torn_one_gives_none(positions_mm):
    line = report(positions_mm)
    assert grbl.parse(line) == grbl.Status("Run", tuple(positions_mm))
    for cut in range(1, len(line)):
        for torn in (line[:cut], line[cut:], line[:cut] + line):
            assert grbl.parse(torn) == grbl.Other()
