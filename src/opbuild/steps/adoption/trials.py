"""Preprocessing and compiling sources on trial, each at most once with the same flags."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from opbuild.config.schema import CodeTable
from opbuild.diagnose import build_output
from opbuild.engine import files
from opbuild.engine.digests import hash_file
from opbuild.engine.job import Job
from opbuild.engine.process import Completed
from opbuild.project.adoption import reading
from opbuild.project.adoption.reading import Reading
from opbuild.project.adoption.tables import OPENMP
from opbuild.project.cxx_files import CxxFiles, include_dir
from opbuild.project.sources import Scope, SourceSet
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.toolset import Toolset
from opbuild.tf import headers
from opbuild.tools.cxx import elf, sourcefile
from opbuild.tools.cxx.elf import ObjectSymbols

T = TypeVar("T")
Result = TypeVar("Result")

_LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)


@dataclass(frozen=True)
class Trial:
    """A compile that was tried."""

    recipe: CompileRecipe
    done: Completed
    object: Path
    symbols: ObjectSymbols | None
    """None if it failed."""
    preprocessed: str | None
    """The digest of the text that was compiled."""


class Trials:
    def __init__(
        self, project: CxxFiles, scope: Scope, tools: Toolset, job: Job, scratch: Path
    ) -> None:
        self.project = project
        self.tools = tools
        self.readings: dict[str, Reading] = {}
        self.compiled: dict[tuple[str, bool], Trial] = {}
        """By source, and whether OpenMP was on."""
        self._preprocessed: dict[tuple[str, bool], str] = {}
        self._scope = scope
        self._job = job
        self._scratch = scratch

    def can_compile(self, source: str) -> bool:
        return self._scope.with_cuda or not sourcefile.is_cuda(source)

    def read(self, sources: Sequence[str]) -> dict[str, Reading]:
        """Return what the preprocessor finds in these sources."""
        new = [source for source in dict.fromkeys(sources) if source not in self.readings]
        self.readings.update(zip(new, self.in_parallel("reading", self._read, new), strict=True))
        return {source: self.readings[source] for source in sources}

    def compile(self, wanted: Sequence[tuple[str, bool]]) -> None:
        """Compile each source, with or without OpenMP, and with the folders that it needs."""
        self.read([source for source, _ in wanted])
        new = [attempt for attempt in dict.fromkeys(wanted) if attempt not in self.compiled]
        trials = self.in_parallel("compiling", self._compile, new)
        self.compiled.update(zip(new, trials, strict=True))

    def in_parallel(
        self, verb: str, work: Callable[[T], Result], items: Sequence[T]
    ) -> list[Result]:
        results: list[Result] = []
        with ThreadPoolExecutor(self._job.jobs) as pool:
            for result in pool.map(work, items):
                results.append(result)
                self._job.progress(f"{verb} {len(results)} / {len(items)}")
        return results

    def _read(self, source: str) -> Reading:
        by_text = reading.of_text(self.project, source, with_cuda=self._scope.with_cuda)
        if not self.can_compile(source):
            return by_text
        folders: list[str] = []
        with self._job.scratch() as scratch:
            output = scratch / "preprocessed"
            header = self._preprocess(source, folders, output)
            if not output.exists():
                lacks_cuda = headers.is_of_cuda(header) and not self._scope.with_cuda
                folders = list(dict.fromkeys([*folders, *by_text.include_dirs]))
                return replace(by_text, include_dirs=folders, lacks_cuda=lacks_cuda)
            self._preprocessed[source, False] = hash_file(output)
            text, included = self._own_part(files.read_text(output))
        found = reading.of_own_text(self.project, source, text, included - {source}, folders)
        if self._scope.with_cuda:
            return found
        return reading.with_what_cuda_adds(found, self.project.text(source))

    def _preprocess(self, source: str, folders: list[str], output: Path) -> str:
        """Preprocess a source, and add to `folders` each one in which a missing header lies.

        After a failure there is no output. Return the header that stays missing, if one does.
        """
        path = self.project.root / source
        while True:
            done = self._job.run(self._recipe(folders, False).preprocess_command(path, output))
            if done.ok:
                return ""
            self._job.gate.remove(output)
            error = build_output.first_error(done.output)
            header = build_output.missing_header(error) if error else None
            if not (error and header):
                return ""
            found = self.project.find(header, near=os.path.normpath(error.file))
            if not found or include_dir(found, header) in folders:
                return header
            folders.append(include_dir(found, header))

    def _own_part(self, preprocessed: str) -> tuple[str, set[str]]:
        """Return the text that comes from the project's own files, and their names."""
        _, *pieces = _LINE_MARKER.split(preprocessed)
        texts, names = [], set()
        for name, text in zip(pieces[::2], pieces[1::2], strict=True):
            if not name.startswith(("/", "<", ".opbuild/")):
                texts.append(text)
                names.add(os.path.normpath(name))
        return "".join(texts), names

    def _compile(self, attempt: tuple[str, bool]) -> Trial:
        source, with_openmp = attempt
        path = self.project.root / source
        recipe = self._recipe(self.readings[source].include_dirs, with_openmp)
        output = self._scratch / str(with_openmp) / recipe.object_of(path).name
        self._job.gate.make_room(output)
        preprocessed = self._preprocessed.get(attempt)
        if with_openmp:
            preprocessed = preprocessed_digest(recipe, path, self._job)
        done = self._job.run(recipe.trial_command(path, output))
        symbols = elf.object_symbols(output) if done.ok else None
        return Trial(recipe, done, output, symbols, preprocessed)

    def _recipe(self, include_dirs: Sequence[str], with_openmp: bool) -> CompileRecipe:
        table = CodeTable(include_dirs=list(include_dirs), copts=[OPENMP] if with_openmp else [])
        return CompileRecipe(self.tools, SourceSet("ops", "init", table, self._scope))


def preprocessed_digest(
    recipe: CompileRecipe, source: Path, job: Job, depfile: Path | None = None
) -> str | None:
    """Return the digest of the text that a recipe would compile."""
    with job.scratch() as scratch:
        output = scratch / "preprocessed"
        if not job.run(recipe.preprocess_command(source, output, depfile)).ok:
            return None
        return hash_file(output)
