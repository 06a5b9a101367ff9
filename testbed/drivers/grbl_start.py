"""What a controller says as it starts: how long to wait for it, and why it cannot be used."""

import time

from testbed.core.errors import BenchError
from testbed.drivers.grbl_replies import Banner, Booting, Macro, Message, Reply

# FluidNC tries to join Wi-Fi for up to 40 s, and then starts a network of its own.
BOOT_S = 60.0
_OLDEST = (1, 1)


class Start:
    def __init__(self, patience_s: float) -> None:
        self._began, self._patience_s = time.monotonic(), patience_s
        self._deadline = self._began + patience_s
        self._banner: Banner | None = None
        self._booting = self._door_open = False

    @property
    def awaited(self) -> bool:
        return time.monotonic() < self._deadline

    def note(self, reply: Reply) -> Reply:
        if isinstance(reply, Macro):
            require_harmless(reply)
        elif reply == Message("Check Door"):
            self._door_open = True
        elif isinstance(reply, Banner) and not self._banner:
            self._banner, self._deadline = reply, time.monotonic() + self._patience_s
        elif isinstance(reply, Booting) or (isinstance(reply, Message) and not self._banner):
            self._banner, self._booting, self._deadline = None, True, self._began + BOOT_S
        return reply

    def failure(self) -> BenchError:
        if self._banner:
            require_recent(self._banner.release)
        if self._door_open:
            return BenchError("its door input is open; close it, or check the input's wiring")
        if self._banner:
            return BenchError("the controller greets but takes no lines; check its wiring")
        if self._booting:
            return BenchError(
                f"the controller is still starting after {BOOT_S:.0f} s; "
                "read its messages in a terminal"
            )
        return BenchError("no GRBL controller answers; check stage.port, stage.baud and power")


def require_recent(release: tuple[int, int]) -> None:
    if release < _OLDEST:
        raise BenchError(
            f"GRBL {release[0]}.{release[1]} is too old, 1.1 is needed; "
            "flash it, built with HOMING_SINGLE_AXIS_COMMANDS"
        )


def require_harmless(macro: Macro) -> None:
    if macro.harmless:
        return
    if macro.name.startswith("$/"):
        remedy = f"remove {macro.name[2:]} from config.yaml"
    else:
        lines = f"'{macro.name}='" if macro.name else "'$N0=' and '$N1='"
        remedy = f"send it {lines} (GRBL 1.1 wants '$X' first)"
    raise BenchError(f"it runs {macro.code!r} by itself, which could move a carriage; {remedy}")
