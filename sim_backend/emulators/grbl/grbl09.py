"""Where GRBL 0.9, which old boards still carry, differs in what it first says."""

from sim_backend.emulators.grbl.firmware import Grbl


class Grbl09(Grbl):
    greeting = "Grbl 0.9j ['$' for help]"
    version = "[0.9j.20160726:]"

    def _list_settings(self) -> None:
        for number, value in self.settings.items():
            self._say(f"${number}={value:.{self._decimals(number)}f} (its description)")

    def _report(self) -> None:
        self._say(f"<{self.state},MPos:{self._listed(self._motors.machine_mm)}>")
