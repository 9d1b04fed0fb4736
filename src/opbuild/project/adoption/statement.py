"""What a project's own build and Python files say of its libraries."""

import glob
import posixpath
from collections.abc import Iterable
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
    """The names that the file takes from it, or may take."""


@dataclass
class Statements:
    built: list[BuiltLibrary] = field(default_factory=list)
    loaded: list[LoadedLibrary] = field(default_factory=list)
    libs: list[str] = field(default_factory=list)
    """The names for -l that any build file links with."""
    defines: list[str] = field(default_factory=list)
    """The macros that any build file defines, as for -D."""

    def add_flags(self, words: Iterable[str]) -> None:
        """Take in the -l and -D flags among a build file's words."""
        for word in words:
            if word.startswith("-l"):
                self.libs.append(word[2:])
            elif word.startswith("-D"):
                self.defines.append(word[2:])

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
