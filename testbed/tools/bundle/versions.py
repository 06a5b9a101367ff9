"""What is installed: ours, the system, and the vendors' libraries that the bench uses."""

import json
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from testbed.core.config.bench import Bench
from testbed.core.errors import BenchError
from testbed.drivers import hosted
from testbed.drivers.host import find_interpreter
from testbed.records.run_folder import versions
from testbed.tools.doctor_checks import vendor_needs

_TIMEOUT_S = 60.0


def installed(bench: Bench) -> dict[str, Any]:
    system = platform.platform()
    with suppress(OSError):
        system += f", {platform.freedesktop_os_release()['PRETTY_NAME']}"
    vendors: dict[str, Any] = {}
    for blocks, named in vendor_needs(bench):
        try:
            python = find_interpreter(blocks, named) if blocks else sys.executable
            if python not in vendors:
                vendors[python] = _reported_by(python)
        except (BenchError, OSError, ValueError, subprocess.SubprocessError) as error:
            vendors[named or "the default interpreter"] = {"error": str(error)}
    return versions() | {"system": system, "interpreters": vendors}


def _reported_by(python: str) -> Any:
    output = subprocess.check_output(
        [python, "-m", "hosted.versions"],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=Path(hosted.__file__).parents[1],
        timeout=_TIMEOUT_S,
    )
    return json.loads(output.strip().rpartition(b"\n")[2])
