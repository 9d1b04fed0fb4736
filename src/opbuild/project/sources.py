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

KEYS_WITH_PLACEHOLDERS = (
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
    """The project-wide settings that all source sets and generators share."""

    config: Config
    origin: ConfigOrigin
    layout: Layout
    world: World
    hidden: Sequence[Path]
    """Folders that `sources` patterns never match: the venvs that opbuild made."""
    tree: Path | None
    """The root of the TensorFlow source tree, if there is one. It may contain op sources."""

    @property
    def with_cuda(self) -> bool:
        return self.config.cuda.enabled

    @cached_property
    def helpers(self) -> dict[str, "SourceSet"]:
        tables = self.config.helpers.items()
        return {name: SourceSet("helpers", name, table, self) for name, table in tables}

    @cached_property
    def generated(self) -> set[Path]:
        """The output files that the generators declare."""
        tables = self.config.generate.values()
        return {self.path(name) for table in tables for name in table.outputs}

    @cached_property
    def library_paths(self) -> dict[Path, Path]:
        """Maps each library's configured path to its path in this variant or profile."""
        paths = {}
        for name, table in self.config.ops.items():
            if table.sources or table.target:
                configured = self.layout.configured_library_path(name, table.output)
                paths[configured] = self.layout.library_path(name, table.output)
        return paths

    def with_helpers(self, tables: dict[str, HelperTable]) -> "Scope":
        return replace(self, config=self.config.model_copy(update={"helpers": tables}))

    def path(self, text: str) -> Path:
        """Resolve a path from `sources`, `inputs` or `outputs`, replacing `{generated}`."""
        return self.layout.path(self._fill(text))

    def is_generated(self, path: Path) -> bool:
        return path in self.generated or path.is_relative_to(self.layout.generated_dir)

    def may_be_generated(self, pattern: str) -> bool:
        """Return whether a pattern with no match yet could match a file that a generator writes."""
        if not self.generated:
            return False
        return glob.has_magic(pattern) or self.is_generated(self.path(pattern))

    def expand(self, patterns: Iterable[str]) -> list[Path]:
        """Expand glob patterns, without duplicates. An existing path is taken literally."""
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
        """A unique name. [helpers.X] gets a prefix, since there may be an [ops.X] too."""
        if self.kind == "helpers":
            return f"helper:{self.name}"
        return self.name

    @property
    def step_name(self) -> str:
        if self.kind == "helpers":
            return self.label
        return f"op:{self.name}"

    @property
    def objects_dir(self) -> Path:
        return self.scope.layout.objects_dir / file_name(self.label)

    @property
    def archive(self) -> Path:
        """The static library that contains a helper's object files."""
        return self.objects_dir / "helper.a"

    @cached_property
    def helpers(self) -> list["SourceSet"]:
        """All direct and indirect helpers in link order: each comes before its dependencies."""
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
        """Return the values of `key` in this table, followed by the values in its helpers."""
        values: list[str] = []
        for code in (self, *self.helpers):
            values += getattr(code.table, key)
        return values

    def matches(self) -> list[Path]:
        """Return the existing files that `sources` matches, including headers."""
        scope = self.scope
        left_out = [*scope.hidden, *scope.expand(self.table.exclude)]
        return [
            path
            for path in scope.expand(self.table.sources)
            if scope.world.is_file(path) and not any(map(path.is_relative_to, left_out))
        ]

    def sources(self) -> list[Path]:
        """Return the files to compile: no headers, and CUDA sources only if CUDA is on."""
        return [path for path in self.matches() if self._is_compiled(path)]

    def validate(self, *, before_generating: bool = False) -> None:
        """Raise if the table names a source file that does not exist."""
        scope, patterns = self.scope, self.table.sources
        awaited = []
        if before_generating:
            awaited = list(filter(scope.may_be_generated, patterns))
        for pattern in patterns:
            if glob.has_magic(pattern) or pattern in awaited:
                continue
            if not scope.world.is_file(scope.path(pattern)):
                raise self.invalid("sources", f"{pattern} is not a file in {scope.layout.root}.")
        # A helper may consist only of headers, or only of CUDA sources.
        found = self.sources() if self.kind == "ops" else self.matches()
        if patterns and not (found or awaited):
            raise self.invalid("sources", f"{self.table.sources} matches no C or C++ file.")

    def warnings(self) -> Iterator[Finding]:
        """Warn of listed files that are not compiled, and of placeholders that stay unfilled."""
        for name in self.table.sources:
            path = self.scope.path(name)
            if not (glob.has_magic(name) or sourcefile.is_cxx(path.name)):
                fix = "Remove the file from `sources`. To generate code from it, use [generate]."
                message = f"{name} has no C, C++ or CUDA suffix, so it is not compiled."
                yield self._warning("sources", message, fix)
        for key in KEYS_WITH_PLACEHOLDERS:
            texts = getattr(self.table, key)
            for message, fix in placeholders.unfilled(texts, with_cuda=self.scope.with_cuda):
                yield self._warning(key, message, fix)

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        """Return a config error located at `key` in this table."""
        return Failure(self.scope.origin.table_problem(self.kind, self.name, key, message, fix))

    def inputs(self) -> list[Path]:
        """Return the sources, the headers in their folders or in `include_dirs`, and the `libs`.

        Generated files are left out, so the result is the same before and after a build.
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
        """Return every path that an entry of `libs` could refer to."""
        found = []
        for lib_dir in (".", *self.inherited("lib_dirs")):
            for lib in self.inherited("libs"):
                names = (lib.removeprefix(":"), f"lib{lib}.a", f"lib{lib}.so")
                found += [self.scope.path(os.path.join(lib_dir, name)) for name in names]  # noqa: PTH118
        return found

    def in_tree(self, tree: Path) -> TreeOp:
        """Return the sources and include folders that are inside a TensorFlow tree."""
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
