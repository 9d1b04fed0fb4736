"""One run for the selected variants of a config, with its locks, scheduler and step graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opbuild.engine import disk, lock
from opbuild.engine.api import Context, Node
from opbuild.engine.graph import Graph, Order
from opbuild.engine.lock import Claim
from opbuild.engine.runner import Runner
from opbuild.engine.scheduler import Mode, Scheduler
from opbuild.model import Failure, Finding
from opbuild.model.report import State, under_strict
from opbuild.project.opening import Project
from opbuild.project.validation import validate, validate_variant
from opbuild.project.variants import Variants, open_variants, outputs_of
from opbuild.steps.order import COMES_AFTER, RUNS_ALONE, SERIAL_ACROSS_VARIANTS
from opbuild.steps.plan import Goals, Plan, Policy
from opbuild.workflows import summary
from opbuild.workflows.cache_key import cache_key
from opbuild.workflows.request import Request
from opbuild.workflows.variant_run import VariantRun

Phase = Callable[[VariantRun], Goals] | Goals
"""A function that gives each variant's goals, or a list of goals that the variants share."""


@dataclass(frozen=True)
class Session:
    opened: Variants
    variants: list[VariantRun]
    """The selected variants, except any whose config is invalid."""
    context: Context
    """The context of the nodes that all variants share."""
    scheduler: Scheduler
    wanted_outputs: set[Path] | None
    """The outputs that the config defines, with or without --set overrides. None if unknown."""

    @property
    def only(self) -> VariantRun:
        """The selected variant, for commands that accept only one. Raises if there are several."""
        return next(variant for variant in self.variants if variant.project is self.opened.only)

    def reach(self, *phases: Phase, despite_failures: bool = False) -> list[VariantRun]:
        """Bring the goals and their dependencies up to date. Return the variants with no failure.

        All phases form one graph. A node belongs to the first phase that needs it.
        """
        graph = Graph()
        for phase in phases:
            if callable(phase):
                self._add_to_each_variant(graph, phase, {} if despite_failures else COMES_AFTER)
            else:
                graph.add(phase, self.context)
        graph.run_last_and_alone(RUNS_ALONE)
        self.scheduler.settle(graph)
        steps = self.scheduler.reports.values()
        failed = {step.variant for step in steps if step.state is State.FAILED}
        return [variant for variant in self.variants if variant.name not in failed]

    def _add_to_each_variant(
        self, graph: Graph, goals_of: Callable[[VariantRun], Goals], order: Order
    ) -> None:
        """Add each variant's goals to the graph. One variant's failure never blocks another."""
        added: dict[VariantRun, list[Node[Any]]] = {}
        for variant in self.variants:
            nodes = graph.add(goals_of(variant), variant.context, order)
            for earlier in filter(variant.shares_files_with, added):
                for node in nodes:
                    if isinstance(node, SERIAL_ACROSS_VARIANTS):
                        graph.follows[node] += added[earlier]
            added[variant] = nodes


@contextmanager
def session(
    request: Request,
    mode: Mode = Mode.BUILD,
    policy: Policy | None = None,
    *,
    is_forced: bool = False,
    builds: bool = True,
    opened: Variants | None = None,
) -> Iterator[Session]:
    """Open a project for a run, and fill in the report at the end.

    With `builds=False` the run only identifies tools, so it also works in a read-only project, or
    when a test command of another run starts it. If `opened` is given, it replaces the config file.
    """
    is_from_file = opened is None
    opened = opened or open_variants(request.options)
    state, report = opened.state, request.report
    if request.on_open:
        request.on_open(opened)
    projects, refusals = _validated(opened)
    if not builds and not state.is_writable:
        mode = Mode.PREVIEW
    is_nested = state.world.root in lock.held_by_parent(state.world)
    with ExitStack() as stack:
        runner = Runner()
        if mode is Mode.BUILD and (builds or not is_nested):
            claims = shared_folders([project for project in projects if builds or project.clone])
            locks = stack.enter_context(lock.locking(state, claims, request.sink))
            state.prepare()
            for project in opened.chosen:
                opened.state_of(project).prepare()
            remove_leftovers(opened)
            jobs = min(project.budget.jobs for project in projects)
            runner = stack.enter_context(closing(Runner(jobs, locks)))
            stack.callback(state.save)
        wanted_outputs = _allow_for_overrides(opened, request, is_from_file=is_from_file)
        context = Context(
            state,
            is_forced,
            allows_shortcuts=not request.wants_exact_bytes,
            head_start=request.head_start,
        )
        policy = replace(policy or Policy(), is_offline=request.is_offline)
        variants = [_prepare(project, opened, context, policy) for project in projects]
        scheduler = Scheduler(runner, request.sink, mode, is_strict=request.is_strict)
        workspaces = [folder for project in projects for folder in project.workspaces]
        report.folders = [state.world.root, *workspaces]
        try:
            if request.wants_cache_key:
                report.cache_key = cache_key(variants)
            yield Session(opened, variants, context, scheduler, wanted_outputs)
        finally:
            summary.complete(report, variants, refusals, scheduler.reports)
            if request.is_strict:  # Some warnings come from no step.
                report.findings[:] = dict.fromkeys(map(under_strict, report.findings))


def remove_leftovers(opened: Variants) -> None:
    """Remove temporary files that a killed run left in the output folders."""
    for project in opened.chosen:
        for folder in {project.layout.wheels_dir, *(path.parent for path in project.outputs)}:
            disk.remove_temporary_files(folder)


def shared_folders(projects: Sequence[Project]) -> list[Claim]:
    """Return the folders to lock because other projects may share them: workspaces and Pythons."""
    claims = []
    for project in projects:
        claims += [Claim(folder) for folder in project.workspaces if not folder.is_file()]
        with suppress(Failure):  # The Python does not exist. A step reports that later.
            is_only_read = not project.python.is_managed
            claims.append(Claim(project.python.prefix, is_shared=is_only_read))
    return claims


def _validated(opened: Variants) -> tuple[list[Project], list[tuple[Project, Finding]]]:
    """Return the valid selected variants, and the errors of the others. Raise if none is valid."""
    valid = []
    refusals = []
    for project in opened.chosen:
        try:
            validate_variant(project, [other for other in opened.all if other is not project])
            validate(project, opened.state.world)
            valid.append(project)
        except Failure as failure:
            variant = project.origin.variant
            refusals += [(project, finding.in_variant(variant)) for finding in failure.findings]
    if not valid:
        raise Failure(*(finding for _, finding in refusals))
    return valid, refusals


def _prepare(project: Project, opened: Variants, shared: Context, policy: Policy) -> VariantRun:
    """Create a variant's plan and context. Records are per variant, but outcomes are shared."""
    state = opened.state_of(project)
    context = replace(
        shared,
        state=state,
        variant=project.origin.variant,
        allows_shortcuts=shared.allows_shortcuts and project.config.build.pch,
    )
    return VariantRun(project, Plan(project, state, policy), context)


def _allow_for_overrides(
    opened: Variants, request: Request, *, is_from_file: bool
) -> set[Path] | None:
    """Prevent a command-line override from causing outputs to be deleted, in this run or the next.

    Return the outputs that the config defines with or without the overrides, or None if unknown.
    """
    chosen = outputs_of(opened.chosen)
    without_overrides = opened.outputs_without_overrides(request.options) if is_from_file else None
    if without_overrides is None:
        opened.state.gate.one_offs = chosen - outputs_of(opened.others)
        return None
    opened.state.gate.one_offs = chosen - without_overrides
    return chosen | without_overrides
