"""The settings files for every radio of a bench, and for its stage."""

from testbed.core.config.bench import Bench
from testbed.core.errors import InputError
from testbed.drivers import grbl_settings, pluto_firmware, usrp_firmware
from testbed.drivers.pluto_desk import check_plutos

_WRITERS = {"pluto": pluto_firmware.firmware_files, "usrp": usrp_firmware.firmware_files}


def bench_warnings(bench: Bench) -> list[str]:
    return check_plutos(bench, bench.sample_rate_hz)


def bench_files(bench: Bench) -> dict[str, str]:
    """Relative paths and their text: a folder for each device, and an index."""
    devices = {}
    for role, spec in enumerate(filter(None, (bench.server, *bench.radios))):
        written = _WRITERS[spec.driver](spec, bench) if spec.driver in _WRITERS else {}
        folder = "server" if spec is bench.server else f"radio-{role - 1}"
        devices[folder] = (f"{spec.driver} at {spec.address}", written)
    if bench.stage.driver == "grbl":
        devices["stage"] = (
            f"grbl at {bench.stage.port}",
            grbl_settings.firmware_files(bench.stage),
        )
    if not devices:
        raise InputError(
            f"the bench '{bench.name}' lists no radios and no GRBL stage; "
            "give a bench file that does"
        )
    index = ["Nothing has been flashed. Each file says where it goes.", ""]
    index += [f"Warning: {warning}\n" for warning in bench_warnings(bench)]
    files: dict[str, str] = {}
    for folder, (device, written) in devices.items():
        files |= {f"{folder}/{name}": text for name, text in written.items()}
        index.append(f"{folder}: {device}: {', '.join(written) or 'none'}")
    return {"README.txt": "\n".join(index) + "\n"} | files
