"""The part of a bench that says where its calibration is kept, and how runs use it."""

import os
from pathlib import Path
from typing import Self

from testbed.core.config.fields import Number, Section, Switch, setting

SIMULATED = "simulated-"
"""How the identity of a simulated or emulated radio starts."""


class CalibrationUse(Section):
    folder: str | None = setting(
        None,
        "Where results are stored, relative to this file; "
        "~/.local/share/ota-testbed/calibration if not given. "
        "Simulated and emulated radios store nothing unless this is set.",
        min_length=1,
        pattern=r"^[^\x00]*$",
    )
    apply: Switch = setting(True, "Correct DC and IQ imbalance from the stored results.")
    max_age_days: Number = setting(7.0, "Older results still apply, with a warning.", gt=0)

    def anchored(self, start: Path) -> Self:
        """With its folder absolute."""
        folder = self.folder and str((start / os.path.expanduser(self.folder)).resolve())  # noqa: PTH111
        return self.model_copy(update={"folder": folder})
