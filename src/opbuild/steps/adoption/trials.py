"""Trial compiles for `init`. Each runs only once, and the real build reuses its object file."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from opbuild.engine.api import Completed, Job, hash_file, run_parts
from opbuild.model import Failure, Finding
from opbuild.project.adoption.grouping import SourceGroup
from opbuild.project.adoption.reading import Reading
from opbuild.project.adoption.tables import OPENMP
from opbuild.project.sources import SourceSet
from opbuild.steps.adoption import causes
from opbuild.steps.adoption.reader import Reader
from opbuild.steps.ops.compile import Compile
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.link import Link
from opbuild.steps.ops.link_recipe import LinkRecipe
from opbuild.steps.ops.shared_headers import SharedHeaders
from opbuild.tools.cxx import elf, sourcefile
from opbuild.tools.cxx.elf import ObjectSymbols

T = TypeVar("T")
R = TypeVar("R")

_SET_BY_OPBUILD = re.compile(r"GOOGLE_CUDA|NDEBUG|_GLIBCXX_|TF_M..OR_VERSION")


@dataclass(frozen=True)
class TrialCompile:
    done: Completed
    object: Path
    symbols: ObjectSymbols | None
    """None if the compile failed."""
    preprocessed: str | None
    """The digest of the text that was compiled."""


class TrialCompiles:
    def __init__(self, reader: Reader, stated_defines: Sequence[str], scratch: Path) -> None:
        self.project = reader.project
        self.tools = reader.tools
        self.job = reader.job
        self.readings: dict[str, Reading] = {}
        self.compiled: dict[tuple[str, bool], TrialCompile] = {}
        """Keyed by the source and by whether OpenMP was on."""
        self._preprocessed: dict[str, str] = {}
        self._stated_defines = stated_defines
        self._reader = reader
        self._scratch = scratch

    def can_compile(self, source: str) -> bool:
        return self._reader.scope.with_cuda or not sourcefile.is_cuda(source)

    def read(self, sources: Sequence[str]) -> dict[str, Reading]:
        """Return what the preprocessor finds in each source. Each is preprocessed only once."""
        new = [source for source in dict.fromkeys(sources) if source not in self.readings]
        self.readings.update(zip(new, self.in_parallel("reading", self._read, new), strict=True))
        return {source: self.readings[source] for source in sources}

    def compile(
        self,
        wanted: Sequence[tuple[str, bool]],
        is_pointless: Callable[[str], bool] = lambda source: False,
    ) -> None:
        """Compile each (source, use OpenMP) pair. `is_pointless` is asked before each compile."""

        def compile_one(attempt: tuple[str, bool]) -> None:
            if not is_pointless(attempt[0]):
                self.compiled[attempt] = self._compile(attempt)

        self.read([source for source, _ in wanted])
        new = [attempt for attempt in dict.fromkeys(wanted) if attempt not in self.compiled]
        # A source that could not be preprocessed fails at once, and may make others pointless.
        new.sort(key=lambda attempt: attempt[0] in self._preprocessed)
        self.in_parallel("compiling", compile_one, new)

    def has_failed(self, attempt: tuple[str, bool]) -> bool:
        return attempt in self.compiled and not self.compiled[attempt].symbols

    def in_parallel(self, verb: str, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        self.job.progress(f"{verb} 0 / {len(items)}")
        with ThreadPoolExecutor(self.job.jobs) as pool:
            try:
                futures = [pool.submit(work, item) for item in items]
                for count, future in enumerate(as_completed(futures), 1):
                    future.result()
                    self.job.progress(f"{verb} {count} / {len(items)}")
            finally:
                pool.shutdown(cancel_futures=True)  # Start no more work after an exception.
        return [future.result() for future in futures]

    def _read(self, source: str) -> Reading:
        found, digest = self._reader.read(source)
        if digest:
            self._preprocessed[source] = digest
        return found

    def _compile(self, attempt: tuple[str, bool]) -> TrialCompile:
        """Compile a source. If the errors mention macros from a build file, add them and retry."""
        source, with_openmp = attempt
        found, path = self.readings[source], self.project.root / source
        while True:
            recipe = self._reader.recipe(found, with_openmp=with_openmp)
            output = self._scratch / str(with_openmp) / recipe.object_of(path).name
            self.job.gate.prepare_output(output)
            done = self.job.run(recipe.trial_command(path, output))
            named = [] if done.ok else self._macros_named_in(done.output, found.defines)
            if not named:
                break
            found.defines.extend(named)
        if not done.ok and (found.ops or found.kernels):
            self._reader.announce_failure(source, done)
        preprocessed = self._preprocessed.get(source)
        if with_openmp or found.defines:
            preprocessed = _preprocessed_digest(recipe, path, self.job)
        symbols = elf.object_symbols(output) if done.ok else None
        return TrialCompile(done, output, symbols, preprocessed)

    def _macros_named_in(self, errors: str, known: Sequence[str]) -> list[str]:
        words = set(re.findall(r"\w+", errors))
        words.difference_update(macro.partition("=")[0] for macro in known)
        named: dict[str, str] = {}
        for macro in self._stated_defines:
            name = macro.partition("=")[0]
            if name in words and not _SET_BY_OPBUILD.match(name):
                named.setdefault(name, macro)
        return list(named.values())


def _preprocessed_digest(
    recipe: CompileRecipe, source: Path, job: Job, depfile: Path | None = None
) -> str | None:
    """Return the digest of a source's preprocessed text, or None if preprocessing fails."""
    with job.scratch() as scratch:
        output = scratch / "preprocessed"
        if not job.run(recipe.preprocess_command(source, output, depfile)).ok:
            return None
        return hash_file(output)


def build_libraries(
    libraries: Sequence[tuple[SourceSet, SourceGroup]], trials: TrialCompiles, job: Job
) -> list[Finding]:
    """Compile and link each library in the same way as `all`, and return the errors."""
    compiles: dict[tuple[str, Path], _ReusingCompile] = {}
    members: dict[SourceSet, list[_ReusingCompile]] = {}
    incomplete = set()
    for library, group in libraries:
        members[library] = []
        for code in (library, *library.helpers):
            recipe = CompileRecipe(trials.tools, code)
            for source in code.sources():
                if job.world.name(source) in group.readings:
                    part = _ReusingCompile(recipe, source, trials)
                    members[library].append(compiles.setdefault((code.label, source), part))
        # The library cannot be linked, so only report the failures, and keep what was compiled.
        if any(part.trial and not part.trial.symbols for part in members[library]):
            members[library] = [part for part in members[library] if part.trial]
            incomplete.add(library)
    needed = list(dict.fromkeys(chain.from_iterable(members.values())))
    trials.in_parallel("keeping", lambda part: part.attempt(job), needed)

    findings: list[tuple[str, Finding]] = []
    for library, parts in members.items():
        failures = [(job.world.name(part.source), each) for part in parts for each in part.errors]
        if not failures and library not in incomplete:
            objects = [part.outputs[0].path for part in parts]
            try:
                Link(LinkRecipe(trials.tools, library, objects)).run(job)
            except Failure as failure:
                failures += [(library.name, finding) for finding in failure.findings]
        findings += [(name, replace(finding, library=library.name)) for name, finding in failures]
    return causes.merge(findings)


class _ReusingCompile(Compile):
    """A real compile that reuses a trial's object if the preprocessed text is identical."""

    shareable = False

    def __init__(self, recipe: CompileRecipe, source: Path, trials: TrialCompiles) -> None:
        super().__init__(recipe, source, SharedHeaders(recipe, []))
        self.errors: Sequence[Finding] = ()
        attempt = (self._source_name, OPENMP in recipe.code.table.copts)
        self.trial = trials.compiled.get(attempt)

    def attempt(self, job: Job) -> None:
        try:
            run_parts(job, [self])
        except Failure as failure:
            self.errors = failure.findings

    def _compile(self, job: Job, header_flags: tuple[str, ...]) -> Completed:
        trial = self.trial
        if not trial or header_flags:
            return super()._compile(job, header_flags)
        job.gate.prepare_output(self._depfile)
        text = _preprocessed_digest(self._recipe, self.source, job, self._depfile)
        if text != trial.preprocessed:
            return super()._compile(job, header_flags)
        if trial.symbols:
            job.gate.copy(trial.object, self._object)
        return trial.done
