"""SigMF recordings for tests: made to order, or real ones from beside the checkout."""

import hashlib
import json
from pathlib import Path

import pytest

from testbed.records.recording import open_recording
from testbed.tools.inspection.findings import examine
from testbed.tools.inspection.levels import as_samples

REAL = Path(__file__).parents[2] / "shared" / "data" / "recordings"


def real_recording(name):
    if not (REAL / name).exists():
        pytest.skip(f"{name} is not in ../shared/data/recordings")
    return REAL / name


def write_pair(stem, content, datatype="cf32_le", captures=({"sample_start": 0},), **overall):
    """Returns the path of the metadata. Keys are given without their ``core:``."""
    content = bytes(content)
    overall = {
        "version": "1.2.0",
        "datatype": datatype,
        "sample_rate": 1e6,
        "sha512": hashlib.sha512(content).hexdigest(),
    } | overall
    core = [
        {f"core:{key}": value for key, value in fields.items() if value is not None}
        for fields in (overall, *captures)
    ]
    stem.with_name(overall.get("dataset", f"{stem.name}.sigmf-data")).write_bytes(content)
    meta = stem.with_name(f"{stem.name}.sigmf-meta")
    meta.write_text(json.dumps({"global": core[0], "captures": core[1:], "annotations": []}))
    return meta


def all_of(path, chosen=None, **options):
    """``[channels, samples]``, with a full scale of 1."""
    with open_recording(path, chosen, **options) as recording:
        (values,) = recording.blocks([range(recording.count)])
        return as_samples(values / recording.datatype.full_scale)


def findings(path, chosen=None, datatype=None, sample_rate_hz=None, **options):
    with open_recording(path, chosen, datatype, sample_rate_hz) as recording:
        return examine(recording, **options)


def report(path, chosen=None, **options):
    return json.loads(json.dumps(findings(path, chosen, **options).report(), allow_nan=False))
