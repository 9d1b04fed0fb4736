"""`init`: find a project's libraries, with the preprocessor and the linker."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain

from opbuild.config.schema import HelperTable, OpTable
from opbuild.engine.api import Job, Outcome, UncachedStep
from opbuild.project.adoption import grouping, guessing, preselection, tables
from opbuild.project.adoption.grouping import SourceGroup
from opbuild.project.adoption.statement import Statements
from opbuild.project.adoption.tables import Adoption
from opbuild.project.cxx_files import CxxFiles
from opbuild.project.sources import Scope, SourceSet
from opbuild.steps.adoption import symbols
from opbuild.steps.adoption.reader import Reader
from opbuild.steps.adoption.symbols import Definitions, SymbolSearch
from opbuild.steps.adoption.trials import TrialCompiles, build_libraries
from opbuild.steps.ops.toolset import ShimsStep, ToolsetSteps


class AdoptStep(UncachedStep[Adoption]):
    """Finds a project's libraries. Compile and link errors are reported only as warnings."""

    result_type = Adoption

    def __init__(
        self,
        project: CxxFiles,
        name: str | None,
        scope: Scope,
        tool_steps: ToolsetSteps,
        shims: ShimsStep,
    ) -> None:
        super().__init__("init", [*tool_steps.all, shims])
        self._project = project
        self._name = name
        self._scope = scope
        self._tool_steps = tool_steps
        self._groups: list[SourceGroup] = []
        self._searches: list[SymbolSearch] = []
        """The finished searches. A group has none if it needs CUDA, or if a source of it fails."""
        self._left_out: dict[str, str] = {}

    def adoption_so_far(self) -> Adoption | None:
        """Return the tables after an interruption, or None if no library has been found yet."""
        return self._adoption() if self._groups else None

    def run(self, job: Job) -> Outcome[Adoption]:
        tools = self._tool_steps.toolset(job)
        tools.require_matching_toolkit()
        with job.scratch() as scratch:
            suspects, statements = preselection.candidates(
                self._project, self._name, with_cuda=self._scope.with_cuda
            )
            reader = Reader(self._project, self._scope, tools, job)
            trials = TrialCompiles(reader, statements.defines, scratch)
            self._find_libraries(suspects, trials, statements)
            adoption = self._adoption()
            adoption.unreadable = statements.unreadable

            helpers = {name: HelperTable(**table) for name, table in adoption.helpers.items()}
            scope = self._scope.with_helpers(helpers)
            libraries = []
            for (name, table), group in zip(adoption.ops.items(), self._groups, strict=True):
                if group.needs_cuda and not scope.with_cuda:
                    adoption.need_cuda.append(name)
                else:
                    libraries.append((SourceSet("ops", name, OpTable(**table), scope), group))
            findings = build_libraries(libraries, trials, job)
        return Outcome(adoption, findings=[finding.as_warning() for finding in findings])

    def _find_libraries(
        self, suspects: Sequence[str], trials: TrialCompiles, statements: Statements
    ) -> None:
        """Group the sources that register ops, and add the sources that define their symbols."""
        project, job = self._project, trials.job
        definitions = Definitions(trials, statements)
        mode = ", with CUDA on" if self._scope.with_cuda else ""
        job.announce(f"Looking for ops in {len(suspects)} of {len(project.sources)} sources{mode}.")
        readings = trials.read(suspects)

        failing: set[str] = set()
        inseparable: list[set[str]] = []
        while True:  # Group again after finding a failing source, or sources that need each other.
            used, copies = grouping.in_use(readings, statements, failing)
            groups = grouping.selected(grouping.group(used, statements, inseparable), self._name)
            self._groups, self._searches = groups, []
            self._left_out = grouping.left_out(readings, used, copies)
            ready = [group for group in groups if self._scope.with_cuda or not group.needs_cuda]
            failed = _compile_registering(ready, set(copies.values()) - failing, trials)
            if failed_originals := failed.intersection(copies.values()) - failing:
                failing |= failed_originals
                continue
            candidates = [source for source in project.sources if source not in copies]
            compiled = [group for group in ready if failed.isdisjoint(group.registering)]
            searches = [SymbolSearch(group, definitions, candidates) for group in compiled]
            while wanted := [attempt for search in searches for attempt in search.advance()]:
                trials.compile(wanted)
            self._searches = searches
            found = [sources for search in searches for sources in search.inseparable]
            new = [each for each in found if each <= used.keys() and each not in inseparable]
            if not new:
                return
            inseparable += new

    def _adoption(self) -> Adoption:
        """Make the tables. Guess a group's other sources if its symbols have not revealed them."""
        with_cuda = self._scope.with_cuda
        proven = []
        for search in self._searches:
            if all(trial.symbols for trial in search.objects.values()):
                proven.append(search.group)
        for group in self._groups:
            if group not in proven:
                guessing.add_support(group, self._project, with_cuda=with_cuda)
            elif not with_cuda:
                guessing.add_support(group, self._project, with_cuda=False, cuda_only=True)
        shared = _shared(self._searches)
        adoption = tables.adopt(self._groups, shared, self._project.root, self._name)
        adoption.left_out = self._left_out
        return adoption


def _compile_registering(
    groups: Sequence[SourceGroup], replaceable: Collection[str], trials: TrialCompiles
) -> set[str]:
    """Compile the sources that register ops or kernels, and return those that fail.

    After a failure, skip the rest of that group, unless the source is `replaceable` by a copy.
    """
    attempts: dict[str, list[tuple[str, bool]]] = {}  # Each source's whole group.
    for group in groups:
        sources = list(filter(trials.can_compile, group.registering))
        of_group = [(source, symbols.uses_openmp(group)) for source in sources]
        attempts.update(dict.fromkeys(sources, of_group))
    wanted = list(dict.fromkeys(chain.from_iterable(attempts.values())))
    if count := len(set(wanted) - trials.compiled.keys()):
        reuse = "If you let `init` finish, the first `opbuild all` will use the objects."
        trials.job.announce(f"Compiling {count} of them. {reuse}")

    def is_pointless(source: str) -> bool:
        failed = {attempt[0] for attempt in attempts[source] if trials.has_failed(attempt)}
        return not failed.issubset(replaceable)

    trials.compile(wanted, is_pointless)
    return {attempt[0] for attempt in wanted if trials.has_failed(attempt)}


def _shared(searches: Sequence[SymbolSearch]) -> set[str]:
    """Return the sources that several libraries need, except any that define the same symbol."""
    users: Counter[str] = Counter()
    strong: dict[str, frozenset[str]] = {}
    for search in searches:
        for source, trial in search.objects.items():
            if trial.symbols and source in search.group.support:
                users[source] += 1
                strong[source] = trial.symbols.strong
    shared = [source for source, count in users.items() if count > 1]
    definers = Counter(symbol for source in shared for symbol in strong[source])
    return {source for source in shared if all(definers[name] == 1 for name in strong[source])}
