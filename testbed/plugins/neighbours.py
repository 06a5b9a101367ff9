"""Which files an import in a user's code means, and the checksum of all that a file imports.

The answers come from the files alone, and not from ``sys.path`` or from what has run so far, so
every process gives the same. A module is the path of its source, or of a folder without any.
"""

import hashlib
import os
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from testbed.plugins.statements import Import, imports_in

INIT = "__init__.py"
_NEVER_NEIGHBOURS = sys.stdlib_module_names | {
    *("testbed", "sim_backend", "firmware_configs"),
    *("matplotlib", "numpy", "pydantic", "safetensors", "scipy", "torch"),
}


class Neighbours:
    """Those of the files in one folder. Each is read once, so what is hashed is what runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = self.top = folder
        """The outermost package that holds the folder, or else the folder."""
        self._sources: dict[Path, bytes | None] = {}
        self._folders: dict[Path, bool] = {}
        self._chains: dict[tuple[Path, Import], list[Path]] = {}
        self._imported: dict[Path, frozenset[Path]] = {}
        while self.top.name.isidentifier() and self.has_source(self.top.parent / INIT):
            self.top = self.top.parent

    def are_unchanged(self) -> bool:
        """Whether no file has been edited or removed, and none has come that was looked for."""
        sources, folders = self._sources.copy(), self._folders.copy()
        return all(_read(path) == sources[path] for path in sources) and all(
            _is_folder(path) == folders[path] for path in folders
        )

    def has_source(self, module: Path) -> bool:
        if module not in self._sources:
            self._sources[module] = _read(module)
        return self._sources[module] is not None

    def source(self, module: Path) -> bytes:
        source = self._sources[module] if self.has_source(module) else None
        return module.read_bytes() if source is None else source

    def checksum(self, file: Path) -> str:
        """SHA-256 of the file; or, if it imports neighbours, of a list of theirs and its own."""
        own = hashlib.sha256(self.source(file)).hexdigest()
        lines = sorted(
            f"{os.path.relpath(one, self._folder)} {hashlib.sha256(self.source(one)).hexdigest()}"
            for one in self.imported_by(file) - {file}
        )
        return hashlib.sha256(os.fsencode("\n".join([own, *lines]))).hexdigest() if lines else own

    def imported_by(self, file: Path) -> frozenset[Path]:
        """The file, and every source that its imports may reach."""
        if file not in self._imported:
            found, waiting = {file}, [file]
            while waiting:
                importer = waiting.pop()
                for wanted in imports_in(self.source(importer), importer.name == INIT):
                    new = self._sources_for(wanted, self.chain(importer, wanted)) - found
                    found |= new
                    waiting += new
            self._imported[file] = frozenset(found)
        return self._imported[file]

    def needed_by(self, file: Path) -> list[Path]:
        """The sources with which a copy of the file, which comes first, loads as it does here."""
        imported = self.imported_by(file)
        marks = {one for source in imported for one in self.packages_of(source)}
        return [file, *sorted(filter(self.has_source, (imported | marks) - {file}))]

    def chain(self, importer: Path, wanted: Import) -> list[Path]:
        """The modules on the way to the one that is wanted, outermost first, as far as they exist.

        It is empty if the import means no neighbour. A relative one starts with the top.
        """
        if (importer, wanted) not in self._chains:
            self._chains[importer, wanted] = self._chain(importer, wanted)
        return self._chains[importer, wanted]

    def packages_of(self, module: Path) -> list[Path]:
        """Those that hold it, outermost first."""
        folders = [one for one in module.parents if self.top.parent in one.parents]
        return [self._package(folder) for folder in reversed(folders)]

    def child(self, package: Path, name: str) -> Path | None:
        folder = self.folder_of(package)
        return self.within(folder, name) if folder else None

    def folder_of(self, module: Path) -> Path | None:
        """If it is a package."""
        if module.name == INIT:
            return module.parent
        return None if self.has_source(module) else module

    def within(self, folder: Path, name: str) -> Path | None:
        if not name.isidentifier():
            return None
        for file in (folder / name / INIT, folder / f"{name}.py"):
            if self.has_source(file):
                return file
        if folder / name not in self._folders:
            self._folders[folder / name] = _is_folder(folder / name)
        return folder / name if self._folders[folder / name] else None

    def _chain(self, importer: Path, wanted: Import) -> list[Path]:
        parts = wanted.name.split(".") if wanted.name else []
        if wanted.level:
            packages = self.packages_of(importer)
            packages = packages[: max(len(packages) + 1 - wanted.level, 0)]
            return self._continued(packages, parts) if packages else []
        for first in self._called(parts[0]) if parts else ():
            chain = self._continued([first], parts[1:])
            # A folder of logs or data must not hide a library, nor `flwr.py` the one it imports.
            if self._sources_for(wanted, chain) - {importer} or first.name == INIT:
                return chain
        return []

    def _called(self, name: str) -> Iterator[Path]:
        """What an absolute import may mean by this name, in order."""
        if name in _NEVER_NEIGHBOURS:
            return
        in_a_package, beside = self.has_source(self.top / INIT), self.within(self._folder, name)
        if beside and not in_a_package:
            yield beside
        if name == self.top.name:
            yield self._package(self.top)
        if in_a_package:
            # Python never looks inside a package for these, so its `datasets.py` hides nothing.
            others = filter(None, (beside, self.within(self.top.parent, name)))
            yield from (one for one in others if not _is_installed(name))

    def _continued(self, chain: list[Path], parts: list[str]) -> list[Path]:
        child = self.child(chain[-1], parts[0]) if parts else None
        return self._continued([*chain, child], parts[1:]) if child else chain

    def _sources_for(self, wanted: Import, chain: list[Path]) -> set[Path]:
        members = [self.child(chain[-1], name) for name in wanted.members] if chain else []
        return {module for module in (*chain, *members) if module and self.has_source(module)}

    def _package(self, folder: Path) -> Path:
        return folder / INIT if self.has_source(folder / INIT) else folder


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes() if path.is_file() else None
    return None


def _is_folder(path: Path) -> bool:
    with suppress(OSError):
        return path.is_dir()
    return False


def _is_installed(name: str) -> bool:
    return bool(PathFinder.find_spec(name, [*site.getsitepackages(), site.getusersitepackages()]))
