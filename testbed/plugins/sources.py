"""A user's installed module, run from the bytes that are hashed, and again when those change.

Python's own import runs a module once, and trusts its bytecode cache through any edit that keeps
the file's size and second.
"""

import hashlib
import importlib.util
import struct
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

_CACHE_HEADER = struct.Struct("<4xIII")


class Loaded(NamedTuple):
    module: ModuleType
    sha256: str


_loaded: dict[str, Loaded] = {}


def installed(name: str) -> Loaded:
    """Only the named module is followed, and not those that it imports."""
    importlib.invalidate_caches()
    spec = sys.modules[name].__spec__ if name in sys.modules else importlib.util.find_spec(name)
    if name != "__main__" and spec and isinstance(spec.loader, SourceFileLoader):
        return _current(spec)
    module = importlib.import_module(name)
    if name not in _loaded:
        file = Path(vars(module).get("__file__") or "")
        content = file.read_bytes() if file.is_file() else b""
        _loaded[name] = Loaded(module, hashlib.sha256(content).hexdigest())
    return _loaded[name]._replace(module=module)


def _current(spec: ModuleSpec) -> Loaded:
    assert spec.origin
    source = Path(spec.origin).read_bytes()
    sha256 = hashlib.sha256(source).hexdigest()
    module, known = sys.modules.get(spec.name), _loaded.get(spec.name)
    edited = known.sha256 != sha256 if known and known.module is module else _outruns_cache(spec)
    if module is None or edited:
        module = _run(spec, source)
    _loaded[spec.name] = Loaded(module, sha256)
    return _loaded[spec.name]


def _outruns_cache(spec: ModuleSpec) -> bool:
    """For a module that Python itself imported: whether its file has changed since (PEP 552)."""
    assert spec.origin
    with suppress(OSError, struct.error):
        flags, *cached = _CACHE_HEADER.unpack_from(Path(spec.cached or "").read_bytes())
        now = Path(spec.origin).stat()
        return not flags and cached != [int(now.st_mtime) % 2**32, now.st_size % 2**32]
    return False


def _run(spec: ModuleSpec, source: bytes) -> ModuleType:
    assert spec.origin
    earlier, module = sys.modules.get(spec.name), importlib.util.module_from_spec(spec)
    for key, value in vars(earlier).items() if earlier else ():
        if f"{spec.name}.{key}" in sys.modules:
            setattr(module, key, value)
    sys.modules[spec.name] = module
    try:
        exec(compile(source, spec.origin, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[spec.name]
        if earlier:
            sys.modules[spec.name] = earlier
        raise
    module = sys.modules[spec.name]
    package, _, child = spec.name.rpartition(".")
    # A package may export something else under its module's name.
    if package and vars(sys.modules[package]).get(child, earlier) is earlier:
        setattr(sys.modules[package], child, module)
    return module
