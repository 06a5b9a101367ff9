"""What a bundle takes from the radios: their capabilities, read-backs, logs and a few captures."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from testbed.core.config.bench import RadioSpec
from testbed.core.radio import Capabilities, Radio, RadioSettings, ReadBack, Shot
from testbed.core.run_config import RunConfig
from testbed.drivers.locks import locked
from testbed.drivers.opening import open_radio, settings_for
from testbed.drivers.vendor_log import take_logs
from testbed.drivers.wrapper import RadioWrapper
from testbed.link.captures import Listener
from testbed.link.radio_uplink import RadioUplink
from testbed.link.shots import Fired
from testbed.link.unheard import read_back
from testbed.link.wiring import SERVER_NODE
from testbed.net import messages as m
from testbed.records.run_folder import in_words

_SILENCE = m.RawFrame(2**14)
_MOST_RANGED = 16
_LEAD_FACTORS = (2, 4, 8)

Kept = tuple[Listener, Shot, m.Frame, Fired]


@dataclass
class Seen:
    driver: str
    address: str
    capabilities: Capabilities | None = None
    settings: RadioSettings | None = None
    read_back: ReadBack | None = None


class Evidence:
    """A step that fails is noted among the ``gaps``, and the others go on."""

    def __init__(self, config: RunConfig) -> None:
        self.radios: dict[str, Seen] = {}
        self.captures: dict[str, Kept] = {}
        self.gaps: list[str] = []
        self.was_open = False
        self._config = config
        self._capturing = "last-shot"

    def opened(self, uplink: RadioUplink) -> None:
        def keep(shot: Shot, frame: m.Frame, fired: Fired) -> None:
            self.captures[self._capturing] = Listener.of(uplink.link), shot, frame, fired

        self.was_open, uplink.shots.on_capture = True, keep
        self._read(uplink)

    def examined(self, uplink: RadioUplink, report: dict[str, Any]) -> None:
        """Ranging shots are those of which ``testbed inspect`` makes the estimates again."""
        self._read(uplink)
        with self._trying("the silent capture"):
            self._capturing = "silence"
            uplink.shots.fire("calibration", 0, None, _SILENCE, lambda _: [])
        ranger, unheard = uplink.sounder.ranger, [one["radio"] for one in report["unheard"]]
        radios = dict.fromkeys([*unheard, *range(len(uplink.link.wiring.radios))])
        for radio in list(radios)[:_MOST_RANGED]:
            with self._trying(f"the capture of {_name(radio)}"):
                self._capturing = f"ranging-{_name(radio)}"
                ranger.finds(radio, repeats=0)

    def listen_only(self) -> None:
        """For a bench that did not open: each radio alone, here, and not allowed to transmit."""
        bench = self._config.bench
        if bench.server is None:
            return
        safety = bench.safety.model_copy(update={"transmit": False})
        config = replace(self._config, bench=bench.model_copy(update={"safety": safety}))
        for radio, spec in enumerate((bench.server, *bench.radios), m.SERVER_RADIO):
            seen = self.radios[_name(radio)] = Seen(spec.driver, spec.address)
            node = SERVER_NODE if radio == m.SERVER_RADIO else spec.node or f"devices-{radio}"
            if node in bench.control.manual_nodes:
                self.gaps.append(f"{_name(radio)}: it is on the node '{node}'; make a bundle there")
                continue
            with self._trying(_name(radio)):
                self._visit(config, radio, spec.model_copy(update={"tx_gain_db": None}), seen)
        config.vendor_logs.update({f"alone {name}": log for name, log in take_logs().items()})

    def _visit(self, config: RunConfig, radio: int, spec: RadioSpec, seen: Seen) -> None:
        with locked(spec.address), closing(open_radio(spec, config.bench)) as opened:
            seen.capabilities = opened.capabilities
            with self._trying(_name(radio)):
                seen.settings = opened.configure(settings_for(spec, config, opened.capabilities))
                if radio == m.SERVER_RADIO:
                    state = m.RadioState(opened.capabilities, seen.settings)
                    listener = Listener(config, state, spec.driver, "physical")
                    self.captures["silence"] = _silence(opened, listener)
            if opened.capabilities.reads_back:
                seen.read_back = RadioWrapper(opened).read_back()

    def _read(self, uplink: RadioUplink) -> None:
        link = uplink.link
        specs = [link.wiring.server, *(radio.spec for radio in link.wiring.radios)]
        for radio, spec in enumerate(specs, m.SERVER_RADIO):
            seen = self.radios.setdefault(_name(radio), Seen(spec.driver, spec.address))
            state = link.states[radio]
            seen.capabilities, seen.settings = state.capabilities, state.settings
            with self._trying(f"the read-back of {_name(radio)}"):
                seen.read_back = read_back(link, radio)

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A user's driver may raise anything.
            self.gaps.append(f"{what}: {in_words(error)}")


def _name(radio: int) -> str:
    return "server" if radio == m.SERVER_RADIO else f"radio-{radio}"


def _silence(radio: Radio, listener: Listener) -> Kept:
    shot, rate_hz = Shot(1, "calibration"), listener.server.settings.sample_rate_hz
    for factor in _LEAD_FACTORS:
        tick = radio.now().rx + math.ceil(factor * radio.capabilities.min_lead_s * rate_hz)
        radio.receive(shot, tick, _SILENCE.samples)
        capture = radio.wait_received()
        if not (capture.flags.late or capture.flags.overflowed):
            break
    heard = m.Captured(flags=capture.flags, samples=capture.samples)
    return listener, shot, _SILENCE, Fired(tick, heard, [], [])
