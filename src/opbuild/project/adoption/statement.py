"""What a project's build files and Python files say about its libraries."""

import glob
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, eq=False)
class BuiltLibrary:
    """A shared library that one of the project's build files makes."""

    name: str
    """The library's file name, without .so."""
    sources: frozenset[str]
    target: str | None = None
    """The Bazel label, if the rule is a tf_custom_op_library."""
    module: str | None = None
    """The dotted name, if the library is an `Extension` in a package."""


@dataclass(frozen=True, eq=False)
class LoadedLibrary:
    """A library that one of the project's Python files loads."""

    name: str
    path: str | None
    """The library's path in the project, or None if the Python code does not show it."""
    attributes: frozenset[str]
    """The attribute names that the Python file may read from the loaded library."""


@dataclass
class Statements:
    """All that the project's build files and Python files state about its libraries."""

    built: list[BuiltLibrary] = field(default_factory=list)
    loaded: list[LoadedLibrary] = field(default_factory=list)
    mentioned: list[LoadedLibrary] = field(default_factory=list)
    """The libraries whose paths are passed to any function, such as the project's own loader."""
    libs: list[str] = field(default_factory=list)
    """The libraries that any build file links with, as names for -l."""
    defines: list[str] = field(default_factory=list)
    """The macros that any build file defines, as values for -D."""
    unreadable: list[str] = field(default_factory=list)
    """The Python files that call `load_op_library`, but that could not be parsed."""

    def add_flags(self, words: Iterable[str]) -> None:
        """Record the -l and -D flags among a command's arguments."""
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
    """Expand a glob from a build file in `folder`. Return paths relative to the project."""
    path = posixpath.normpath(root / folder / pattern)
    if not path.startswith(f"{root}/"):
        return []
    return sorted(glob.glob(path.removeprefix(f"{root}/"), root_dir=root, recursive=True))  # noqa: PTH207
