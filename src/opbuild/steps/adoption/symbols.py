"""Finds the source files and libraries that define an op library's undefined symbols."""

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
_COMPILER_SYMBOL = re.compile(r"__|_GLOBAL_|omp_|GOMP_")
_CUDA_RUNTIME = re.compile(r"cuda(Malloc|Free|Mem|Get|Launch|Stream|Device|Event)")


class Definitions:
    """Looks up symbols in the libraries that every op links to, and in other libraries."""

    def __init__(self, trials: TrialCompiles, statements: Statements) -> None:
        self.trials = trials
        self._statements = statements
        self._exports: dict[str, frozenset[str]] = {}

    @cached_property
    def always_linked(self) -> frozenset[str]:
        """The symbols that TensorFlow's framework library and the C and C++ runtimes export."""
        facts, job = self.trials.tools.tensorflow.facts, self.trials.job
        framework = facts.folder / versions.framework_name(facts)
        paths = [framework]
        for name, path in elf.dependencies(framework, [], job.world, job.run).items():
            if path and _RUNTIME.fullmatch(name):
                paths.append(path)
        return frozenset().union(*(elf.read(path).exports for path in paths))

    def library_with(self, symbol: str, source: str) -> str | None:
        """Return a `libs` entry that defines `symbol`. Try names from build files and #includes."""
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
            path = Path(self.trials.job.run(question).output.strip())
            self._exports[library] = elf.read(path).exports if path.is_absolute() else frozenset()
        return self._exports[library]

    def _named_by_headers(self, source: str) -> Iterator[str]:
        """Yield library names guessed from a source's system headers: zlib.h gives zlib and z."""
        project = self.trials.project
        for name in (source, *project.headers(source)):
            for include in sourcefile.includes(project.text(name)):
                if include.name.endswith(".h") and not project.find(include.name, name):
                    stem = re.split(r"[/.]", include.name)[0]
                    yield from (stem, stem.removesuffix("lib"), stem.removeprefix("lib"))


class SymbolSearch:
    """Adds sources and libraries to a group until no more undefined symbols can be resolved."""

    def __init__(
        self, group: SourceGroup, definitions: Definitions, candidates: Sequence[str]
    ) -> None:
        """`candidates` are the sources that may be added."""
        self.group = group
        self.objects: dict[str, TrialCompile] = {}
        self.inseparable: list[set[str]] = []
        """Pairs of op-registering sources that must share a library, as one calls the other."""
        self._trials = trials = definitions.trials
        self._definitions = definitions
        self._candidates = candidates
        self._with_openmp = uses_openmp(group)
        self._defined: set[str] = set()
        self._strong: set[str] = set()
        self._unresolved: dict[str, list[str]] = {}
        """Each unresolved symbol, with the sources that might define it."""
        self._referrers: dict[str, str] = {}
        for source in filter(trials.can_compile, group.registering):
            self._add(source)
        listed = group.built.sources if group.built else ()
        self._listed = [name for name in candidates if name in listed and trials.can_compile(name)]

    def advance(self) -> list[tuple[str, bool]]:
        """Resolve symbols with the objects compiled so far. Return the compiles needed next."""
        wanted = {}
        while pending := [symbol for symbol in self._unresolved if symbol not in wanted]:
            for symbol in pending:
                if symbol in self._unresolved and (source := self._resolve(symbol)):
                    wanted[symbol] = source
        sources = [source for symbol, source in wanted.items() if symbol in self._unresolved]
        if not sources and self._listed:
            return self._add_self_registering()
        return [self._attempt(source) for source in sources]

    def _add_self_registering(self) -> list[tuple[str, bool]]:
        """Add the build file's sources that have static initialisers. No symbol refers to them.

        Return the compiles needed next: to inspect these sources, or to resolve their symbols.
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
            if self._can_link(trial) and elf.has_initialiser(trial.object):
                self._add(attempt[0])
        return self.advance()

    def _resolve(self, symbol: str) -> str | None:
        """Resolve a symbol or give up on it. If a source must be compiled first, return it."""
        project, sources = self._trials.project, self._unresolved[symbol]
        likely = [source for source in sources if project.seems_to_define(source, symbol)]
        if not likely and self._add_library(symbol):
            return None
        for source in filter(self._trials.can_compile, sources):
            if source in self.group.readings or self._trials.read([source])[source].is_program:
                continue
            trial = self._trials.compiled.get(self._attempt(source))
            if not trial:
                return source
            if trial.symbols and symbol in trial.symbols.defined and self._can_link(trial):
                self._add(source)
                return None
        del self._unresolved[symbol]
        if not self._add_library(symbol):
            self._add_uncompiled(likely)
        return None

    def _can_link(self, trial: TrialCompile) -> bool:
        """Return whether an object has no `main`, and no symbol that the group already defines."""
        found = trial.symbols
        if not found:
            return False
        return "main" not in found.strong and self._strong.isdisjoint(found.strong)

    def _add(self, source: str) -> None:
        trial = self.objects[source] = self._trials.compiled[self._attempt(source)]
        if source not in self.group.registering:
            found = self.group.support[source] = self._trials.readings[source]
            if found.ops or found.kernels:
                self.inseparable.append({source, min(self.group.registering)})
        if not trial.symbols:
            return
        self._strong |= trial.symbols.strong
        self._note_defined(trial.symbols.defined)
        undefined = trial.symbols.undefined - self._defined - self._definitions.always_linked
        for symbol in sorted(undefined):
            if _CUDA_RUNTIME.match(symbol):
                self.group.calls_cuda = True
            elif symbol not in self._referrers and not _COMPILER_SYMBOL.match(symbol):
                self._referrers[symbol] = source
                self._unresolved[symbol] = self._ranked(symbol, source)

    def _ranked(self, symbol: str, referrer: str) -> list[str]:
        """Return the sources that may define a symbol. Prefer those in the library's build rule."""
        project = self._trials.project
        sources = project.may_define(symbol, referrer, self._candidates)
        listed = self.group.built.sources if self.group.built else ()
        sources.sort(key=lambda name: name not in listed)
        return sorted(sources, key=lambda name: not project.seems_to_define(name, symbol))

    def _add_library(self, symbol: str) -> bool:
        library = self._definitions.library_with(symbol, self._referrers[symbol])
        if library:
            self.group.libs.append(library)
            self._note_defined(self._definitions.exports(library))
        return bool(library)

    def _add_uncompiled(self, likely: Sequence[str]) -> None:
        """Add the first `likely` source that cannot be inspected: it fails or needs CUDA."""
        for source in likely:
            if source in self.objects or self._trials.read([source])[source].is_program:
                continue
            if not self._trials.can_compile(source):
                self.group.calls_cuda = True
                self.group.support.update(self._trials.read([source]))
                return
            if not self._trials.compiled[self._attempt(source)].symbols:
                self._add(source)
                return

    def _note_defined(self, symbols: Collection[str]) -> None:
        self._defined.update(symbols)
        for symbol in self._unresolved.keys() & symbols:
            del self._unresolved[symbol]

    def _attempt(self, source: str) -> tuple[str, bool]:
        """Return the key of a trial compile: the source, and whether to use OpenMP."""
        if source in self.group.registering:
            return source, self._with_openmp
        found = self._trials.read([source])[source]
        return source, self._with_openmp or found.uses_openmp


def uses_openmp(group: SourceGroup) -> bool:
    return any(found.uses_openmp for found in group.registering.values())
