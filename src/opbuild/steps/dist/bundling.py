"""Makes a variant's libraries find their shared dependencies once the wheel of ops is installed."""

import glob
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.engine.api import Job
from opbuild.steps.dist.dependencies import DependencyFinder
from opbuild.tools.cxx import elf
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel


@dataclass
class Bundler:
    """Prepares a variant's libraries for auditwheel, which bundles their shared dependencies."""

    finder: DependencyFinder
    tools: PackagingTools
    job: Job
    folder: Path
    """Receives each shared library to bundle, under the name that its dependents load it by."""
    excluded: set[str] = field(default_factory=set)
    """Patterns for the names of the libraries that must not be copied into the wheel."""
    _run_paths: dict[Path, list[str]] = field(default_factory=dict)
    """The folders to add to each library's run path, by the library's path in the wheel."""

    def prepare(self, copies: Mapping[Path, Path], wheel: UnpackedWheel) -> None:
        """`copies` maps each built library to its copy in `wheel`."""
        self.excluded |= self.finder.provided_patterns
        file_names = Counter(copy.name for copy in copies.values())
        for built, copy in copies.items():
            found = self.finder.dependencies_of(built)
            # A second copy of an op library would register its ops again, so use the shipped one.
            new_names, folders = {}, []
            for spelling, sibling in found.siblings.items():
                folder = _from_origin(sibling.parent, copy)
                folders.append(folder)
                is_ambiguous = file_names[sibling.name] > 1
                new_names[spelling] = f"{folder}/{sibling.name}" if is_ambiguous else sibling.name
            self.excluded.update(map(glob.escape, [*found.provided, *new_names.values()]))
            self._run_paths[copy.relative_to(wheel.folder)] = folders
            for name, path in found.carried.items():
                self._stage(name, path, new_names)
            self._remove_local_paths(copy, new_names)

    def add_run_paths(self, wheel: UnpackedWheel) -> None:
        """Call this after auditwheel has run, because it removes some folders from a run path."""
        for member, folders in self._run_paths.items():
            self.tools.extend_run_path(wheel.folder / member, folders)

    def _stage(self, name: str, path: Path, new_names: Mapping[str, str]) -> None:
        """Put a library in the folder that auditwheel searches first, with local paths removed."""
        staged = self.folder / name
        if os.path.lexists(staged):
            return
        if self.tools.run_path(path) or _renamed_dependencies(path, new_names):
            self.job.gate.copy(path, staged, mode=0o755)
            self._remove_local_paths(staged, new_names)
        else:
            self.job.gate.link(staged, path)

    def _remove_local_paths(self, library: Path, new_names: Mapping[str, str]) -> None:
        """Remove the build machine's folders from a library's run path and dependency names."""
        if self.tools.run_path(library):
            self.tools.blank_run_path(library)
        for spelling, name in _renamed_dependencies(library, new_names).items():
            self.tools.replace_needed(library, spelling, name)
            if "/" in spelling:
                self._blank_folder(library, spelling)

    def _blank_folder(self, library: Path, spelling: str) -> None:
        """Overwrite the folder in the old dependency path that patchelf leaves in a library."""
        # Keep the file name, because the string table may share those bytes with a symbol.
        folder, _, name = os.fsencode(spelling).rpartition(b"/")
        old, new = b"%s/%s\0" % (folder, name), b"%s/%s\0" % (b"X" * len(folder), name)
        self.job.gate.write(library, library.read_bytes().replace(old, new, 1))


def _renamed_dependencies(library: Path, new_names: Mapping[str, str]) -> dict[str, str]:
    """Return the new name of each dependency whose name changes. A path loses its folder."""
    names = {old: new_names.get(old, Path(old).name) for old in elf.needed(library)}
    return {old: new for old, new in names.items() if old != new}


def _from_origin(folder: Path, library: Path) -> str:
    """Return the entry of a library's run path that leads to `folder`."""
    relative = os.path.relpath(folder, library.parent)
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"
