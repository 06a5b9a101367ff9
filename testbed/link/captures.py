"""Keeping chosen shots as SigMF recordings."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from testbed import __version__
from testbed.core.errors import BenchError
from testbed.core.radio import Shot
from testbed.core.run_config import RunConfig
from testbed.link.capture_choice import CaptureChoice
from testbed.link.shots import Fired, Shots
from testbed.link.state import LinkState
from testbed.link.stored_shot import FORMAT_VERSION, NAMESPACE, StoredShot
from testbed.link.uplink import Uplink
from testbed.net import messages as m
from testbed.node.receiver import step_of
from testbed.records.run_folder import write_whole

_SIGMF_VERSION = "1.2.0"


@dataclass(frozen=True)
class Listener:
    """The server's radio, as it was set for a shot."""

    config: RunConfig
    server: m.RadioState
    driver: str
    channel: str

    @classmethod
    def of(cls, link: LinkState) -> "Listener":
        wiring = link.wiring
        return cls(link.config, link.states[m.SERVER_RADIO], wiring.server.driver, wiring.channel)


class Captures:
    """Shots wait in memory until ``begin``, since a run has no folder during start-up."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.count = 0
        self.warnings: list[str] = []
        """Complete once ``capturing`` has ended."""
        self._shots: Shots | None = None
        self._waiting: list[tuple[Path, bytes, bytes]] = []
        self._begun = False
        self._sizes = {path: path.stat().st_size for path in folder.glob("shot-*")}
        self._used_bytes = sum(self._sizes.values())

    def begin(self) -> None:
        """The folder may be made now. From here on each shot is written as it comes."""
        self._begun = True
        waiting, self._waiting = self._waiting, []
        try:
            for stem, data, meta in waiting:
                self.folder.mkdir(parents=True, exist_ok=True)
                # In this order, metadata never stands beside the samples of another attempt.
                stem.with_suffix(".sigmf-meta").unlink(missing_ok=True)
                write_whole(stem.with_suffix(".sigmf-data"), data)
                write_whole(stem.with_suffix(".sigmf-meta"), meta)
                self.count += 1
        except OSError as error:
            self._stop(f"cannot write in {self.folder}: {error.strerror}")

    def attach(self, shots: Shots, choice: CaptureChoice) -> None:
        def keep(shot: Shot, frame: m.Frame, fired: Fired) -> None:
            if not choice.wants(shot):
                return
            stem = self.folder / f"shot-{shot.id:06}-round-{shot.round}-{shot.purpose}"
            data, metadata = recording(Listener.of(shots.link), shot, frame, fired)
            meta = json.dumps(metadata, indent=2).encode()
            for suffix, content in ((".sigmf-data", data), (".sigmf-meta", meta)):
                self._used_bytes += len(content) - self._sizes.pop(stem.with_suffix(suffix), 0)
            if self._used_bytes > choice.limit_bytes:
                self._stop(
                    f"shot {shot.id} of round {shot.round} would pass the limit of "
                    f"{choice.limit_bytes / 1e6:,g} MB; choose fewer shots, or add a limit to "
                    "--capture, such as all,20GB"
                )
                return
            self._waiting.append((stem, data, meta))
            if self._begun:
                self.begin()

        self._shots, shots.on_capture = shots, keep

    def detach(self) -> None:
        if self._shots:
            self._shots.on_capture = None

    def _stop(self, reason: str) -> None:
        self.warnings.append(f"captures stopped early: {reason}")
        self.detach()


@contextmanager
def capturing(uplink: Uplink, choice: CaptureChoice | None, folder: Path) -> Iterator[Captures]:
    """Keep the shots of an uplink; with no choice, do nothing.

    If the bench fails before ``begin``, the shots are written all the same: they show why.
    """
    captures = Captures(folder)
    if choice is None:
        yield captures
        return
    assert uplink.radios, "choose_captures refuses a bench without"
    captures.attach(uplink.radios.shots, choice)
    try:
        yield captures
    except BenchError as error:
        captures.begin()
        if captures.count:
            error.args = (f"{error}\nThe shots until then are in {folder}", *error.args[1:])
        raise
    finally:
        captures.detach()
    captures.begin()
    if not captures.count and not captures.warnings:
        captures.warnings.append(f"--capture {choice.text} matched no shot")


def recording(
    listener: Listener, shot: Shot, frame: m.Frame, fired: Fired
) -> tuple[bytes, dict[str, Any]]:
    """A shot's SigMF dataset and metadata."""
    config, server = listener.config, listener.server
    data = fired.heard.samples.T.astype("<c8").tobytes()
    channels, count = fired.heard.samples.shape
    stored = StoredShot(
        shot,
        frame,
        fired.tick,
        config.bench.modem.model_dump(mode="json"),
        step_of(server.capabilities, listener.channel == "overlay"),
        fired.heard.flags,
        fired.trouble + [f"{who} clipped" for who in fired.clipped],
    )
    overall = {
        "core:version": _SIGMF_VERSION,
        "core:datatype": "cf32_le",
        "core:sample_rate": server.settings.sample_rate_hz,
        "core:num_channels": channels,
        "core:sha512": hashlib.sha512(data).hexdigest(),
        "core:description": f"{config.experiment.name}, seed {config.experiment.seed}: "
        f"shot {shot.id}, {shot.purpose}, round {shot.round}",
        "core:hw": f"bench {config.bench.name} ({config.bench.backend}), "
        f"{listener.channel} channel, "
        f"{listener.driver} at {server.settings.rx_gain_db:g} dB receive gain",
        "core:recorder": f"ota-testbed {__version__}",
        "core:extensions": [
            {"name": NAMESPACE, "version": f"{FORMAT_VERSION}.0.0", "optional": True}
        ],
    }
    segment = {
        "core:sample_start": 0,
        "core:frequency": server.settings.carrier_hz,
        "core:datetime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
    }
    note = {"core:sample_start": 0, "core:sample_count": count, "core:label": shot.purpose}
    return data, {"global": overall | stored.fields(), "captures": [segment], "annotations": [note]}
