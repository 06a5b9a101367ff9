"""A user's files and their neighbours, run as modules of a package that no other folder has.

Each module gets an ``__import__`` of its own, which also serves the imports in its functions. So
nothing is put on ``sys.path``, and no name such as ``utils`` is taken in ``sys.modules``.
"""

import builtins
import hashlib
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from testbed.plugins.neighbours import INIT, Neighbours
from testbed.plugins.sources import Loaded
from testbed.plugins.statements import Import


class Folder:
    """One version of a folder's code. Its files share the modules that they import."""

    def __init__(self, path: Path) -> None:
        self.neighbours = Neighbours(path)
        self._root = f"_testbed_user_{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"
        self._modules: dict[Path, ModuleType] = {}
        self._bound: set[Path] = set()
        self._running: dict[Path, threading.RLock] = {}
        for name in [name for name in list(sys.modules) if name.startswith(self._root)]:
            del sys.modules[name]
        sys.modules[self._root] = ModuleType(self._root)
        sys.modules[self._root].__path__ = []

    def load(self, file: Path) -> Loaded:
        """The packages that hold it are run only if its imports go through them."""
        imported = self.neighbours.imported_by(file)
        packages = self.neighbours.packages_of(file)
        if packages and packages[0] in imported:
            self._through([one for one in packages if one in imported or one.name != INIT])
        return Loaded(self._module(file), self.neighbours.checksum(file))

    def _import(
        self,
        importer: Path,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        wanted = Import(name, level, tuple(fromlist or ()))
        # C code, such as pickle's, gives an empty list, and then looks in sys.modules itself.
        chain = [] if fromlist == [] else self.neighbours.chain(importer, wanted)
        if not (chain or level):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return self._importlib_for(importer) if module is importlib else module
        module = self._reached(importer, wanted, chain)
        if not fromlist:
            return self._module(chain[0])
        members = vars(module).get("__all__", ()) if "*" in fromlist else fromlist
        for member in members:
            if hasattr(module, "__path__") and not hasattr(module, member):
                if child := self.neighbours.child(chain[-1], member):
                    self._through([chain[-1], child])
                else:
                    _compiled(module, member)
        return module

    def _importlib_for(self, importer: Path) -> ModuleType:
        """Its ``import_module`` finds what a statement would. A neighbour needs no reload."""

        def reload(module: ModuleType) -> ModuleType:
            return module if module in self._modules.values() else importlib.reload(module)

        def import_module(name: str, package: str | None = None) -> ModuleType:
            whole = importlib.util.resolve_name(name, package)
            wanted = Import(whole)
            if whole.startswith(f"{self._root}."):
                wanted = Import(".".join(whole.split(".")[2:]), self._depth(importer))
            chain = self.neighbours.chain(importer, wanted)
            if chain:
                return self._reached(importer, wanted, chain)
            return importlib.import_module(whole)

        own = ModuleType("importlib")
        vars(own).update(import_module=import_module, reload=reload)
        vars(own)["__getattr__"] = partial(getattr, importlib)
        return own

    def _reached(self, importer: Path, wanted: Import, chain: list[Path]) -> ModuleType:
        if not chain:
            raise ImportError("attempted relative import beyond top-level package")
        module = self._through(chain)
        parts = wanted.name.split(".") if wanted.name else []
        above = self._depth(importer) + 1 - wanted.level if wanted.level else 0
        for part in parts[len(chain) - above :]:
            if not (found := _compiled(module, part)):
                name = "." * wanted.level + wanted.name
                raise ModuleNotFoundError(f"No module named '{name}'", name=name)
            module = found
        return module

    def _depth(self, importer: Path) -> int:
        return len(self.neighbours.packages_of(importer))

    def _through(self, chain: list[Path]) -> ModuleType:
        """The last of these. Each becomes a member of the one before, once, as in Python."""
        module = self._module(chain[0])
        for path in chain[1:]:
            package, module = module, self._module(path)
            if path not in self._bound:
                self._bound.add(path)
                setattr(package, self._name_of(path).rpartition(".")[2], module)
        return module

    def _module(self, path: Path) -> ModuleType:
        with self._running.setdefault(path, threading.RLock()):
            if path not in self._modules:
                self._run(path)
            return self._modules[path]

    def _run(self, path: Path) -> None:
        name, folder = self._name_of(path), self.neighbours.folder_of(path)
        spec = ModuleSpec(name, None)
        if path != folder:
            spec = ModuleSpec(name, SourceFileLoader(name, str(path)), origin=str(path))
            spec.has_location = True
        spec.submodule_search_locations = [str(folder)] if folder else None
        module = self._modules[path] = sys.modules[name] = importlib.util.module_from_spec(spec)
        if path == folder:
            return
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": partial(self._import, path)}
        try:
            source = self.neighbours.source(path)
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
        except BaseException:
            del self._modules[path]
            self._bound.discard(path)
            sys.modules.pop(name, None)
            raise
        self._modules[path] = sys.modules.get(name, module)

    def _name_of(self, path: Path) -> str:
        """A name that no import could have, such as that of ``my-net.py``, is made a plain one."""
        folder = self.neighbours.folder_of(path)
        place = (folder or path.with_suffix("")).relative_to(self.neighbours.top.parent)
        parts = [
            one if one.isidentifier() else re.sub(r"\W", "_", f"_{one}") for one in place.parts
        ]
        hidden = not folder and self.neighbours.within(path.parent, path.stem) != path
        return ".".join([self._root, *parts]) + "_file" * hidden


def _compiled(package: ModuleType, child: str) -> ModuleType | None:
    """What has no source, such as an extension, is left to Python's own import."""
    name = f"{package.__name__}.{child}"
    if hasattr(package, "__path__") and importlib.util.find_spec(name):
        return importlib.import_module(name)
    return None


_latest: dict[Path, Folder] = {}


def current(path: Path) -> Folder:
    """After any edit all its modules run anew, as each may hold objects of the others."""
    if path not in _latest or not _latest[path].neighbours.are_unchanged():
        _latest[path] = Folder(path)
    return _latest[path]


def forget(path: Path) -> None:
    _latest.pop(path, None)
