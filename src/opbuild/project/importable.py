"""Finds the op modules and the op libraries that a Python can import, without importing them."""

import mmap
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from opbuild.engine import files, typed_json
from opbuild.model.build_record import MANIFEST, RECORD_SUFFIX, Manifest
from opbuild.model.deployment import OpModule, PackagedLibrary, SearchPath
from opbuild.project import outputs
from opbuild.tf import naming
from opbuild.tools.cxx import elf
from opbuild.tools.python import pip
from opbuild.tools.python.uses import Uses
from opbuild.tools.python.venv import ENVIRONMENT_MARKERS

_FRAMEWORK = b"libtensorflow_framework"
_SHARED_LIBRARY = re.compile(r".+\.so(\.\d+)*")
_STUB_FUNCTION = re.compile(r"^def (\w+)\(", re.MULTILINE)


@dataclass
class Imports:
    found: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    """The top-level modules that are always imported, but do not exist."""


@dataclass
class Importable:
    path: SearchPath
    modules: list[OpModule] = field(default_factory=list)
    """In the order of the import path."""
    _shared_libraries: dict[PurePath, PackagedLibrary] = field(default_factory=dict)

    @classmethod
    def scan(cls, path: SearchPath, skipped: Collection[Path] = ()) -> "Importable":
        """List the files on an import path, except those in the `skipped` folders."""
        found = cls(path)
        pruned = {*path.folders, *skipped}
        for folder in path.folders:
            found.modules += wheel_modules(folder)
            found._add(_files(folder, PurePath(), pruned))
        for name, places in path.hooked.items():
            for place in places:
                stub = place.with_suffix(".pyi")
                found._add([(stub, PurePath(f"{name}.pyi"))] if stub.is_file() else [])
                found._add(_files(place, PurePath(name), pruned))
        return found

    def _add(self, files_by_name: Iterable[tuple[Path, PurePath]]) -> None:
        for path, name in files_by_name:
            if _SHARED_LIBRARY.fullmatch(name.name):
                package = name.parts[0].partition(".")[0]
                # An earlier folder on the import path hides a later copy of the same package.
                self._shared_libraries.setdefault(name, PackagedLibrary(path, package))
            elif name.suffix == ".pyi":
                module = ".".join(name.with_suffix("").parts)
                is_new = all(module != known.name for known in self.modules)
                if is_new and _is_module_name(module) and _is_generated(path):
                    self.modules.append(OpModule(module, functions=stub_functions(path)))

    def libraries(self) -> list[PackagedLibrary]:
        """Return the libraries that link to TensorFlow, except those in opbuild's wheels."""
        shipped = {path for module in self.modules for path in module.builds}
        found = self._shared_libraries.values()
        return [each for each in found if each.path not in shipped and _uses_tensorflow(each.path)]

    def distributions(self) -> list[pip.Distribution]:
        return [each for folder in self.path.folders for each in _distributions(folder)]

    def source_of(self, module: str) -> Path | None:
        """Return a module's source file, or the folder of a namespace package."""
        if not _is_module_name(module):
            return None
        top, *rest = module.split(".")
        places = [*(folder / top for folder in self.path.folders), *self.path.hooked.get(top, ())]
        places = [place.with_suffix("") if place.suffix == ".py" else place for place in places]
        stems = [place.joinpath(*rest) for place in places]
        candidates = [each for stem in stems for each in (stem / "__init__.py", Path(f"{stem}.py"))]
        for stem in stems:  # The module may be compiled, or only bytecode.
            with suppress(OSError):
                candidates += stem.parent.glob(f"{stem.name}.*so")
            candidates.append(Path(f"{stem}.pyc"))
        return next(filter(os.path.exists, [*candidates, *stems]), None)

    def imports_of(self, module: str) -> Imports:
        """Return what using `module` may import, judging by the sources."""
        possible = self._follow(module, lambda uses: uses.modules)
        certain = self._follow(module, lambda uses: uses.always_imported)
        return Imports(possible.found, certain.missing)

    def _follow(self, module: str, imported: Callable[[Uses], Iterable[str]]) -> Imports:
        """Follow a module's imports, recursively.

        Another package is read only if it is a single file, or has an op module.
        """
        entered = {name.partition(".")[0] for name in (module, *(m.name for m in self.modules))}
        imports = Imports()
        pending = [module]
        while pending:
            name = pending.pop()
            if not name or name in imports.found or name in sys.stdlib_module_names:
                continue
            parent = name.rpartition(".")[0]
            pending.append(parent)
            source = self.source_of(name)
            if not source:
                # A dotted name may be a function or a class, as in `from layers import Scale`.
                imports.missing.update([] if parent else [name])
                continue
            imports.found.add(name)
            is_package = source.name == "__init__.py"
            is_entered = name.partition(".")[0] in entered or not (is_package or parent)
            if is_entered and source.suffix == ".py" and not outputs.is_module(source):
                relative = PurePath(*name.split("."), *["__init__"] * is_package)
                pending += imported(Uses.of(source.read_bytes(), relative))
        return imports


def wheel_modules(folder: Path) -> list[OpModule]:
    """Return the modules of the wheels that opbuild made and that are installed in a folder."""
    modules = []
    for distribution in _distributions(folder):
        manifest = typed_json.load(Manifest, distribution.metadata / MANIFEST)
        builds = [each for each in manifest.libraries if "\0" not in each.path] if manifest else ()
        for name in dict.fromkeys(build.module for build in builds):
            own = {(folder / each.path).resolve(): each for each in builds if each.module == name}
            functions = {naming.function_name(op) for each in own.values() for op in each.ops}
            modules.append(OpModule(name, (), str(distribution), own, frozenset(functions)))
    return modules


def module_that_ships(library: Path) -> OpModule | None:
    """Return the module that loads a library, if the library is part of a wheel by opbuild."""
    for folder in library.parents:
        for module in wheel_modules(folder):
            if library in module.builds:
                return replace(module, folders=(folder,))
    return None


def stub_functions(stub: Path) -> frozenset[str]:
    return frozenset(_STUB_FUNCTION.findall(files.read_text(stub)))


def names_in(library: Path, ops: Iterable[str]) -> list[str]:
    """Return the `ops` whose names occur in a library's bytes, without loading the library."""
    with (
        suppress(OSError, ValueError),  # The file is missing or empty.
        library.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return [op for op in ops if content.find(op.encode()) >= 0]
    return []


def _uses_tensorflow(library: Path) -> bool:
    if not library.is_file() or library.name.startswith("libtensorflow"):
        return False
    for names in elf.section_data(library, [".dynstr"]):
        return _FRAMEWORK in names or b"OpDefBuilder" in names
    return bool(names_in(library, [_FRAMEWORK.decode()]))  # A damaged file has no sections.


def _distributions(folder: Path) -> Iterator[pip.Distribution]:
    with suppress(OSError):
        for metadata in sorted(folder.glob("*-*.dist-info")):
            name, _, version = metadata.stem.partition("-")
            yield pip.Distribution(pip.canonical(name), version, metadata)


def _is_module_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _is_generated(stub: Path) -> bool:
    module = stub.with_suffix(".py")
    with suppress(OSError):
        return module.is_file() and outputs.is_module(stub)
    return False


def _files(top: Path, name: PurePath, pruned: Collection[Path]) -> Iterator[tuple[Path, PurePath]]:
    """Yield each stub and shared library below a folder: its real path, and its importable path."""
    seen = set()
    skipped = set(map(str, pruned))
    for folder, subfolders, entries in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        is_top = folder == str(top)
        if real in seen or (
            not is_top and (real in skipped or _is_no_package(subfolders, entries))
        ):
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(each for each in subfolders if not each.startswith((".", "__pyc")))
        for entry in sorted(entries):
            if entry.endswith(".pyi") or _SHARED_LIBRARY.fullmatch(entry):
                yield Path(real, entry).resolve(), name / os.path.relpath(folder, top) / entry


def _is_no_package(subfolders: Collection[str], entries: Collection[str]) -> bool:
    """Recognise a Python environment or opbuild's output folder, as in a project on PYTHONPATH."""
    if not ENVIRONMENT_MARKERS.isdisjoint([*subfolders, *entries]):
        return True
    has_record = any(entry.endswith(RECORD_SUFFIX) for entry in entries)
    return has_record and "python" in subfolders and "__init__.py" not in entries
