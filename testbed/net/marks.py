"""What ``testbed stop --bench`` knows a run by.

A *mark* stands for a real radio or stage, or for where a bench came from. A *key* is some marks,
one to a line, and two keys mean the same bench if they share one.
"""

import hashlib
import os
from pathlib import Path

from testbed.core.config.bench import Bench, RadioSpec
from testbed.drivers.locks import canonical


def bench_key(bench: Bench, *sources: str) -> str:
    """A source is a file's absolute path. With any other, or none, the bench goes by its name."""
    marks = [
        file_mark(Path(source)) if Path(source).is_absolute() else bench.name
        for source in sources or [""]
    ]
    marks += [_mark("radio", host, spec.address) for host, spec in hosted_radios(bench)]
    if port := bench.stage.port:
        marks.append(_mark("stage", "server" * ("server" in bench.control.manual_nodes), port))
    return "\n".join(dict.fromkeys(marks))


def file_mark(path: Path) -> str:
    return f"\0file {os.path.realpath(path)!r}"


def own_radio_mark(spec: RadioSpec) -> str:
    return _mark("radio", "", spec.address)


def hosted_radios(bench: Bench) -> list[tuple[str, RadioSpec]]:
    """Each with its node if that is started by hand, and otherwise with ''.

    Such a node may be on another computer, where an address means another radio.
    """
    specs = {"server": bench.server} | {f"devices-{k}": s for k, s in enumerate(bench.radios)}
    nodes = [(spec.node or name, spec) for name, spec in specs.items() if spec]
    return [(node if node in bench.control.manual_nodes else "", spec) for node, spec in nodes]


def stop_socket_prefixes(key: str | None) -> list[str]:
    """How the names of the stop sockets of this bench's runs start, or of any bench's."""
    if key is None:
        return ["@ota-testbed/run/"]
    digests = (hashlib.sha256(os.fsencode(mark)).hexdigest()[:16] for mark in key.split("\n"))
    return [f"@ota-testbed/run/{digest}" for digest in digests]


def _mark(kind: str, host: str, address: str) -> str:
    return f"\0{kind} {host} {canonical(address)}"
