"""A copy of the project in which a test finds the installed wheel, and nothing that was built."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.api import Gate
from opbuild.project.packages import package_roots
from opbuild.tools.python import uses
from opbuild.tools.python.venv import ENVIRONMENT_MARKERS

_SCRIPT_SUFFIXES = (".py", ".sh")
_LEVELS_ABOVE = 2
_LARGEST_SCRIPT = 1 << 20


@dataclass(frozen=True)
class Stage:
    """Scripts are copied, since Python imports from a script's real folder. The rest is linked."""

    root: Path
    scratch: Path
    """An empty folder."""
    site: Path
    """Where the wheel is installed."""
    top_names: Collection[str]
    """The wheel's packages and modules. Each takes the place of the project's own."""
    hidden: Collection[Path]
    whole: Collection[Path]
    """Large folders that are linked without a look inside."""
    named: Collection[Path]
    """The files that the test's command names."""

    @property
    def folder(self) -> Path:
        """The copy of the project's folder."""
        return self.scratch.joinpath(*self.root.parts[1:][-_LEVELS_ABOVE:])

    def fill(self, links: Mapping[Path, Path]) -> None:
        """`links` has, for some hidden files, the installed file to put in their place."""
        self.folder.mkdir(parents=True)
        self._copy_folder(self.root)
        self._link_neighbours()
        for path, installed in links.items():
            if path.is_relative_to(self.root) and not os.path.lexists(self.place_of(path)):
                self._gate.link(self.place_of(path), installed)

    def place_of(self, path: Path) -> Path:
        return self.folder / path.relative_to(self.root)

    def _copy_folder(self, folder: Path) -> None:
        for path in folder.iterdir():
            place = self.place_of(path)
            if self._is_in_the_wheel(path):
                self._add_tests(path)
                self._gate.link(place, self.site / path.name)
            elif path in self.hidden or path.name == "__pycache__":
                continue
            elif path.is_symlink() and path.resolve().is_relative_to(self.root):
                self._gate.link(place, self.place_of(path.resolve()))
            elif _is_script(path):
                self._gate.copy(path, place, path.stat().st_mode & 0o777)
            elif self._must_be_opened(path):
                self._copy_folder(path)
            else:
                self._gate.link(place, path)

    def _link_neighbours(self) -> None:
        """Let a test reach what lies beside the project, such as ../data in a larger repository."""
        above = zip(self.root.parents[:_LEVELS_ABOVE], self.folder.parents, strict=False)
        for real, copy in above:
            for path in real.glob("*"):
                if not (self.root.is_relative_to(path) or os.path.lexists(copy / path.name)):
                    self._gate.link(copy / path.name, path)

    def _is_in_the_wheel(self, path: Path) -> bool:
        if path.name not in self.top_names:
            return False
        if path.parent in package_roots(self.root):
            return True
        own, installed = path / "__init__.py", self.site / path.name / "__init__.py"
        is_a_top_package = own.is_file() and not (path.parent / "__init__.py").exists()
        return is_a_top_package and files.read_text(own) == files.read_text(installed)

    def _add_tests(self, package: Path) -> None:
        """Put the tests that lie in a package, and that the wheel lacks, into the installed one."""
        for path in package.rglob("*"):
            name = path.relative_to(package.parent)
            is_wanted = (uses.is_test(name) or path in self.named) and path.suffix != ".pyc"
            if is_wanted and path.is_file() and not (self.site / name).exists():
                self._gate.copy(path, self.site / name, path.stat().st_mode & 0o777)

    def _must_be_opened(self, path: Path) -> bool:
        """Return whether a folder has scripts or hidden files in it."""
        if path.is_symlink() or not path.is_dir() or path.name == ".git" or path in self.whole:
            return False
        if any((path / marker).exists() for marker in ENVIRONMENT_MARKERS):
            return False
        if any(hidden.is_relative_to(path) for hidden in self.hidden):
            return True
        return any(name.endswith(_SCRIPT_SUFFIXES) for *_, names in os.walk(path) for name in names)

    @cached_property
    def _gate(self) -> Gate:
        return Gate([self.scratch, self.site])


def _is_script(path: Path) -> bool:
    if not path.is_file():
        return False
    is_small_program = os.access(path, os.X_OK) and path.stat().st_size <= _LARGEST_SCRIPT
    return path.name.endswith(_SCRIPT_SUFFIXES) or is_small_program
