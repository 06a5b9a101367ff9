"""Results that were stored under a radio's address, moved to the unit that is found there."""

import json
from pathlib import Path

from testbed.core.config.reading import MAX_FILE_BYTES
from testbed.records.run_folder import write_json


def hand_over(source: Path, target: Path, identity: str) -> None:
    """Move a folder whole, so that nothing is ever left at the address, and relabel its files."""
    source.rename(target)
    for path in target.glob("*.json"):
        try:
            with path.open("rb") as file:
                table = json.loads(file.read(MAX_FILE_BYTES))
            table["radio"]["identity"] = identity
        except (ValueError, RecursionError, TypeError, KeyError):
            continue  # The store names a damaged file when it is needed.
        write_json(path, table)
