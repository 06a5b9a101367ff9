"""The settings files for every radio of a bench."""

from testbed.core.config.bench import Bench
from testbed.core.errors import InputError
from testbed.drivers import pluto_firmware, usrp_firmware

_WRITERS = {"pluto": pluto_firmware.firmware_files, "usrp": usrp_firmware.firmware_files}


def bench_files(bench: Bench) -> dict[str, str]:
    """Relative paths and their text: a folder for each radio, and an index."""
    if bench.server is None:
        raise InputError(f"the bench '{bench.name}' lists no radios; give a bench file that does")
    specs = {"server": bench.server} | {f"radio-{k}": spec for k, spec in enumerate(bench.radios)}
    index = ["Nothing has been flashed. Each file says where it goes.", ""]
    files = {}
    for folder, spec in specs.items():
        written = _WRITERS[spec.driver](spec, bench) if spec.driver in _WRITERS else {}
        files |= {f"{folder}/{name}": text for name, text in written.items()}
        index.append(f"{folder}: {spec.driver} at {spec.address}: {', '.join(written) or 'none'}")
    return {"README.txt": "\n".join(index) + "\n"} | files
