"""The C, C++ and CUDA files that one table of the config compiles."""

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.config.load import Source
from opbuild.config.schema import OpTable
from opbuild.engine.folders import Folder
from opbuild.engine.records import file_name
from opbuild.engine.world import World
from opbuild.model.errors import Failure
from opbuild.project.layout import Layout
from opbuild.tf.ownership import TreeOp
from opbuild.tools.cxx import sourcefile


@dataclass(frozen=True)
class Scope:
    """What all of a project's source sets have in common."""

    origin: Source
    layout: Layout
    world: World
    with_cuda: bool
    hidden: Sequence[Path]
    """Folders whose files no pattern matches."""
    tree: Path | None
    """The project's TensorFlow tree, in which sources may lie."""

    def expand(self, patterns: Iterable[str]) -> list[Path]:
        """Return what the patterns match, each path once. A file's own name is no pattern."""
        paths = []
        for pattern in patterns:
            literal = self.layout.path(pattern)
            if self.world.exists(literal):
                paths.append(literal)
            else:
                paths += self.world.glob(os.path.expanduser(pattern), self.layout.root)  # noqa: PTH111
        return list(dict.fromkeys(paths))


@dataclass(frozen=True, eq=False)
class SourceSet:
    """The sources of one table, which are all compiled with the same flags."""

    name: str
    table: OpTable
    scope: Scope

    @property
    def objects_dir(self) -> Path:
        return self.scope.layout.objects_dir / file_name(self.name)

    def matches(self) -> list[Path]:
        """Return every file that `sources` names now, headers included."""
        scope = self.scope
        left_out = [*scope.hidden, *scope.expand(self.table.exclude)]
        return [
            path
            for path in scope.expand(self.table.sources)
            if scope.world.is_file(path) and not any(map(path.is_relative_to, left_out))
        ]

    def sources(self) -> list[Path]:
        """Return the files to compile."""
        return [path for path in self.matches() if self._is_compiled(path)]

    def validate(self) -> None:
        """Raise if the table names a source that is not there."""
        layout, world = self.scope.layout, self.scope.world
        for pattern in self.table.sources:
            if not glob.has_magic(pattern) and not world.is_file(layout.path(pattern)):
                raise self.invalid("sources", f"{pattern} is not a file in {layout.root}.")
        if not self.sources():
            raise self.invalid("sources", f"{self.table.sources} matches no C or C++ file.")

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        """Return an error that points at one of the table's keys."""
        return Failure(self.scope.origin.table_problem("ops", self.name, key, message, fix))

    def inputs(self) -> list[Path]:
        """Return the sources, the headers below them or in `include_dirs`, and the `libs`."""
        found = self.matches()
        folders = {path.parent for path in found}
        folders.update(map(self.scope.layout.path, self.table.include_dirs))
        for folder in sorted(folders):
            headers = Folder(
                str(folder), r"\..*", skip_marker="pyvenv.cfg", suffixes=sourcefile.HEADER_SUFFIXES
            )
            found += [folder / name for name in self.scope.world.folder(headers).digests]
        return [*found, *self.linked_files()]

    def linked_files(self) -> list[Path]:
        """Return the files that its `libs` may stand for."""
        found = []
        for lib_dir in (".", *self.table.lib_dirs):
            for lib in self.table.libs:
                names = (lib.removeprefix(":"), f"lib{lib}.a", f"lib{lib}.so")
                found += [self.scope.layout.path(os.path.join(lib_dir, name)) for name in names]  # noqa: PTH118
        return found

    def in_tree(self, tree: Path) -> TreeOp:
        """Return the part of it that lies in a TensorFlow tree."""
        include_dirs = map(self.scope.layout.path, self.table.include_dirs)
        return TreeOp(
            self.name,
            sources=self._names_below(tree, self.matches()),
            include_dirs=self._names_below(tree, include_dirs),
        )

    def _is_compiled(self, path: Path) -> bool:
        if sourcefile.is_cuda(path):
            return self.scope.with_cuda
        return path.suffix in sourcefile.SOURCE_SUFFIXES

    def _names_below(self, tree: Path, paths: Iterable[Path]) -> tuple[str, ...]:
        names = []
        for path in paths:
            real = self.scope.world.resolve(path.parent) / path.name
            if real.is_relative_to(tree):
                names.append(str(real.relative_to(tree)))
        return tuple(names)
