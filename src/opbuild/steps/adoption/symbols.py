"""Following a library's undefined symbols to the files and the libraries that define them."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from opbuild.project.adoption.grouping import SourceGroup
from opbuild.project.adoption.statement import Statements
from opbuild.steps.adoption.trials import TrialCompile, TrialCompiles
from opbuild.tf import versions
from opbuild.tools.cxx import archive, elf, sourcefile

_RUNTIME = re.compile(r"(.*/)?(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|absl_\w+|protobuf)\.so|ld-).*")
_THE_COMPILERS = re.compile(r"__|_GLOBAL_|omp_|GOMP_")
_CUDA_RUNTIME = re.compile(r"cuda(Malloc|Free|Mem|Get|Launch|Stream|Device|Event)")


class Definitions:
    """Knows what every op library is linked with, and which other libraries there are."""

    def __init__(self, trials: TrialCompiles, statements: Statements) -> None:
        self.trials = trials
        self._statements = statements
        self._job = trials.job
        self._exports: dict[str, frozenset[str]] = {}

    @cached_property
    def given(self) -> frozenset[str]:
        """The symbols of TensorFlow's framework, and of the C and C++ runtime."""
        facts = self.trials.tools.tensorflow.facts
        framework = facts.folder / versions.framework_name(facts)
        paths = [framework]
        for name, path in elf.dependencies(framework, [], self._job.world, self._job.run).items():
            if path and _RUNTIME.fullmatch(name):
                paths.append(path)
        return frozenset().union(*(elf.read(path).exports for path in paths))

    def library_with(self, symbol: str, source: str) -> str | None:
        """Return an entry for `libs` that has a symbol, of those that the project hints at."""
        for name in (*self._statements.libs, *self._named_by_headers(source)):
            if not re.fullmatch(r"\w[\w.+-]*", name):
                continue
            for library in filter(None, [self.trials.project.find(f"lib{name}.a", source), name]):
                if symbol in self.exports(library):
                    return library
        return None

    def exports(self, library: str) -> frozenset[str]:
        """Return the symbols of an archive in the project, or of an installed library."""
        if library in self._exports:
            return self._exports[library]
        if library.endswith(".a"):
            self._exports[library] = archive.indexed_symbols(self.trials.project.root / library)
        else:
            question = self.trials.tools.command([f"-print-file-name=lib{library}.so"])
            path = Path(self._job.run(question).output.strip())
            self._exports[library] = elf.read(path).exports if path.is_absolute() else frozenset()
        return self._exports[library]

    def _named_by_headers(self, source: str) -> Iterator[str]:
        """Yield the names that a source's system headers suggest: zlib.h gives zlib and z."""
        project = self.trials.project
        for name in (source, *project.headers(source)):
            for include in sourcefile.includes(project.text(name)):
                if include.name.endswith(".h") and not project.find(include.name, name):
                    stem = re.split(r"[/.]", include.name)[0]
                    yield from (stem, stem.removesuffix("lib"), stem.removeprefix("lib"))


class SymbolSearch:
    """Adds to one group what its objects refer to, until nothing more can be found."""

    def __init__(
        self, group: SourceGroup, definitions: Definitions, candidates: Sequence[str]
    ) -> None:
        """`candidates` are the sources that may be added."""
        self.group = group
        self.objects: dict[str, TrialCompile] = {}
        self.inseparable: list[set[str]] = []
        """Pairs of sources that register ops, of which one calls the other."""
        self._trials = trials = definitions.trials
        self._definitions = definitions
        self._candidates = candidates
        self._with_openmp = uses_openmp(group)
        self._defined: set[str] = set()
        self._strong: set[str] = set()
        self._open: dict[str, list[str]] = {}
        """Each undefined symbol, with the sources that may yet define it."""
        self._referrers: dict[str, str] = {}
        for source in filter(trials.can_compile, group.registering):
            self._take(source)
        listed = group.built.sources if group.built else ()
        self._listed = [name for name in candidates if name in listed and trials.can_compile(name)]

    def advance(self) -> list[tuple[str, bool]]:
        """Settle what the compiled sources can, and return the compiles that the rest needs."""
        wanted = {}
        while pending := [symbol for symbol in self._open if symbol not in wanted]:
            for symbol in pending:
                if symbol in self._open and (source := self._settle(symbol)):
                    wanted[symbol] = source
        sources = [source for symbol, source in wanted.items() if symbol in self._open]
        if not sources and self._listed:
            return self._take_self_registering()
        return [self._attempt(source) for source in sources]

    def _take_self_registering(self) -> list[tuple[str, bool]]:
        """Take each source that the build file lists, and that runs at load: nothing refers to it.

        Return the compiles that are needed to tell, or that the sources so taken need.
        """
        attempts = []
        for source, found in self._trials.read(self._listed).items():
            if not (source in self.objects or found.is_program or found.ops or found.kernels):
                attempts.append(self._attempt(source))
        if untried := [attempt for attempt in attempts if attempt not in self._trials.compiled]:
            return untried
        self._listed = []
        for attempt in attempts:
            trial = self._trials.compiled[attempt]
            if self._fits(trial) and elf.has_initialiser(trial.object):
                self._take(attempt[0])
        return self.advance()

    def _settle(self, symbol: str) -> str | None:
        """Take what defines a symbol, or give up on it. Else return the source to compile next."""
        project, sources = self._trials.project, self._open[symbol]
        likely = [source for source in sources if project.seems_to_define(source, symbol)]
        if not likely and self._take_library(symbol):
            return None
        for source in filter(self._trials.can_compile, sources):
            if source in self.group.readings or self._trials.read([source])[source].is_program:
                continue
            trial = self._trials.compiled.get(self._attempt(source))
            if not trial:
                return source
            if trial.symbols and symbol in trial.symbols.defined and self._fits(trial):
                self._take(source)
                return None
        del self._open[symbol]
        if not self._take_library(symbol):
            self._take_unproven(likely)
        return None

    def _fits(self, trial: TrialCompile) -> bool:
        """Return whether an object can be linked with those taken so far."""
        found = trial.symbols
        if not found:
            return False
        return "main" not in found.strong and self._strong.isdisjoint(found.strong)

    def _take(self, source: str) -> None:
        trial = self.objects[source] = self._trials.compiled[self._attempt(source)]
        if source not in self.group.registering:
            found = self.group.support[source] = self._trials.readings[source]
            if found.ops or found.kernels:
                self.inseparable.append({source, min(self.group.registering)})
        if not trial.symbols:
            return
        self._strong |= trial.symbols.strong
        self._note_defined(trial.symbols.defined)
        for symbol in sorted(trial.symbols.undefined - self._defined - self._definitions.given):
            if _CUDA_RUNTIME.match(symbol):
                self.group.calls_cuda = True
            elif symbol not in self._referrers and not _THE_COMPILERS.match(symbol):
                self._referrers[symbol] = source
                self._open[symbol] = self._ranked(symbol, source)

    def _ranked(self, symbol: str, referrer: str) -> list[str]:
        """Return the sources that may define a symbol. Those in the library's own rule go first."""
        project = self._trials.project
        sources = project.may_define(symbol, referrer, self._candidates)
        listed = self.group.built.sources if self.group.built else ()
        sources.sort(key=lambda name: name not in listed)
        return sorted(sources, key=lambda name: not project.seems_to_define(name, symbol))

    def _take_library(self, symbol: str) -> bool:
        library = self._definitions.library_with(symbol, self._referrers[symbol])
        if library:
            self.group.libs.append(library)
            self._note_defined(self._definitions.exports(library))
        return bool(library)

    def _take_unproven(self, likely: Sequence[str]) -> None:
        """Take the likeliest definer of a symbol that does not compile, or needs CUDA to."""
        for source in likely:
            if source in self.objects or self._trials.read([source])[source].is_program:
                continue
            if not self._trials.can_compile(source):
                self.group.calls_cuda = True
                self.group.support.update(self._trials.read([source]))
                return
            if not self._trials.compiled[self._attempt(source)].symbols:
                self._take(source)
                return

    def _note_defined(self, symbols: Collection[str]) -> None:
        self._defined.update(symbols)
        for symbol in self._open.keys() & symbols:
            del self._open[symbol]

    def _attempt(self, source: str) -> tuple[str, bool]:
        """Return a source, and whether to compile it with OpenMP."""
        if source in self.group.registering:
            return source, self._with_openmp
        found = self._trials.read([source])[source]
        return source, self._with_openmp or found.uses_openmp


def uses_openmp(group: SourceGroup) -> bool:
    return any(found.uses_openmp for found in group.registering.values())
