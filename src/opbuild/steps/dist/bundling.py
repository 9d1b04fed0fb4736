"""Chooses the shared libraries that the wheel of ops carries, for auditwheel to copy in."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from opbuild.engine.api import Job
from opbuild.model import TensorFlow
from opbuild.tf import versions
from opbuild.tools.cxx import elf
from opbuild.tools.python.own_tools import PackagingTools

# auditwheel derives the platform tag from these libraries' symbol versions, so do not exclude them.
_SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so|ld-linux|ld64).*")
_NEVER_BUNDLED = ("libtensorflow_framework.so*", "libcuda.so*", "libnvidia-*")


@dataclass
class Bundler:
    """Prepares a variant's libraries for auditwheel, which bundles their shared dependencies."""

    tensorflow: TensorFlow
    tools: PackagingTools
    job: Job
    folder: Path
    """Receives each shared library to bundle, under the name that its dependents load it by."""
    excluded: set[str] = field(default_factory=lambda: set(_NEVER_BUNDLED))
    """The libraries that the running TensorFlow or the GPU's driver provides."""

    def prepare(self, copies: Mapping[Path, Path]) -> None:
        """`copies` maps each built library to its copy in the wheel."""
        framework = self.tensorflow.folder / versions.framework_name(self.tensorflow)
        self.excluded.update(self._dependencies(framework))
        for built, copy in copies.items():
            for name, path in self._dependencies(built).items():
                if path.resolve().is_relative_to(self.tensorflow.folder.resolve()):
                    self.excluded.add(name)
                elif name not in self.excluded:
                    self._stage(name, path)
            self._remove_local_paths(copy)

    def _dependencies(self, library: Path) -> dict[str, Path]:
        """Return the shared libraries that `library` loads, except those on every Linux system."""
        world = self.job.world
        needed = elf.dependencies(
            library,
            [self.tensorflow.folder],
            world,
            lambda command: self.job.run(replace(command, cwd=world.root)),
        )
        found = {}
        for spelling, path in needed.items():
            name = Path(spelling).name
            if path and not _SYSTEM_LIBRARY.fullmatch(name):
                found[name] = world.path(path)
        return found

    def _stage(self, name: str, path: Path) -> None:
        """Put a library in the folder that auditwheel searches first, with local paths removed."""
        staged = self.folder / name
        if os.path.lexists(staged):
            return
        if self.tools.run_path(path) or self._needed_by_path(path):
            self.job.gate.copy(path, staged, mode=0o755)
            self._remove_local_paths(staged)
        else:
            self.job.gate.link(staged, path)

    def _remove_local_paths(self, library: Path) -> None:
        """Remove the build machine's folders from a library's run path and dependency names."""
        if self.tools.run_path(library):
            self.tools.blank_run_path(library)
        for spelling in self._needed_by_path(library):
            self.tools.replace_needed(library, spelling, Path(spelling).name)
            self._blank_folder(library, spelling)

    def _blank_folder(self, library: Path, spelling: str) -> None:
        """Overwrite the folder in the old dependency path that patchelf leaves in a library."""
        # Keep the file name, because the string table may share those bytes with a symbol.
        folder, _, name = os.fsencode(spelling).rpartition(b"/")
        old, new = b"%s/%s\0" % (folder, name), b"%s/%s\0" % (b"X" * len(folder), name)
        self.job.gate.write(library, library.read_bytes().replace(old, new, 1))

    def _needed_by_path(self, library: Path) -> list[str]:
        """Return the dependencies that are recorded by path, because they have no soname."""
        return [spelling for spelling in elf.read(library).needed if "/" in spelling]
