"""All of a project's C, C++ and CUDA files, including those that the config does not name.

Guesses from the files' text only decide what to try first. The compiler and the linker confirm
them.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.api import World
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx import sourcefile, symbols
from opbuild.tools.python.venv import ENVIRONMENT_MARKERS

_FOREIGN_FOLDERS = {"site-packages", "dist-packages", "node_modules", "__pycache__", "CMakeFiles"}
_OBSOLETE = re.compile(r"\b(old|bak|backup|copy|orig|deprecated|legacy|unused|obsolete|tmp)\d*\b")
_TEST = re.compile(r"(^|/)(tests?|benchmarks?)[/_.]|_((unit)?tests?|benchmark)\.")


class CxxFiles:
    """An index of the files under `root`. All names are relative to `root`."""

    def __init__(self, root: Path, below: str = "") -> None:
        self.root = root
        self._below = below
        self._linked_folders: list[str] = []
        self.text = cache(self._without_comments)
        self.headers = cache(self._find_headers)
        self._included_by = cache(self._resolve_includes)
        self._files_matching = cache(self._search)

    @cached_property
    def all_names(self) -> list[str]:
        """The names of all files, since build files and headers can have any suffix."""
        return list(self._walk())

    @cached_property
    def sources(self) -> list[str]:
        return [name for name in self.all_names if name.endswith(sourcefile.COMPILED_SUFFIXES)]

    def find(self, ending: str, near: str) -> str | None:
        """Return the file whose path ends with `ending`. If several do, prefer one near `near`."""
        named = self._by_base_name.get(posixpath.basename(ending), [])
        matches = [name for name in named if f"/{name}".endswith(f"/{ending}")]
        return min(matches, key=lambda name: likely_first(name, near), default=None)

    def locate(self, spelling: str, includer: str) -> str | None:
        """Return the -I folder that lets `#include "spelling"` find a file in the project."""
        if header := self.find(spelling, near=includer):
            return include_dir(header, spelling)
        # The name may start with "../" or the project's folder name, or go through a symlink.
        folders = [*map(str, Path(includer).parents), ".."]
        for link in self._linked_folders:
            folders += [posixpath.dirname(link) or ".", link, f"{link}/include"]
        for folder in folders:
            is_other_project = folder == ".." and not spelling.startswith(f"{self.root.name}/")
            if not is_other_project and (self.root / folder / spelling).is_file():
                return folder
        return None

    def mentions(self, source: str, pattern: str) -> bool:
        """Return whether a source, or a header that it seems to include, matches a pattern."""
        matching = self._files_matching(pattern)
        return source in matching or not matching.isdisjoint(self.headers(source))

    def may_define(self, symbol: str, near: str, among: Iterable[str]) -> list[str]:
        """Return the sources that mention a symbol. Those most likely to define it come first."""
        *qualifiers, name = symbols.name_parts(symbol)
        declared_in = {header for header in self.headers(near) if name in self.text(header)}

        def rank(source: str) -> tuple[object, ...]:
            text = self.text(source)
            return (
                not sourcefile.seems_to_define(text, name),
                not all(qualifier in text for qualifier in qualifiers[-1:]),
                declared_in.isdisjoint(self.headers(source)),
                likely_first(source, near),
            )

        word = rf"{name}\b(?<!\w{name})"  # With \b in front, the search is ten times slower.
        return sorted((source for source in among if self.mentions(source, word)), key=rank)

    def seems_to_define(self, source: str, symbol: str) -> bool:
        return sourcefile.seems_to_define(self.text(source), symbols.name_parts(symbol)[-1])

    @cached_property
    def _code(self) -> set[str]:
        """The sources, and every file that they seem to include."""
        return set(self.sources).union(*map(self.headers, self.sources))

    @cached_property
    def _by_base_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.all_names:
            names[posixpath.basename(name)].append(name)
        return names

    def _without_comments(self, name: str) -> str:
        return sourcefile.without_comments(files.read_text(self.root / name))

    def _search(self, pattern: str) -> set[str]:
        search = re.compile(pattern).search
        return {name for name in self._code if search(self.text(name))}

    def _find_headers(self, source: str) -> dict[str, str | None]:
        """Map each file that a source seems to include to the -I folder it needs, or to None."""
        found: dict[str, str | None] = {}
        pending = [source]
        while pending:
            for header, folder in self._included_by(pending.pop()).items():
                if header not in found:
                    pending.append(header)
                found[header] = found.get(header) or folder
        return found

    def _resolve_includes(self, name: str) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for include in sourcefile.includes(self.text(name)):
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(name), include.name))
            if include.is_quoted and (self.root / beside).is_file():
                found[beside] = None
            elif header := self.find(include.name, near=name):
                may_be_system_header = not include.is_quoted and "/" not in include.name
                found[header] = None if may_be_system_header else include_dir(header, include.name)
        return found

    def _walk(self) -> Iterator[str]:
        top = self.root / self._below
        for folder, subfolders, names in os.walk(top):
            here = Path(folder)
            if here != top and _is_foreign(here, {*names, *subfolders}):
                subfolders.clear()
                continue
            subfolders[:] = sorted(filter(_is_visible, set(subfolders) - _FOREIGN_FOLDERS))
            prefix = f"{here.relative_to(self.root)}/".removeprefix("./")
            # Symlinks are not followed: they usually point to Bazel's outputs or to data sets.
            links = [name for name in subfolders if (here / name).is_symlink()]
            self._linked_folders += [prefix + name for name in links if "bazel-" not in name]
            visible = sorted(filter(_is_visible, names))
            # Reading a named pipe or a device may never end.
            yield from (prefix + name for name in visible if (here / name).is_file())


def _is_foreign(folder: Path, entries: set[str]) -> bool:
    """Return whether a folder is a Python environment, CMake output or a TensorFlow source tree."""
    if "CMakeCache.txt" in entries and "CMakeLists.txt" not in entries:
        return True
    if "tensorflow" in entries and not SourceTree(folder, World(folder)).defect():
        return True
    return not entries.isdisjoint(ENVIRONMENT_MARKERS)


def include_dir(header: str, spelling: str) -> str:
    """Return the -I folder that lets `#include "spelling"` find `header`."""
    return header.removesuffix(spelling).rstrip("/") or "."


def likely_first(name: str, near: str = "") -> tuple[object, ...]:
    """Return a sort key that puts a file in real use before its backups and test copies."""
    shared_folders = len(Path(os.path.commonpath([f"/{name}", f"/{near}"])).parts)
    seems_obsolete = bool(_OBSOLETE.search(_words(name)))
    return seems_obsolete, is_named_as_test(name), -shared_folders, len(name), name


def is_named_as_test(name: str) -> bool:
    return bool(_TEST.search(name))


def _words(name: str) -> str:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _is_visible(name: str) -> bool:
    """Return whether a file is not hidden, and has a printable name that a config can contain."""
    return not name.startswith(".") and name.isprintable()
