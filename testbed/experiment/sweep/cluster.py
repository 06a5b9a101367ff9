"""Points on the workers of a Dask scheduler, which need not see the client's files."""

import json
import logging
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import version
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from testbed.core.config.references import is_file
from testbed.core.errors import BenchError, InputError
from testbed.experiment.inputs import code_of
from testbed.experiment.sweep.grid import Point
from testbed.experiment.sweep.local import Ending, Endings, Order, run_locally
from testbed.plugins.neighbours import Neighbours
from testbed.records.run_folder import write_whole
from testbed.records.sweep_folder import SweepFolder

MAX_SENT_BYTES = 100_000_000
_CONNECT_S = 10
_VERSION = version("ota-testbed")

Files = dict[str, bytes]


def connect(address: str) -> Any:
    try:
        dask = import_module("distributed")
    except ImportError as error:
        raise InputError("--scheduler needs Dask; in a clone, pip install '.[cluster]'") from error
    # It logs a traceback on losing its scheduler, which the sweep reports in one line.
    logging.getLogger("distributed.client").disabled = True
    try:
        if not address.strip():
            raise ValueError("it is empty")
        client = dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"--scheduler {address}: {error}; write it as tcp://HOST:PORT") from error
    except OSError as error:
        raise BenchError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler`"
        ) from error
    if not client.nthreads():
        print(f"Waiting for workers; start some with `dask worker {address}`", file=sys.stderr)
    return client


def run_on_cluster(
    client: Any, points: Sequence[Point], folder: SweepFolder, force: bool
) -> Endings:
    """Dask gives a lost worker's point to another. Closing the client drops those not begun."""
    needed = cache(_needed_by)
    groups = [[needed(path) for path in _inputs(point)] for point in points]
    paths = sorted({path for own in groups for group in own for path in group})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As tasks, and not scattered, so that they outlive the worker that holds them.
        sent = {path: client.submit(bytes, Path(path).read_bytes()) for path in paths}
    ending = import_module("distributed").as_completed(loop=client.loop)
    submitted = {}
    for turn, point in enumerate(points):
        inputs = [{path: sent[path] for path in group} for group in groups[turn]]
        future = client.submit(
            run_remotely, point.settings, inputs, force, _VERSION, pure=False, priority=-turn
        )
        submitted[future.key] = point
        ending.add(future)
    for future in ending:
        if future.cancelled():
            raise BenchError("the Dask scheduler is gone; the same command goes on with the sweep")
        try:
            files, (error, infeasible) = future.result()
        except Exception as lost:
            files, infeasible = {}, False
            error = f"Dask: {type(lost).__name__}: {lost!s:.300}"
        future.release()
        point = submitted[future.key]
        _store(files, folder.make_room(point.name))
        yield point.name, Ending(error and with_unsent(error, point), infeasible)


def with_unsent(error: str, point: Point) -> str:
    """A path that is right here can be missing on a worker."""
    data = point.experiment.data
    unsent = {path for path in (data.file, data.folder) if path} - set(_inputs(point))
    if any(path in error for path in unsent):
        return (
            f"{error}. Workers are sent no folder, and no file over {MAX_SENT_BYTES:,} bytes; "
            "each needs its own copy at that path"
        )
    return error


def run_remotely(
    settings: str, inputs: list[Files], force: bool, wanted: str
) -> tuple[Files, Ending]:
    """In a process of its own, as the worker's threads would share torch's generator.

    Each of the ``inputs`` is a file that the settings name, and then those that it needs.
    """
    from distributed import get_worker

    if wanted != _VERSION:
        return {}, Ending(f"a worker has ota-testbed {_VERSION}; install {wanted} there")
    with TemporaryDirectory(dir=get_worker().local_directory) as scratch:
        copies = {}
        for group in (group for group in inputs if not all(starmap(_is_here, group.items()))):
            for path, content in group.items():
                copy = _copy_of(path, scratch)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
            named = next(iter(group))
            moved = str(_copy_of(named, scratch))
            copies[_escaped(named)] = _escaped(moved)
            settings = settings.replace(json.dumps(named)[:-1], json.dumps(moved)[:-1])
        out = Path(scratch, "run")
        [(_, ending)] = run_locally([Order("", settings, out, force)], 1)
        files = {
            path.relative_to(out).as_posix(): path.read_bytes()
            for path in out.rglob("*")
            if path.is_file()
        }
    for name in files.keys() & {"experiment.toml", "run.json", "summary.json"}:
        for original, used in copies.items():
            files[name] = files[name].replace(used, original)
    return files, ending


def _is_here(path: str, content: bytes) -> bool:
    return Path(path).is_file() and Path(path).read_bytes() == content


def _copy_of(path: str, scratch: str) -> Path:
    """Copies lie to each other as their originals do."""
    return Path(scratch, "inputs", *Path(path).parts[1:])


def _needed_by(path: str) -> list[str]:
    file = Path(path)
    return list(map(str, Neighbours(file.parent).needed_by(file))) if is_file(path) else [path]


def _escaped(path: str) -> bytes:
    """As it stands between the quotes of a TOML or JSON string."""
    return json.dumps(path, ensure_ascii=False)[1:-1].encode()


def _inputs(point: Point) -> list[str]:
    """The files that its settings name. Anything larger must be on the workers already."""
    experiment = point.experiment
    places = [reference.rpartition(":")[0] for reference in code_of(experiment).values()]
    named = [*filter(is_file, places), experiment.data.file, experiment.channel.file]
    return [
        path
        for path in dict.fromkeys(filter(None, named))
        if Path(path).is_file() and Path(path).stat().st_size <= MAX_SENT_BYTES
    ]


def _store(files: Files, out: Path) -> None:
    """The summary goes last, as it marks the point finished."""
    for name in sorted(files, key=lambda name: name == "summary.json"):
        if not (out / name).resolve().is_relative_to(out.resolve()):
            raise BenchError(f"a worker sent the file '{name}', which lies outside its run")
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(out / name, files[name])
