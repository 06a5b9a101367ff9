"""The doctor's examination, with all that it saw packed into a zip."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import tomli_w

from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.link.captures import recording
from testbed.records.run_folder import in_words, log_files
from testbed.tools.bundle.evidence import Evidence
from testbed.tools.bundle.secrets import Secrets
from testbed.tools.bundle.versions import installed
from testbed.tools.doctor import Trial, examine

FORMAT_VERSION = 1


def examine_into(path: Path, config: RunConfig, trial: Trial) -> dict[str, Any]:
    """The doctor's report. The bundle is written however the examination ends."""
    evidence, report = Evidence(config), None
    with _new_file(path) as file:
        try:
            report = examine(config, trial, evidence)
            if not evidence.was_open:
                evidence.listen_only()
        except BaseException as error:
            evidence.gaps.append(f"the examination ended early: {in_words(error)}")
            failure: BaseException | None = error
        else:
            failure = None
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
            for name, content in _members(config, evidence, report):
                bundle.writestr(name, content)
    if failure:
        raise failure
    assert report
    return report


@contextmanager
def _new_file(path: Path) -> Iterator[IO[bytes]]:
    try:
        file = path.open("xb")
    except FileExistsError as error:
        raise InputError(f"{path} exists already; move it, or give --bundle a new name") from error
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; give another --bundle") from error
    try:
        with file:
            yield file
    except BaseException:
        path.unlink()
        raise


def _members(
    config: RunConfig, evidence: Evidence, report: dict[str, Any] | None
) -> Iterator[tuple[str, bytes]]:
    secrets = Secrets(config.bench)

    def as_json(content: Any) -> bytes:
        return json.dumps(secrets.removed_from(content), indent=2).encode() + b"\n"

    about = {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": installed(config.bench),
        "seed": config.experiment.seed,
        "gaps": evidence.gaps,
    }
    yield "bundle.json", as_json(about)
    yield "bench.toml", tomli_w.dumps(secrets.bench()).encode(errors="replace")
    if report:
        yield "doctor.json", as_json(report)

    radios, logs = {}, dict(config.vendor_logs)
    for name, seen in evidence.radios.items():
        radios[name] = asdict(seen)
        if told := seen.read_back:
            values = secrets.read_back(told.values)
            radios[name]["read_back"] = {"values": values, "faults": told.faults}
            if not any(told.log in log for log in config.vendor_logs.values()) and told.log:
                logs[name] = told.log
    yield "radios.json", as_json(radios)
    for name, text in log_files(secrets.removed_from(logs)).items():
        yield name, text.encode(errors="replace")
    for name, kept in evidence.captures.items():
        data, metadata = recording(*kept)
        yield f"captures/{name}.sigmf-data", data
        yield f"captures/{name}.sigmf-meta", as_json(metadata)
