"""A Pluto's stored settings, and the two ways into them: its shell, and config.txt on its drive."""

import configparser
import subprocess

_IN_CONFIG = {
    "NETWORK": {
        "hostname": "pluto",
        "ipaddr": "192.168.2.1",
        "ipaddr_host": "192.168.2.10",
        "netmask": "255.255.255.0",
    },
    "WLAN": {"ssid_wlan": "", "pwd_wlan": "", "ipaddr_wlan": ""},
    "USB_ETHERNET": {"ipaddr_eth": "", "netmask_eth": "255.255.255.0"},
    "SYSTEM": {"xo_correction": "", "udc_handle_suspend": "0", "usb_ethernet_mode": "rndis"},
}
_SHELL = """
fw_setenv() { if [ -n "$2" ]; then printf %s "$2" > "stored/$1"; else rm -f "stored/$1"; fi; }
fw_printenv() { command cat "stored/$2"; }
cat() { command cat "./$(basename "$1")"; }
"""


class Flash:
    def __init__(self, folder, revision="C", serial="104400aa01", **stored):
        self._folder = folder
        (folder / "stored").mkdir(parents=True)
        (folder / "model").write_text(f"Analog Devices PlutoSDR Rev.{revision} (Z7010/AD9363)\0")
        (folder / "serial").write_text(f"{serial}\n")
        for name, value in ({"refclk_source": "internal"} | stored).items():
            (folder / "stored" / name).write_text(value)

    @property
    def stored(self):
        return {path.name: path.read_text() for path in (self._folder / "stored").iterdir()}

    def run(self, script):
        """As ``ssh root@ITS_ADDRESS sh`` would."""
        return subprocess.run(
            ["sh"], input=_SHELL + script, cwd=self._folder, text=True, capture_output=True
        )

    def mount(self):
        """The firmware writes config.txt from what it has stored, with DOS line ends."""
        stored, lines = self.stored, []
        for section, defaults in _IN_CONFIG.items():
            lines += [f"[{section}]", *(f"{k} = {stored.get(k, v)}" for k, v in defaults.items())]
        path = self._folder / "config.txt"
        path.write_text("\n".join(lines) + "\n", newline="\r\n")
        return path

    def eject(self):
        """Every one of these settings is then stored anew, and removed if the file lacks it."""
        parser = configparser.ConfigParser(interpolation=None)
        parser.read(self._folder / "config.txt")
        for section, defaults in _IN_CONFIG.items():
            for name in defaults:
                path = self._folder / "stored" / name
                path.unlink(missing_ok=True)
                if value := parser.get(section, name, fallback=""):
                    path.write_text(value)
