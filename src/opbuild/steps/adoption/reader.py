"""Runs the preprocessor to find what a source registers and which include folders it needs."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from opbuild.config.schema import CodeTable
from opbuild.diagnose import build_output
from opbuild.engine import files
from opbuild.engine.api import Completed, Job, hash_file
from opbuild.model import excerpt
from opbuild.project.adoption import reading, tables
from opbuild.project.adoption.reading import Reading
from opbuild.project.cxx_files import CxxFiles
from opbuild.project.sources import Scope, SourceSet
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.toolset import Toolset
from opbuild.tf import headers
from opbuild.tools.cxx import includes, sourcefile

_LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)
_MOST_CAUSES = 5


@dataclass(frozen=True)
class Reader:
    project: CxxFiles
    scope: Scope
    tools: Toolset
    job: Job
    _announced: set[str] = field(default_factory=set)

    def announce_failure(self, source: str, done: Completed) -> None:
        """Say at once why a source fails. The user may then prefer to stop `init`."""
        error = build_output.first_error(done.output)
        if error and error.message not in self._announced and len(self._announced) < _MOST_CAUSES:
            self._announced.add(error.message)
            self.job.announce(f"{source} does not compile: {excerpt([error.message])}")

    def read(self, source: str) -> tuple[Reading, str | None]:
        """Analyse a source. Also return its preprocessed text's digest, or None if that failed."""
        with_cuda = self.scope.with_cuda
        by_text = reading.of_text(self.project, source, with_cuda=with_cuda)
        if sourcefile.is_cuda(source) and not with_cuda:
            return by_text, None
        start = replace(
            by_text, include_dirs=(), quote_dirs=self._folders_shadowed_by_system(source)
        )
        with self.job.scratch() as scratch:
            output = scratch / "preprocessed"
            needs, missing = self._preprocess(source, start, output)
            if not output.exists():
                folders = dict.fromkeys([*needs.include_dirs, *by_text.include_dirs])
                include_dirs = [folder for folder in folders if folder not in needs.quote_dirs]
                lacks_cuda = headers.is_of_cuda(missing) and not with_cuda
                return replace(needs, include_dirs=include_dirs, lacks_cuda=lacks_cuda), None
            digest = hash_file(output)
            text, included = self._own_part(files.read_text(output))
        included.discard(source)
        found = reading.of_own_text(self.project, source, text, included, needs.include_dirs)
        found = replace(found, quote_dirs=needs.quote_dirs)
        if not with_cuda:
            found = reading.with_cuda_registrations(found, self.project.text(source))
        return found, digest

    def recipe(self, found: Reading, *, with_openmp: bool = False) -> CompileRecipe:
        """Return a compile recipe with only the include folders and macros that a source needs."""
        table = CodeTable(**tables.compile_keys([found], with_openmp=with_openmp))
        return CompileRecipe(self.tools, SourceSet("ops", "init", table, self.scope))

    def _preprocess(self, source: str, needs: Reading, output: Path) -> tuple[Reading, str]:
        """Preprocess a source. If a missing header is in the project, add its folder and retry.

        Return `needs` with the added folders, and the header that is still missing, or "". After a
        failure, `output` does not exist.
        """
        path = self.project.root / source
        while True:
            done = self.job.run(self.recipe(needs).preprocess_command(path, output))
            if done.ok:
                return needs, ""
            self.job.gate.remove(output)
            error = build_output.first_error(done.output)
            header = build_output.missing_header(error) if error else None
            if not (error and header):
                return needs, ""
            folder = self.project.locate(header, os.path.normpath(error.file))
            if not folder or folder in needs.include_dirs:
                is_for_cuda = headers.is_of_cuda(header) and not self.scope.with_cuda
                if not is_for_cuda and (needs.ops or needs.kernels) and not needs.is_program:
                    self.announce_failure(source, done)
                return needs, header
            names = [name for name in self.job.world.listing(folder) if name.endswith(".h")]
            if folder not in needs.quote_dirs and self._any_system_header(names):
                needs = replace(needs, quote_dirs=[*needs.quote_dirs, folder])
            else:
                needs = replace(needs, include_dirs=[*needs.include_dirs, folder])

    def _folders_shadowed_by_system(self, source: str) -> list[str]:
        """Return the folders of project headers named like a system header, such as "error.h"."""
        folders = []  # The preprocessor finds the system's header, so never reports these missing.
        for header, folder in self.project.headers(source).items():
            if folder and self._any_system_header([os.path.relpath(header, folder)]):
                folders.append(folder)
        return list(dict.fromkeys(folders))

    def _any_system_header(self, names: Collection[str]) -> bool:
        """Return whether the compiler's default include folders contain any of these headers."""
        for folder in self.tools.identity.toolchain.include_dirs:
            if any((folder / name).is_file() for name in names):
                return True
        return False

    def _own_part(self, preprocessed: str) -> tuple[str, set[str]]:
        """Return the preprocessed text that comes from project files, and those files' names."""
        _, *pieces = _LINE_MARKER.split(preprocessed)
        texts, names = [], set()
        for path, text in zip(pieces[::2], pieces[1::2], strict=True):
            # A header that was found through the project's root has an absolute path.
            name = self.job.world.name(os.path.normpath(path))
            if not (name.startswith(("/", "<", ".opbuild/")) or path.startswith(self._installed)):
                texts.append(text)
                names.add(name)
        return "".join(texts), names

    @cached_property
    def _installed(self) -> tuple[str, ...]:
        """The include folders of TensorFlow and the tools. They may be in the project's `.venv`."""
        recipe = CompileRecipe(self.tools, SourceSet("ops", "init", CodeTable(), self.scope))
        world = self.job.world
        users = includes.search_path(self.scope.config.build.copts, (), world.root, world)
        return tuple(f"{world.path(each)}/" for each in recipe.search_path() if each not in users)
