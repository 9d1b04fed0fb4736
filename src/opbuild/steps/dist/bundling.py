"""Making the libraries in a wheel find the shared libraries that they need, away from here."""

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

# auditwheel reads the wheel's tag from what is asked of these, so it must be left to see them.
_OF_EVERY_LINUX = re.compile(r"(lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so|ld-linux|ld64).*")
_NEVER_CARRIED = ("libtensorflow_framework.so*", "libcuda.so*", "libnvidia-*")


@dataclass
class Bundler:
    """Prepares one variant's libraries for auditwheel, which copies and renames the rest."""

    tensorflow: TensorFlow
    tools: PackagingTools
    job: Job
    folder: Path
    """Gets each library that is to be carried, under the name by which it is needed."""
    excluded: set[str] = field(default_factory=lambda: set(_NEVER_CARRIED))
    """The libraries that the running TensorFlow or the GPU's driver provides."""

    def prepare(self, places: Mapping[Path, Path]) -> None:
        """`places` has, for each library that was built, its copy in the wheel."""
        framework = self.tensorflow.folder / versions.framework_name(self.tensorflow)
        self.excluded.update(self._dependencies(framework))
        for built, copy in places.items():
            for name, path in self._dependencies(built).items():
                if path.resolve().is_relative_to(self.tensorflow.folder.resolve()):
                    self.excluded.add(name)
                elif name not in self.excluded:
                    self._offer(name, path)
            self._detach(copy)

    def _dependencies(self, library: Path) -> dict[str, Path]:
        """Return what the loader brings in with a library, but for what every Linux has."""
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
            if path and not _OF_EVERY_LINUX.fullmatch(name):
                found[name] = world.path(path)
        return found

    def _offer(self, name: str, path: Path) -> None:
        """Put a library where auditwheel looks first, without any path of this machine."""
        offered = self.folder / name
        if os.path.lexists(offered):
            return
        if self.tools.run_path(path) or self._needed_by_path(path):
            self.job.gate.copy(path, offered, mode=0o755)
            self._detach(offered)
        else:
            self.job.gate.link(offered, path)

    def _detach(self, library: Path) -> None:
        """Take out of a copy what ties it to the folders in which it was built."""
        if self.tools.run_path(library):
            self.tools.blank_run_path(library)
        for spelling in self._needed_by_path(library):
            self.tools.replace_needed(library, spelling, Path(spelling).name)
            self._blank_folder(library, spelling)

    def _blank_folder(self, library: Path, spelling: str) -> None:
        """Overwrite the folder in a name that patchelf left behind. Symbols may share its end."""
        folder, _, name = os.fsencode(spelling).rpartition(b"/")
        old, new = b"%s/%s\0" % (folder, name), b"%s/%s\0" % (b"X" * len(folder), name)
        self.job.gate.write(library, library.read_bytes().replace(old, new, 1))

    def _needed_by_path(self, library: Path) -> list[str]:
        """Return the libraries that have no soname, and that were linked by their paths."""
        return [spelling for spelling in elf.read(library).needed if "/" in spelling]
