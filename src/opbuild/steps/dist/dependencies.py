"""Sorts the shared libraries that an op library loads, by who provides each one after install."""

import filecmp
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from opbuild.engine.api import Job
from opbuild.model import TensorFlow
from opbuild.tf import cuda_libraries, versions
from opbuild.tools.cxx import elf

# auditwheel derives the platform tag from these libraries' symbol versions, so do not exclude them.
_SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so|ld-linux|ld64).*")
_FRAMEWORK_OR_DRIVER = ("libtensorflow_framework.so*", "libcuda.so*", "libnvidia-*")


@dataclass
class Dependencies:
    """The shared libraries that one op library loads, directly or through a carried library."""

    siblings: dict[str, Path] = field(default_factory=dict)
    """The wheel's copies of other op libraries, by the name that a dependent has recorded."""
    carried: dict[str, Path] = field(default_factory=dict)
    """The libraries to copy into the wheel, by the file name that the loader looks for."""
    external: dict[str, Path | None] = field(default_factory=dict)
    """The libraries that the wheel's users install, each with its path in this build."""
    provided: set[str] = field(default_factory=set)
    """The names of the libraries that the running TensorFlow or the GPU's driver provides."""


@dataclass
class DependencyFinder:
    tensorflow: TensorFlow
    shipped: Mapping[Path, Path]
    """Maps each of the variant's built libraries to its copy in the wheel."""
    external: Sequence[str]
    """The names and patterns in dist.external."""
    job: Job
    seen_names: set[str] = field(default_factory=set)
    """The file names of all the libraries that the loader has looked for so far."""

    @cached_property
    def provided_patterns(self) -> set[str]:
        """Patterns for the names of the libraries that every process with TensorFlow has."""
        framework = self.tensorflow.folder / versions.framework_name(self.tensorflow)
        names = {name for name in self._locate(framework) if not _SYSTEM_LIBRARY.fullmatch(name)}
        return {*_FRAMEWORK_OR_DRIVER, *names}

    def dependencies_of(self, library: Path) -> Dependencies:
        found = Dependencies()
        located = self._locate(library)
        self.seen_names.update(located)
        pending = [library]
        while pending:
            for spelling in elf.needed(pending.pop()):
                name = Path(spelling).name
                path = self.job.world.path(spelling) if _is_path(spelling) else located.get(name)
                if _SYSTEM_LIBRARY.fullmatch(name):
                    continue
                if sibling := self._sibling(name, path):
                    found.siblings[spelling] = sibling
                elif self._is_provided(name, path):
                    found.provided.add(name)
                elif cuda_libraries.pip_folders(name) or is_named_by(self.external, name):
                    found.external[name] = path
                elif path and name not in found.carried:
                    found.carried[name] = path
                    pending.append(path)
        return found

    def _locate(self, library: Path) -> dict[str, Path | None]:
        """Return where the dynamic loader finds each library that `library` loads, by file name."""
        world = self.job.world
        needed = elf.dependencies(
            library,
            [self.tensorflow.folder],
            world,
            lambda command: self.job.run(replace(command, cwd=world.root)),
        )
        return {Path(name).name: path and world.path(path) for name, path in needed.items()}

    def _sibling(self, name: str, path: Path | None) -> Path | None:
        """Return the wheel's copy of a dependency that is one of the variant's own libraries."""
        for built, copy in self.shipped.items():
            if path and path.is_file():
                # Compare contents, because Bazel links with its own copy of a target's output.
                if built.is_file() and filecmp.cmp(path, built, shallow=False):
                    return copy
            elif built.name == name:
                return copy
        return None

    def _is_provided(self, name: str, path: Path | None) -> bool:
        if path and path.resolve().is_relative_to(self.tensorflow.folder.resolve()):
            return True
        return is_named_by(self.provided_patterns, name)


def is_named_by(patterns: Iterable[str], name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _is_path(spelling: str) -> bool:
    """Return whether a dependency is recorded by its path, because it has no soname."""
    return "/" in spelling and "$" not in spelling
