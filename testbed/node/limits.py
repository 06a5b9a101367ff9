"""What a node's operator allows its radios, whatever the controller's bench says."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from testbed.core.config.bench import Bench, Safety
from testbed.core.config.fields import FORMAT_VERSION, Section, Version, setting
from testbed.core.config.reading import read_toml, validate
from testbed.core.errors import BenchError
from testbed.net.messages import Setup


class _SafetyFile(Section):
    format_version: Version = setting(FORMAT_VERSION, "The version of this file's format.")
    safety: Safety = setting(..., "As in a bench.")


@dataclass(frozen=True)
class Limits:
    safety: Safety
    origin: str

    @classmethod
    def read(cls, path: Path) -> "Limits":
        return cls(validate(_SafetyFile, read_toml(path), lambda _: str(path)).safety, str(path))

    def impose(self, setup: Setup) -> Setup:
        """The same order, with the stricter of each of the two limits."""
        bench = Bench.model_validate_json(setup.bench_json)
        both = (bench.safety, self.safety)
        bands_hz = [each.band_hz for each in both if each.band_hz]
        caps_db = [each.max_tx_gain_db for each in both if each.max_tx_gain_db is not None]
        band_hz = None
        if bands_hz:
            band_hz = max(low for low, _ in bands_hz), min(high for _, high in bands_hz)
            if band_hz[0] >= band_hz[1]:
                raise BenchError("the bench's safety.band_hz lies outside this node's own")
        safety = Safety(
            transmit=all(each.transmit for each in both),
            band_hz=band_hz,
            max_tx_gain_db=min(caps_db, default=None),
        )
        stricter = bench.model_copy(update={"safety": safety})
        return replace(setup, bench_json=stricter.model_dump_json())


NO_TRANSMIT = Limits(Safety(transmit=False), "--no-transmit")
