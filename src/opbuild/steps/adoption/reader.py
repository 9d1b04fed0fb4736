"""Asking the preprocessor what a source holds, and which include folders it needs."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.schema import CodeTable
from opbuild.diagnose import build_output
from opbuild.engine import files
from opbuild.engine.api import Job, hash_file
from opbuild.project.adoption import reading, tables
from opbuild.project.adoption.reading import Reading
from opbuild.project.cxx_files import CxxFiles
from opbuild.project.sources import Scope, SourceSet
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.toolset import Toolset
from opbuild.tf import headers
from opbuild.tools.cxx import sourcefile

_LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)


@dataclass(frozen=True)
class Reader:
    project: CxxFiles
    scope: Scope
    tools: Toolset
    job: Job

    def read(self, source: str) -> tuple[Reading, str | None]:
        """Return a source's reading, and the digest of its text if that could be preprocessed."""
        with_cuda = self.scope.with_cuda
        by_text = reading.of_text(self.project, source, with_cuda=with_cuda)
        if sourcefile.is_cuda(source) and not with_cuda:
            return by_text, None
        start = replace(by_text, include_dirs=(), quote_dirs=self._named_like_the_systems(source))
        with self.job.scratch() as scratch:
            output = scratch / "preprocessed"
            needs, missing = self._preprocess(source, start, output)
            if not output.exists():
                folders = dict.fromkeys([*needs.include_dirs, *by_text.include_dirs])
                include_dirs = [folder for folder in folders if folder not in needs.quote_dirs]
                lacks_cuda = headers.is_of_cuda(missing) and not with_cuda
                return replace(needs, include_dirs=include_dirs, lacks_cuda=lacks_cuda), None
            digest = hash_file(output)
            text, included = _own_part(files.read_text(output))
        included.discard(source)
        found = reading.of_own_text(self.project, source, text, included, needs.include_dirs)
        found = replace(found, quote_dirs=needs.quote_dirs)
        if not with_cuda:
            found = reading.with_what_cuda_adds(found, self.project.text(source))
        return found, digest

    def recipe(self, found: Reading, *, with_openmp: bool = False) -> CompileRecipe:
        """Return how a source is compiled with just what it needs."""
        table = CodeTable(**tables.compile_keys([found], with_openmp=with_openmp))
        return CompileRecipe(self.tools, SourceSet("ops", "init", table, self.scope))

    def _preprocess(self, source: str, needs: Reading, output: Path) -> tuple[Reading, str]:
        """Preprocess a source, adding the folder of each header that it misses and the project has.

        Return what it needs, and any header that stays missing. A failure leaves no output.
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
                return needs, header
            if folder not in needs.quote_dirs and self._is_the_systems(self._headers_in(folder)):
                needs = replace(needs, quote_dirs=[*needs.quote_dirs, folder])
            else:
                needs = replace(needs, include_dirs=[*needs.include_dirs, folder])

    def _named_like_the_systems(self, source: str) -> list[str]:
        """Return the folders of headers like "error.h", which the preprocessor never misses."""
        folders = []
        for header, folder in self.project.headers(source).items():
            if folder and self._is_the_systems([os.path.relpath(header, folder)]):
                folders.append(folder)
        return list(dict.fromkeys(folders))

    def _headers_in(self, folder: str) -> list[str]:
        return [name for name in self.job.world.listing(folder) if name.endswith(".h")]

    def _is_the_systems(self, names: Collection[str]) -> bool:
        """Return whether the compiler has a header of its own by one of these names."""
        for folder in self.tools.identity.toolchain.include_dirs:
            if any((folder / name).is_file() for name in names):
                return True
        return False


def _own_part(preprocessed: str) -> tuple[str, set[str]]:
    """Return the text that comes from the project's own files, and their names."""
    _, *pieces = _LINE_MARKER.split(preprocessed)
    texts, names = [], set()
    for name, text in zip(pieces[::2], pieces[1::2], strict=True):
        if not name.startswith(("/", "<", ".opbuild/")):
            texts.append(text)
            names.add(os.path.normpath(name))
    return "".join(texts), names
