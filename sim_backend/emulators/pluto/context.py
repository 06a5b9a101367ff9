"""Which devices, channels and attributes the emulated Pluto has, and the XML that says so.

An attribute is known by its sysfs file name, so channels that share a file share its value.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from xml.etree import ElementTree

from sim_backend.emulators.pluto import names
from sim_backend.emulators.pluto.unit import Unit

PHY, DAC, ADC = "iio:device0", "iio:device1", "iio:device2"


@dataclass(frozen=True)
class _Channel:
    id: str
    kind: str
    files: dict[str, str]
    name: str | None = None
    scan: dict[str, str] | None = None


@dataclass(frozen=True)
class _Device:
    name: str
    channels: list[_Channel]
    attributes: list[str] = field(default_factory=list)
    debug: tuple[str, ...] = ("direct_reg_access",)


def _files(prefix: str, *names: str) -> dict[str, str]:
    return {name: f"{prefix}_{name}" for name in names}


def _signal_path(side: str, own: tuple[str, ...] = (), shared: tuple[str, ...] = ()) -> _Channel:
    files = _files(
        f"{side}_voltage0", "hardwaregain", "hardwaregain_available", "rf_port_select", *own
    ) | _files(f"{side}_voltage", "sampling_frequency", "rf_bandwidth", *shared)
    return _Channel("voltage0", f"{side}put", files)


def _synthesizer(index: int, name: str) -> _Channel:
    attributes = "frequency", "frequency_available", "powerdown", "external"
    files = _files(f"out_altvoltage{index}_{name}", *attributes)
    return _Channel(f"altvoltage{index}", "output", files, name)


def _rails(side: str, sample_format: str, channels: int) -> list[_Channel]:
    shared = _files(f"{side}_voltage", "sampling_frequency", "sampling_frequency_available")
    return [
        _Channel(
            f"voltage{i}",
            f"{side}put",
            shared | (_files(f"{side}_voltage{i}", "calibscale", "calibphase") if i < 2 else {}),
            scan={"index": str(i), "format": sample_format},
        )
        for i in range(2 * channels)
    ]


def _tone(prefix: str) -> _Channel:
    _, channel_id, name = prefix.split("_", 2)
    files = _files(prefix, "raw", "scale", "frequency", "phase")
    return _Channel(channel_id, "output", files, name)


def tone_prefixes(channels: int) -> list[str]:
    tones = [f"TX{k + 1}_{rail}_F{tone}" for k in range(channels) for rail in "IQ" for tone in "12"]
    return [f"out_altvoltage{index}_{name}" for index, name in enumerate(tones)]


def _devices(channels: int) -> dict[str, _Device]:
    tracking = "quadrature_tracking_en", "rf_dc_offset_tracking_en", "bb_dc_offset_tracking_en"
    paths = [
        _signal_path("in", ("gain_control_mode",), tracking),
        _signal_path("out"),
        _synthesizer(0, "RX_LO"),
        _synthesizer(1, "TX_LO"),
        _Channel("out", "input", {"voltage_filter_fir_en": names.FIR_ENABLED}),
    ]
    if channels == 2:
        paths.append(_Channel("voltage1", "output", {"hardwaregain": names.SECOND_TX_GAIN}))
    modes = [names.ENSM_MODE, names.CALIBRATION_MODE, names.RATE_GOVERNOR, names.FIR]
    clocks = ["rx_path_rates", "tx_path_rates", "xo_correction", "xo_correction_available"]
    debug = names.LOOPBACK, *names.TEST_PATTERNS, *names.PORT_LOCK.values()
    sending = _rails("out", "le:S16/16>>0", channels) + list(map(_tone, tone_prefixes(channels)))
    return {
        PHY: _Device("ad9361-phy", paths, modes + clocks, debug),
        DAC: _Device("cf-ad9361-dds-core-lpc", sending),
        ADC: _Device("cf-ad9361-lpc", _rails("in", "le:S12/16>>0", channels)),
    }


class Context:
    def __init__(self, unit: Unit, serial: str) -> None:
        self._devices = _devices(unit.channels)
        self._identity = {
            "hw_model": f"Emulated PlutoSDR Rev.{unit.revision} (Z7010-{unit.chip.upper()})",
            "hw_serial": serial,
            "fw_version": "v0.39",
            "ad9361-phy,model": unit.chip,
        }

    def file_of(self, device_id: str, path: list[str]) -> str | None:
        """The file behind iiod's ``NAME``, ``DEBUG NAME`` or ``INPUT|OUTPUT CHANNEL NAME``."""
        device = self._devices.get(device_id, _Device("", [], debug=()))
        match path:
            case [name] if name in device.attributes:
                return name
            case ["DEBUG", name] if name in device.debug:
                return name
            case [kind, channel_id, name]:
                for channel in device.channels:
                    if (channel.kind, channel.id) == (kind.lower(), channel_id):
                        return channel.files.get(name)
        return None

    def describe(self, boot_hz: int) -> bytes:
        """The firmware notes ``xo_correction`` here once, as it boots."""
        add = ElementTree.SubElement
        root = ElementTree.Element("context", name="network", description="emulator")
        for name, value in (self._identity | {"ad9361-phy,xo_correction": str(boot_hz)}).items():
            add(root, "context-attribute", name=name, value=value)
        for device_id, device in self._devices.items():
            node = add(root, "device", id=device_id, name=device.name)
            for channel in device.channels:
                named = {"name": channel.name} if channel.name else {}
                child = add(node, "channel", named, id=channel.id, type=channel.kind)
                if channel.scan:
                    add(child, "scan-element", channel.scan)
                for name, file in channel.files.items():
                    add(child, "attribute", name=name, filename=file)
            for name in device.attributes:
                add(node, "attribute", name=name)
            for name in device.debug:
                add(node, "debug-attribute", name=name)
        return (_doctype(root) + ElementTree.tostring(root, "unicode")).encode()


def _doctype(root: ElementTree.Element) -> str:
    """libiio validates the description, and complains on stderr if it declares nothing."""
    used: dict[str, set[str]] = defaultdict(set)
    for element in root.iter():
        used[element.tag].update(element.attrib)
    declarations = "".join(
        f"<!ELEMENT {tag} ANY>"
        + "".join(f"<!ATTLIST {tag} {name} CDATA #IMPLIED>" for name in sorted(names))
        for tag, names in used.items()
    )
    return f'<?xml version="1.0" encoding="utf-8"?><!DOCTYPE context [{declarations}]>'
