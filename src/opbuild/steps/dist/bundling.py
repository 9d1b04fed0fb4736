"""Makes a variant's libraries find their shared dependencies once the wheel of ops is installed."""

import glob
import hashlib
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.engine.api import Job
from opbuild.steps.dist.dependencies import Dependencies, DependencyFinder
from opbuild.steps.dist.external import ExternalFolders
from opbuild.tools.cxx import elf
from opbuild.tools.python import manylinux
from opbuild.tools.python.own_tools import PackagingTools
from opbuild.tools.python.unpacked_wheel import UnpackedWheel

_DIGEST_LENGTH = 8


@dataclass
class Bundler:
    """Prepares a variant's libraries for auditwheel, which bundles their shared dependencies."""

    finder: DependencyFinder
    external_folders: ExternalFolders
    tools: PackagingTools
    job: Job
    folder: Path
    """Receives each shared library to bundle, under the name that its dependents load it by."""
    excluded: set[str] = field(default_factory=set)
    """Patterns for the names of the libraries that must not be copied into the wheel."""
    carried: dict[str, Path] = field(default_factory=dict)
    """The files in `folder` that the wheel will carry, by name."""
    external: dict[str, Path | None] = field(default_factory=dict)
    """The libraries that the wheel's users install, each with its path in this build."""
    _run_paths: dict[Path, list[str]] = field(default_factory=dict)
    """The folders to add to each library's run path, by the library's path in the wheel."""

    def prepare(self, copies: Mapping[Path, Path], wheel: UnpackedWheel) -> None:
        """`copies` maps each built library to its copy in `wheel`."""
        self.excluded.update(self.finder.provided_patterns, self.finder.external)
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
            for outside in self._folders_outside(found):
                in_site = _from_origin(wheel.folder / outside, copy)
                folders.append(str(outside) if outside.is_absolute() else in_site)
            self._run_paths[copy.relative_to(wheel.folder)] = folders

            left_out = [*found.provided, *found.external, *new_names.values()]
            self.excluded.update(map(glob.escape, left_out))
            self.external |= found.external
            for name, path in found.carried.items():
                self._stage(name, path, new_names)
                if name not in manylinux.system_libraries():
                    self.carried[name] = self.folder / name
            self._remove_local_paths(copy, new_names)

    def copy_dependencies(self, wheel: UnpackedWheel) -> None:
        """Put the dependencies where auditwheel would. It does that only for a manylinux wheel."""
        libraries_folder = wheel.folder / f"{wheel.name}.libs"
        new_names, added = {}, []
        for name, staged in self.carried.items():
            # The loader takes any loaded library with the right name, so make the name unique.
            stem, dot, suffix = name.partition(".")
            digest = hashlib.sha256(staged.read_bytes()).hexdigest()[:_DIGEST_LENGTH]
            new_names[name] = f"{stem}-{digest}{dot}{suffix}"
            added.append(libraries_folder / new_names[name])
            wheel.add(added[-1], staged)
            self.tools.set_soname(added[-1], new_names[name])
        for library in [*added, *(wheel.folder / member for member in self._run_paths)]:
            if renamed := _renamed_dependencies(library, new_names):
                for old, new in renamed.items():
                    self.tools.replace_needed(library, old, new)
                self.tools.extend_run_path(library, [_from_origin(libraries_folder, library)])

    def add_run_paths(self, wheel: UnpackedWheel) -> None:
        """Call this after auditwheel has run, because it removes some folders from a run path."""
        for member, folders in self._run_paths.items():
            self.tools.extend_run_path(wheel.folder / member, folders)

    def _folders_outside(self, found: Dependencies) -> list[Path]:
        """Return the folders in which to look for the dependencies that the wheel leaves out."""
        left_out = dict(found.external)
        if self.external_folders.is_for_this_machine:
            # A wheel never carries libz and similar, but this machine may have them only elsewhere.
            names = sorted(manylinux.system_libraries().intersection(found.carried))
            left_out |= {name: found.carried[name] for name in names}
        folders = []
        for name, path in left_out.items():
            folders += self.external_folders.folders_for(name, path)
        return folders

    def _stage(self, name: str, path: Path, new_names: Mapping[str, str]) -> None:
        """Put a library in the folder that auditwheel searches first, with local paths removed."""
        staged = self.folder / name
        if os.path.lexists(staged):
            return
        if self.tools.run_path(path) or _portable_names(path, new_names):
            self.job.gate.copy(path, staged, mode=0o755)
            self._remove_local_paths(staged, new_names)
        else:
            self.job.gate.link(staged, path)

    def _remove_local_paths(self, library: Path, new_names: Mapping[str, str]) -> None:
        """Remove the build machine's folders from a library's run path and dependency names."""
        if self.tools.run_path(library):
            self.tools.blank_run_path(library)
        for spelling, name in _portable_names(library, new_names).items():
            self.tools.replace_needed(library, spelling, name)
            if "/" in spelling:
                self._blank_folder(library, spelling)

    def _blank_folder(self, library: Path, spelling: str) -> None:
        """Overwrite the folder in the old dependency path that patchelf leaves in a library."""
        # Keep the file name, because the string table may share those bytes with a symbol.
        folder, _, name = os.fsencode(spelling).rpartition(b"/")
        old, new = b"%s/%s\0" % (folder, name), b"%s/%s\0" % (b"X" * len(folder), name)
        self.job.gate.write(library, library.read_bytes().replace(old, new, 1))


def _portable_names(library: Path, new_names: Mapping[str, str]) -> dict[str, str]:
    """Return `_renamed_dependencies`, and the file name of each other dependency that is a path."""
    file_names = {spelling: Path(spelling).name for spelling in elf.needed(library)}
    return _renamed_dependencies(library, {**file_names, **new_names})


def _renamed_dependencies(library: Path, new_names: Mapping[str, str]) -> dict[str, str]:
    """Return the new name of each dependency whose name changes."""
    names = {old: new_names.get(old, old) for old in elf.needed(library)}
    return {old: new for old, new in names.items() if old != new}


def _from_origin(folder: Path, library: Path) -> str:
    """Return the entry of a library's run path that leads to `folder`."""
    relative = os.path.relpath(folder, library.parent)
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"
