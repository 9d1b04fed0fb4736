"""An [ops.NAME] table as one of three types, each of which knows its outputs and its inputs."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.config.load import Source
from opbuild.config.schema import OpTable, is_free_module_name
from opbuild.engine.folders import Folder
from opbuild.engine.gate import Output
from opbuild.engine.records import file_name
from opbuild.engine.world import World
from opbuild.model.errors import Failure
from opbuild.project import outputs
from opbuild.project.layout import Layout
from opbuild.tf import naming
from opbuild.tf.ownership import TreeOp
from opbuild.tools.bazel.buildfile import Label
from opbuild.tools.cxx import sourcefile


def default_module_name(library: str) -> str:
    """Return the name by which a library is imported: its own, in snake case."""
    name = re.sub(r"\W", "_", naming.function_name(library))
    if is_free_module_name(name):
        return name
    return f"{name}_op"


@dataclass(frozen=True, eq=False)
class Library:
    """What the three types have in common."""

    name: str
    table: OpTable
    origin: Source

    @property
    def outputs(self) -> list[Output]:
        """The files that it puts in the project."""
        return []

    @property
    def needs_current_wheel(self) -> bool:
        """Whether it is compiled into the tree or against it, and not against the install."""
        return False

    def inputs(self) -> list[Path]:
        """Return the files that it may read, as far as can be told without building it.

        Those in a Bazel workspace are left out. After a build, its record has the exact list.
        """
        return []

    def linked_files(self) -> list[Path]:
        """Return the files that its `libs` may stand for."""
        return []

    def in_tree(self, tree: Path) -> TreeOp:
        """Return the part of it that lies in a TensorFlow tree."""
        return TreeOp(self.name)

    def validate(self) -> None:
        """Raise if the table names something that is not there."""

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        """Return an error that points at one of the table's keys."""
        place = ["ops", self.name]
        if getattr(self.table, key):
            place.append(key)
        return Failure(self.origin.problem(place, f"[ops.{self.name}]: {message}", fix))


class BuiltinLibrary(Library):
    """Ops that are compiled into TensorFlow itself."""

    @property
    def needs_current_wheel(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class LoadableLibrary(Library):
    """A shared library, with the Python module through which it is imported."""

    layout: Layout

    @property
    def path(self) -> Path:
        if self.table.output:
            return self.layout.path(self.table.output)
        return self.layout.output_dir / f"{self.name}.so"

    @property
    def objects_dir(self) -> Path:
        return self.layout.objects_dir / file_name(self.name)

    @property
    def module_name(self) -> str:
        return self.table.module or default_module_name(self.name)

    @property
    def binary(self) -> Output:
        return outputs.artifact(self.path, f"Move it, or set `output` in [ops.{self.name}].")

    @property
    def record(self) -> Output:
        return outputs.build_record(self.path)

    @property
    def module(self) -> Output:
        return outputs.module(self.layout.module_dir / f"{self.module_name}.py", self.name)

    @property
    def stub(self) -> Output:
        return outputs.module(self.layout.module_dir / f"{self.module_name}.pyi", self.name)

    @property
    def outputs(self) -> list[Output]:
        return [self.binary, self.record, self.module, self.stub]


@dataclass(frozen=True, eq=False)
class TargetLibrary(LoadableLibrary):
    """A library that Bazel builds."""

    label: str
    workspace: Path
    """The user's own workspace, or else the TensorFlow tree."""

    @property
    def has_own_workspace(self) -> bool:
        return bool(self.table.workspace)

    @property
    def needs_current_wheel(self) -> bool:
        return not self.has_own_workspace

    def in_tree(self, tree: Path) -> TreeOp:
        if self.has_own_workspace:
            return TreeOp(self.name)
        return TreeOp(self.name, target=Label.parse(self.label))


@dataclass(frozen=True, eq=False)
class SourcesLibrary(LoadableLibrary):
    """A library that opbuild compiles against the installed TensorFlow."""

    world: World
    with_cuda: bool
    hidden: Sequence[Path]
    """Folders whose files no pattern matches."""
    tree: Path | None
    """The project's TensorFlow tree, in which its sources may lie."""

    def matches(self) -> list[Path]:
        """Return every file that `sources` names now, headers included."""
        left_out = [*self.hidden, *self._expand(self.table.exclude)]
        return [
            path
            for path in self._expand(self.table.sources)
            if self.world.is_file(path) and not any(map(path.is_relative_to, left_out))
        ]

    def sources(self) -> list[Path]:
        """Return the files to compile."""
        return [path for path in self.matches() if self._is_compiled(path)]

    def validate(self) -> None:
        for pattern in self.table.sources:
            if not glob.has_magic(pattern) and not self.world.is_file(self.layout.path(pattern)):
                raise self.invalid("sources", f"{pattern} is not a file in {self.layout.root}.")
        if not self.sources():
            raise self.invalid("sources", f"{self.table.sources} matches no C or C++ file.")

    def inputs(self) -> list[Path]:
        """Return the sources, the headers below them or in `include_dirs`, and the `libs`."""
        found = self.matches()
        folders = {path.parent for path in found}
        folders.update(map(self.layout.path, self.table.include_dirs))
        for folder in sorted(folders):
            headers = Folder(
                str(folder), r"\..*", skip_marker="pyvenv.cfg", suffixes=sourcefile.HEADER_SUFFIXES
            )
            found += [folder / name for name in self.world.folder(headers).digests]
        return [*found, *self.linked_files()]

    def linked_files(self) -> list[Path]:
        found = []
        for lib_dir in (".", *self.table.lib_dirs):
            for lib in self.table.libs:
                names = (lib.removeprefix(":"), f"lib{lib}.a", f"lib{lib}.so")
                found += [self.layout.path(os.path.join(lib_dir, name)) for name in names]  # noqa: PTH118
        return found

    def in_tree(self, tree: Path) -> TreeOp:
        include_dirs = map(self.layout.path, self.table.include_dirs)
        return TreeOp(
            self.name,
            sources=self._names_below(tree, self.matches()),
            include_dirs=self._names_below(tree, include_dirs),
        )

    def _is_compiled(self, path: Path) -> bool:
        if sourcefile.is_cuda(path):
            return self.with_cuda
        return path.suffix in sourcefile.SOURCE_SUFFIXES

    def _expand(self, patterns: Iterable[str]) -> list[Path]:
        """Return what the patterns match, each path once. A file's own name is no pattern."""
        paths = []
        for pattern in patterns:
            literal = self.layout.path(pattern)
            if self.world.exists(literal):
                paths.append(literal)
            else:
                paths += self.world.glob(os.path.expanduser(pattern), self.layout.root)  # noqa: PTH111
        return list(dict.fromkeys(paths))

    def _names_below(self, tree: Path, paths: Iterable[Path]) -> tuple[str, ...]:
        names = []
        for path in paths:
            real = self.world.resolve(path.parent) / path.name
            if real.is_relative_to(tree):
                names.append(str(real.relative_to(tree)))
        return tuple(names)
