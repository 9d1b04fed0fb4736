"""What a project's own build and Python files say of its libraries."""

import glob
import posixpath
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, eq=False)
class BuiltLibrary:
    """A shared library that one of the project's build files makes."""

    name: str
    """Its file's name, without .so."""
    sources: frozenset[str]
    target: str | None = None
    """Its label, if it is a tf_custom_op_library."""


@dataclass(frozen=True, eq=False)
class LoadedLibrary:
    """A library that one of the project's Python files passes to `load_op_library`."""

    name: str
    path: str | None
    """Where the file looks for it, if that can be told."""
    words: frozenset[str]
    """The names in that file, among which are the functions that it calls."""


@dataclass
class Statements:
    built: list[BuiltLibrary] = field(default_factory=list)
    loaded: list[LoadedLibrary] = field(default_factory=list)
    libs: list[str] = field(default_factory=list)
    """The names for -l that any build file links with."""

    def is_built(self, source: str) -> bool:
        return any(source in library.sources for library in self.built)


def library_name(path: str) -> str:
    return posixpath.basename(path).removesuffix(".so")


def expand(root: Path, folder: str, pattern: str) -> list[str]:
    """Return the files that a build file's word stands for, relative to the project."""
    path = posixpath.normpath(root / folder / pattern)
    if not path.startswith(f"{root}/"):
        return []
    return sorted(glob.glob(path.removeprefix(f"{root}/"), root_dir=root, recursive=True))  # noqa: PTH207
