"""What the operator of a node that was started by hand lets it read, fetch, open and move."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from testbed.core.config.bench import RadioSpec
from testbed.core.config.channel import ChannelSettings
from testbed.core.config.learning import Data
from testbed.core.config.references import is_reference
from testbed.core.config.stage import StageSpec
from testbed.core.config.urls import without_logins
from testbed.core.errors import InputError


@dataclass(frozen=True)
class Grants:
    """Code is granted through ``imports.restrict``, and an interpreter by the environment."""

    radios: Sequence[str] = ()
    stages: Sequence[str] = ()
    mirrors: Sequence[str] = ()
    gradients: bool = False
    channel_file: Path | None = None

    def require(
        self, data: Data | None, radios: Sequence[RadioSpec], stage: StageSpec | None
    ) -> None:
        """Refuse, before anything is touched, and name every flag that is missing."""
        missing = self._for_data(data) if data else []
        missing += [("--allow-radio", spec.address) for spec in radios if not self._opens(spec)]
        if stage and not stage.simulated:
            name = stage.port or stage.driver
            # Without a port, the operator's own driver is named by --allow already.
            if (stage.port or not is_reference(name)) and not _matches(name, self.stages):
                missing.append(("--allow-stage", name))
        if missing:
            flags = " ".join(map(shlex.join, dict.fromkeys(missing)))
            raise InputError(
                "this node uses only the data, radios and stage that it was started with; "
                f"if it may use these, start it with {flags}"
            )

    def channel(self, channel: ChannelSettings) -> ChannelSettings:
        """For an overlay: the node reads its operator's copy of a file, and no other."""
        if channel.file is None or channel.by_formula or channel.fading.startswith("tdl-"):
            return channel
        if self.channel_file is None:
            raise InputError(
                "this node reads only the files that it was started with; copy "
                f"{channel.file} to it, and start it with --channel-file COPY"
            )
        return channel.model_copy(update={"file": str(self.channel_file)})

    def download(self, data: Data) -> Data:
        """A download goes to the node's own cache, with any login that its operator gave."""
        if data.source != "download":
            return data
        return data.model_copy(update={"folder": None, "mirror": self._mirror(data) or ""})

    def _opens(self, spec: RadioSpec) -> bool:
        """A simulated radio hands each device's samples to its address, so it must stay local."""
        if not spec.simulated:
            return _matches(spec.address, self.radios)
        if not spec.address.startswith("ipc:///"):
            return spec.address in self.radios
        return _is_own(Path(spec.address[len("ipc://") :])) or _matches(spec.address, self.radios)

    def _for_data(self, data: Data) -> list[tuple[str, str]]:
        if data.source == "download":
            return [] if self._mirror(data) else [("--allow-download", data.mirror)]
        if data.file is not None:
            return [("--data-folder", str(Path(data.file).parent))]
        return [] if data.folder is None else [("--data-folder", data.folder)]

    def _mirror(self, data: Data) -> str | None:
        wanted = without_logins(data.mirror).rstrip("/")
        return next((m for m in self.mirrors if without_logins(m).rstrip("/") == wanted), None)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _is_own(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return all(each.lstat().st_uid == os.geteuid() for each in (path, path.parent))
    return False
