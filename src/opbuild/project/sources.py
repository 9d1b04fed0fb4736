"""The C, C++ and CUDA files that one table of the config compiles."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from opbuild.config.load import ConfigOrigin
from opbuild.config.schema import CodeTable, Config, HelperTable
from opbuild.engine.api import Folder, World
from opbuild.engine.records import file_name
from opbuild.model import Failure, Finding
from opbuild.project import placeholders
from opbuild.project.layout import Layout
from opbuild.tf.ownership import TreeOp
from opbuild.tools.cxx import sourcefile

_KEYS_WITH_PLACEHOLDERS = (
    "include_dirs",
    "defines",
    "copts",
    "nvcc_flags",
    "linkopts",
    "libs",
    "lib_dirs",
)


@dataclass(frozen=True)
class Scope:
    """What all of a project's source sets have in common."""

    config: Config
    origin: ConfigOrigin
    layout: Layout
    world: World
    hidden: Sequence[Path]
    """Folders whose files no pattern matches."""
    tree: Path | None
    """The project's TensorFlow tree, in which sources may lie."""

    @property
    def with_cuda(self) -> bool:
        return self.config.cuda.enabled

    @cached_property
    def helpers(self) -> dict[str, "SourceSet"]:
        tables = self.config.helpers.items()
        return {name: SourceSet("helpers", name, table, self) for name, table in tables}

    @cached_property
    def generated(self) -> set[Path]:
        """The outputs that the generators declare."""
        tables = self.config.generate.values()
        return {self.path(name) for table in tables for name in table.outputs}

    @cached_property
    def moved(self) -> dict[Path, Path]:
        """Maps each library's configured path to its path in this variant or profile."""
        if self.layout.is_plain:
            return {}
        paths = {}
        for name, table in self.config.ops.items():
            if table.sources or table.target:
                configured = self.layout.configured_library_path(name, table.output)
                paths[configured] = self.layout.library_path(name, table.output)
        return paths

    def with_helpers(self, tables: dict[str, HelperTable]) -> "Scope":
        return replace(self, config=self.config.model_copy(update={"helpers": tables}))

    def path(self, text: str) -> Path:
        """Return the path that some text in `sources`, `inputs` or `outputs` stands for."""
        return self.layout.path(self._fill(text))

    def is_generated(self, path: Path) -> bool:
        return path in self.generated or path.is_relative_to(self.layout.generated_dir)

    def may_be_generated(self, pattern: str) -> bool:
        """Return whether a pattern that matches nothing may do so once the generators have run."""
        if not self.generated:
            return False
        return glob.has_magic(pattern) or self.is_generated(self.path(pattern))

    def expand(self, patterns: Iterable[str]) -> list[Path]:
        """Return what the patterns match, each path once. A file's own name is no pattern."""
        paths = []
        for pattern in map(self._fill, patterns):
            literal = self.layout.path(pattern)
            if self.world.exists(literal):
                paths.append(literal)
            else:
                paths += self.world.glob(os.path.expanduser(pattern), self.layout.root)  # noqa: PTH111
        return list(dict.fromkeys(paths))

    def _fill(self, text: str) -> str:
        return placeholders.fill(text, {"generated": self.layout.generated})


@dataclass(frozen=True, eq=False)
class SourceSet:
    """The sources of one table, which are all compiled with the same flags."""

    kind: Literal["ops", "helpers"]
    name: str
    table: CodeTable
    scope: Scope

    @property
    def label(self) -> str:
        """A name that no other source set has, although a helper may be named like a library."""
        if self.kind == "helpers":
            return f"helper:{self.name}"
        return self.name

    @property
    def step_name(self) -> str:
        """The name of the step that compiles it."""
        if self.kind == "helpers":
            return self.label
        return f"op:{self.name}"

    @property
    def objects_dir(self) -> Path:
        return self.scope.layout.objects_dir / file_name(self.label)

    @property
    def archive(self) -> Path:
        """Where a helper's objects are gathered."""
        return self.objects_dir / "helper.a"

    @cached_property
    def helpers(self) -> list["SourceSet"]:
        """The helpers that it uses, directly or not, in link order: each before those it uses."""
        seen = set()
        used_first = []

        def visit(user: SourceSet) -> None:
            for name in reversed(user.table.uses):
                if name in self.scope.helpers and name not in seen:
                    seen.add(name)
                    visit(self.scope.helpers[name])
                    used_first.append(self.scope.helpers[name])

        visit(self)
        return list(reversed(used_first))

    def inherited(self, key: str) -> list[str]:
        """Return a key's values in its own table, and then in those of its helpers."""
        values: list[str] = []
        for code in (self, *self.helpers):
            values += getattr(code.table, key)
        return values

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

    def validate(self, *, before_generating: bool = False) -> None:
        """Raise if the table names a source that is not there."""
        scope, patterns = self.scope, self.table.sources
        awaited = []
        if before_generating:
            awaited = list(filter(scope.may_be_generated, patterns))
        for pattern in patterns:
            if glob.has_magic(pattern) or pattern in awaited:
                continue
            if not scope.world.is_file(scope.path(pattern)):
                raise self.invalid("sources", f"{pattern} is not a file in {scope.layout.root}.")
        # A helper may be all headers, or all CUDA.
        found = self.sources() if self.kind == "ops" else self.matches()
        if patterns and not (found or awaited):
            raise self.invalid("sources", f"{self.table.sources} matches no C or C++ file.")

    def warnings(self) -> Iterator[Finding]:
        """Yield a warning for each named file that is not compiled, and each idle placeholder."""
        for name in self.table.sources:
            path = self.scope.path(name)
            if not (glob.has_magic(name) or sourcefile.is_cxx(path.name)):
                fix = "Take it out. If sources are made from it, do that in a [generate] table."
                message = f"{name} is not C, C++ or CUDA by its name, so it is not compiled."
                yield self._warning("sources", message, fix)
        for key in _KEYS_WITH_PLACEHOLDERS:
            texts = getattr(self.table, key)
            for message, fix in placeholders.unfilled(texts, with_cuda=self.scope.with_cuda):
                yield self._warning(key, message, fix)

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        """Return an error that points at one of the table's keys."""
        return Failure(self.scope.origin.table_problem(self.kind, self.name, key, message, fix))

    def inputs(self) -> list[Path]:
        """Return the sources, the headers below them or in `include_dirs`, and the `libs`.

        Generated files are left out, so the answer is the same before a build as after it.
        """
        found = self._matches_with_helpers()
        folders = {path.parent for path in found}
        folders.update(map(self.scope.path, self.inherited("include_dirs")))
        for folder in sorted(folders):
            headers = Folder(
                str(folder), r"\..*", skip_marker="pyvenv.cfg", suffixes=sourcefile.HEADER_SUFFIXES
            )
            found += [folder / name for name in self.scope.world.folder(headers).digests]
        found = [path for path in found if not self.scope.is_generated(path)]
        return [*found, *self.linked_files()]

    def linked_files(self) -> list[Path]:
        """Return the files that its `libs` may stand for."""
        found = []
        for lib_dir in (".", *self.inherited("lib_dirs")):
            for lib in self.inherited("libs"):
                names = (lib.removeprefix(":"), f"lib{lib}.a", f"lib{lib}.so")
                found += [self.scope.path(os.path.join(lib_dir, name)) for name in names]  # noqa: PTH118
        return found

    def in_tree(self, tree: Path) -> TreeOp:
        """Return the part of it that lies in a TensorFlow tree."""
        include_dirs = map(self.scope.path, self.inherited("include_dirs"))
        return TreeOp(
            self.name,
            sources=self._names_below(tree, self._matches_with_helpers()),
            include_dirs=self._names_below(tree, include_dirs),
        )

    def _warning(self, key: str, message: str, fix: str) -> Finding:
        return self.scope.origin.table_problem(self.kind, self.name, key, message, fix).as_warning()

    def _matches_with_helpers(self) -> list[Path]:
        found = []
        for code in (self, *self.helpers):
            found += code.matches()
        return found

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
