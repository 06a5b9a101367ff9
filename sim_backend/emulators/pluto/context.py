"""Which devices, channels and attributes the emulated Pluto has, and the XML that says so.

An attribute is known by its sysfs file name, so channels that share a file share its value.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from xml.etree import ElementTree

PHY, DAC, ADC = "iio:device0", "iio:device1", "iio:device2"
TONES = ("TX1_I_F1", "TX1_I_F2", "TX1_Q_F1", "TX1_Q_F2")

_IDENTITY = {"hw_model": "Emulated PlutoSDR Rev.C (AD9363A)", "ad9361-phy,model": "ad9363a"}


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
    files = _files(f"out_altvoltage{index}_{name}", "frequency", "frequency_available")
    return _Channel(f"altvoltage{index}", "output", files, name)


def _rails(side: str, sample_format: str) -> list[_Channel]:
    files = _files(f"{side}_voltage", "sampling_frequency", "sampling_frequency_available")
    return [
        _Channel(f"voltage{i}", f"{side}put", files, scan={"index": i, "format": sample_format})
        for i in "01"
    ]


def _tone(index: int, name: str) -> _Channel:
    files = _files(tone_prefix(index), "raw", "scale", "frequency", "phase")
    return _Channel(f"altvoltage{index}", "output", files, name)


def tone_prefix(index: int) -> str:
    return f"out_altvoltage{index}_{TONES[index]}"


_TRACKING = ("quadrature_tracking_en", "rf_dc_offset_tracking_en", "bb_dc_offset_tracking_en")
_DEVICES = {
    PHY: _Device(
        "ad9361-phy",
        [
            _signal_path("in", ("gain_control_mode",), _TRACKING),
            _signal_path("out"),
            _synthesizer(0, "RX_LO"),
            _synthesizer(1, "TX_LO"),
            _Channel("out", "input", _files("out", "voltage_filter_fir_en")),
        ],
        ["filter_fir_config", "tx_path_rates", "xo_correction", "xo_correction_available"],
        ("loopback",),
    ),
    DAC: _Device(
        "cf-ad9361-dds-core-lpc",
        _rails("out", "le:S16/16>>0") + [_tone(*tone) for tone in enumerate(TONES)],
    ),
    ADC: _Device("cf-ad9361-lpc", _rails("in", "le:S12/16>>0")),
}


def file_of(device_id: str, path: list[str]) -> str | None:
    """The file behind what iiod calls ``NAME``, ``DEBUG NAME`` or ``INPUT|OUTPUT CHANNEL NAME``."""
    device = _DEVICES.get(device_id, _Device("", [], debug=()))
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


def describe() -> bytes:
    add = ElementTree.SubElement
    root = ElementTree.Element("context", name="network", description="emulator")
    for name, value in _IDENTITY.items():
        add(root, "context-attribute", name=name, value=value)
    for device_id, device in _DEVICES.items():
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
