"""Stored results: a JSON file for each radio at one frequency, rate and gain."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AwareDatetime, Field

from testbed.core.config.fields import FORMAT_VERSION, Number, Section, Version
from testbed.core.config.reading import MAX_FILE_BYTES, validate
from testbed.core.errors import InputError, abridged
from testbed.drivers.corrected import Corrections, Impairment
from testbed.link.advice import calibration_remedy, is_simulated
from testbed.link.state import LinkState
from testbed.net.messages import SERVER_RADIO
from testbed.records.run_folder import write_json
from testbed.tools.calibration.handover import hand_over

_DAY_S = 86400
_NAMED = 3

Part = Annotated[Number, Field(ge=-0.5, le=0.5)]


class Key(Section):
    """What a result holds for. A device's radio transmits, and the server's receives."""

    driver: str
    identity: str
    direction: Literal["tx", "rx"]
    channel_count: int
    carrier_hz: Number
    sample_rate_hz: Number
    gain_db: Number
    shift_hz: Number = 0.0
    """Of its digital shifter."""

    @classmethod
    def of(cls, link: LinkState, radio: int, by_serial: bool = True) -> "Key":
        server = radio == SERVER_RADIO
        spec = link.wiring.server if server else link.wiring.radios[radio].spec
        settings, serial = link.states[radio].settings, link.states[radio].capabilities.serial
        shift_turns = link.states[radio].capabilities.shift_turns[server]
        return cls(
            driver=spec.driver,
            identity=spec.identity
            or (f"serial={serial}" if serial and by_serial else spec.address),
            direction="rx" if server else "tx",
            channel_count=link.states[radio].capabilities.rx_channels if server else 1,
            # A synthesizer's last digits follow its reference, and mean nothing here.
            carrier_hz=round(settings.carrier_hz, -3),
            sample_rate_hz=round(settings.sample_rate_hz, -2),
            gain_db=round(settings.rx_gain_db if server else settings.tx_gain_db, 2),
            shift_hz=round(shift_turns * settings.sample_rate_hz, 1) or 0.0,
        )

    @property
    def folder_name(self) -> str:
        """Readable, and different for identities that differ only in punctuation or case."""
        radio = f"{self.driver} {self.identity}"
        digest = hashlib.sha256(radio.encode()).hexdigest()[:8]
        return f"{re.sub(r'[^A-Za-z0-9.]+', '-', radio).strip('.-')[:60]}-{digest}"

    @property
    def file_name(self) -> str:
        band = f"{self.carrier_hz / 1e6:.10g}MHz_{self.sample_rate_hz / 1e6:.10g}MSps"
        band += f"_{self.shift_hz:+.10g}Hz" * bool(self.shift_hz)
        return f"{self.direction}{self.channel_count}_{band}_{self.gain_db:+g}dB.json"


class Correction(Section):
    """Complex values as [real, imaginary], one for each channel."""

    dc: tuple[tuple[Part, Part], ...]
    image: tuple[tuple[Part, Part], ...]

    @classmethod
    def of(cls, impairment: Impairment) -> "Correction":
        dc, image = (
            tuple((value.real, value.imag) for value in values.tolist())
            for values in (impairment.dc, impairment.image)
        )
        return cls(dc=dc, image=image)

    def impairment(self) -> Impairment:
        return Impairment(*(np.array(pairs) @ [1, 1j] for pairs in (self.dc, self.image)))


class Result(Section):
    measured: Annotated[AwareDatetime, Field(strict=False)]
    server: str
    """The radio that it was measured against."""
    figures: dict[str, Any]
    correction: Correction | None = None


class Entry(Section):
    format_version: Version = FORMAT_VERSION
    radio: Key
    steps: dict[str, Result] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Store:
    folder: Path
    refill: str
    """How to fill it for the bench as it is open."""

    @classmethod
    def of(cls, link: LinkState) -> "Store | None":
        """Simulated radios have a store only if the bench names one, so that a simulated run
        depends on its files and its seed alone."""
        if folder := link.config.bench.calibration.folder:
            return cls(Path(os.path.expanduser(folder)).absolute(), calibration_remedy(link))  # noqa: PTH111
        if is_simulated(link):
            return None
        data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
        return cls(Path(data, "ota-testbed", "calibration"), calibration_remedy(link))

    def path(self, key: Key) -> Path:
        return self.folder / key.folder_name / key.file_name

    def read(self, key: Key) -> Entry:
        """Without steps, if there is no file."""
        path = self.path(key)
        remedy = f"delete it and {self.refill}"
        try:
            with path.open("rb") as file:
                table = json.loads(file.read(MAX_FILE_BYTES))
            entry = validate(Entry, table, lambda _: str(path))
        except FileNotFoundError:
            return Entry(radio=key)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; check calibration.folder") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON; {remedy}") from error
        except InputError as error:
            raise InputError(f"{str(error).splitlines()[0]}; or {remedy}") from error
        corrections = [step.correction for step in entry.steps.values() if step.correction]
        sizes = {len(values) for one in corrections for values in (one.dc, one.image)}
        if entry.radio != key or sizes - {key.channel_count}:
            raise InputError(f"{path}: holds the results of another radio or setting; {remedy}")
        return entry

    def require_usable(self, keys: Iterable[Key]) -> None:
        """Refuse now what would otherwise lose the measurements once they are made."""
        for key in keys:
            self.read(key)
            nearest = next(folder for folder in self.path(key).parents if folder.exists())
            if not os.access(nearest, os.W_OK):
                raise InputError(f"cannot write in {nearest}; choose another calibration.folder")

    def add(self, key: Key, steps: dict[str, Result]) -> Path:
        """Steps that were not run again keep their results, and their dates."""
        path, entry = self.path(key), Entry(radio=key, steps=self.read(key).steps | steps)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_json(path, entry.model_dump(mode="json"))
        except OSError as error:
            raise InputError(
                f"cannot write {path}: {error.strerror}; choose another calibration.folder"
            ) from error
        return path

    def claim(self, link: LinkState, radio: int) -> tuple[Key, str | None]:
        """The key of a radio's results, and a doubt if they were stored under its address.

        A unit that is new to the store takes those along, so that no later one there gets them.
        """
        key, former = Key.of(link, radio), Key.of(link, radio, by_serial=False)
        source, target = self.path(former).parent, self.path(key).parent
        if target.exists() or not any(source.glob("*.json")):
            return key, None
        try:
            hand_over(source, target, key.identity)
        except OSError as error:
            doubt = (
                f"cannot be moved to {key.identity} ({error.strerror}), and may be another unit's"
            )
            key = former
        else:
            if key.identity in former.identity.replace(" ", "").split(","):
                return key, None
            doubt = f"now belongs to {key.identity}, which is there"
        remedy = f"if you swapped radios, {self.refill}"
        return key, f"the calibration stored for {former.identity} {doubt}; {remedy}"

    def other_settings(self, key: Key) -> list[str]:
        folder = self.path(key).parent
        return sorted(path.stem for path in folder.glob("*.json") if path != self.path(key))


def all_radios(link: LinkState) -> list[int]:
    return [SERVER_RADIO, *range(len(link.wiring.radios))]


def apply_stored(link: LinkState) -> tuple[dict[str, Any], list[str]]:
    """Correct every radio that has results for its settings. Returns the record, and warnings."""
    store, use = Store.of(link), link.config.bench.calibration
    if store is None or not use.apply:
        return {"folder": None, "applied": []}, []
    applied, corrections = [], {}
    old, mismatched, missing, doubts = [], [], [], []
    for radio in all_radios(link):
        key, doubt = store.claim(link, radio)
        if doubt:
            doubts.append(doubt)
        entry = store.read(key)
        if (iq := entry.steps.get("iq")) and iq.correction:
            corrections[radio] = Corrections(**{key.direction: iq.correction.impairment()})
            applied.append(entry.model_dump(mode="json"))
            age_days = (datetime.now(UTC) - iq.measured).total_seconds() / _DAY_S
            if age_days > use.max_age_days:
                old.append(f"{key.identity} ({age_days:.3g} days)")
        elif not entry.steps and (others := store.other_settings(key)):
            mismatched.append(f"{key.identity} (has {others[0]}, needs {store.path(key).stem})")
        else:
            missing.append(key.identity)
    if corrections:
        link.correct(corrections)
    expected = applied or mismatched or use.folder
    problems = _problems(link, old, mismatched, missing if expected else [])
    warnings = [f"the calibration {problem}; {store.refill}" for problem in problems]
    return {"folder": str(store.folder), "applied": applied}, doubts + warnings


def _problems(
    link: LinkState, old: list[str], mismatched: list[str], missing: list[str]
) -> Iterator[str]:
    if old:
        yield f"is older than calibration.max_age_days for {abridged(old, _NAMED)}"
    if mismatched:
        why = ", as the experiment's link budget sets a simulated radio's gain"
        why *= link.wiring.channel == "simulated"
        yield f"is for other settings, and so not applied, for {abridged(mismatched, _NAMED)}{why}"
    if missing:
        why = (
            ": simulated radios are drawn from the seed and [simulation], so a calibration fits "
            f"one seed only, and this is seed {link.config.experiment.seed}"
        ) * is_simulated(link)
        yield f"of DC and IQ imbalance is missing for {abridged(missing, _NAMED)}{why}"
