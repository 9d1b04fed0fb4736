"""One run over one project: its locks, its scheduler, and the report that it adds up to."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.load import Options, Source
from opbuild.config.schema import Config
from opbuild.diagnose.resources import cache_unusable
from opbuild.engine import lock
from opbuild.engine.context import Context
from opbuild.engine.graph import Graph
from opbuild.engine.lock import Claim
from opbuild.engine.runner import Runner
from opbuild.engine.scheduler import Mode, Scheduler
from opbuild.engine.state import BuildState
from opbuild.model.errors import Failure
from opbuild.model.events import Sink
from opbuild.model.profile import Profile
from opbuild.model.report import Report, State
from opbuild.project.opening import Project, open_config, open_project, without_overrides
from opbuild.project.validation import validate
from opbuild.steps.order import COMES_AFTER
from opbuild.steps.plan import Goals, Plan, Policy
from opbuild.workflows.cache_key import cache_key


@dataclass(frozen=True)
class Request:
    """What every workflow is given. It fills in `report`, which outlives a failure or a signal."""

    options: Options
    sink: Sink
    report: Report
    wants_cache_key: bool = False
    verbose: bool = False
    is_offline: bool = False
    locked: bool = False
    on_open: Callable[[Project, BuildState], None] | None = None
    """Called once the config has been read."""

    def in_profile(self, profile: Profile) -> "Request":
        return replace(self, options=replace(self.options, profile=profile))

    def with_lock(self, locked: bool) -> "Request":
        """Apply --locked. It also turns precompiled headers off: they can change the bytes."""
        if not locked:
            return self
        assignments = [*self.options.assignments, "build.pch=false"]
        return replace(self, options=replace(self.options, assignments=assignments), locked=True)


@dataclass(frozen=True)
class Session:
    project: Project
    plan: Plan
    scheduler: Scheduler
    wanted_outputs: set[Path] | None
    """What the config asks for, with and without its overrides; None if that is not known."""

    @property
    def context(self) -> Context:
        return self.scheduler.context

    def reach(self, goals: Goals, *, despite_failures: bool = False) -> bool:
        """Settle these goals and all that they need, and return whether none of it failed."""
        self.scheduler.settle(Graph(goals, {} if despite_failures else COMES_AFTER))
        return all(step.state is not State.FAILED for step in self.scheduler.reports.values())


@contextmanager
def session(
    request: Request,
    mode: Mode = Mode.BUILD,
    policy: Policy | None = None,
    *,
    is_forced: bool = False,
    builds: bool = True,
    draft: tuple[Config, Source] | None = None,
) -> Iterator[Session]:
    """Open a project for a run, and fill in the report at the end.

    A run that `builds` nothing only identifies tools. So a test command may start it, and the
    project may be read-only. A `draft` stands for a config that has not been written yet.
    """
    project, state = open_config(*draft) if draft else open_project(request.options)
    if request.on_open:
        request.on_open(project, state)
    validate(project, state.world)
    if not builds and not state.is_writable:
        mode = Mode.PREVIEW
    is_nested = project.layout.root in lock.held_by_parent(state.world)
    with ExitStack() as stack:
        runner = Runner()
        if mode is Mode.BUILD and (builds or not is_nested):
            claims = shared_folders(project) if builds or project.clone else []
            locks = stack.enter_context(locked(project, state, claims, request.sink))
            runner = stack.enter_context(closing(Runner(project.budget.jobs, locks)))
            stack.callback(state.save)
        wanted_outputs = None if draft else _allow_for_overrides(project, state, request.options)
        plan = Plan(project, state, replace(policy or Policy(), is_offline=request.is_offline))
        scheduler = Scheduler(Context(state, is_forced), runner, request.sink, mode)
        request.report.folders = [project.layout.root, *plan.workspaces]
        try:
            if request.wants_cache_key:
                request.report.cache_key = cache_key(project, plan, scheduler.context)
            yield Session(project, plan, scheduler, wanted_outputs)
        finally:
            _complete(request.report, plan, scheduler)


@contextmanager
def locked(
    project: Project, state: BuildState, claims: list[Claim], sink: Sink
) -> Iterator[list[int]]:
    """Lock a project, and clear away what a killed run has left. Yield the locks' descriptors."""
    with lock.locking(state, claims, sink) as descriptors:
        state.prepare()
        for folder in {project.layout.wheels_dir, *(path.parent for path in project.outputs)}:
            state.gate.sweep(folder)
        yield descriptors


def shared_folders(project: Project) -> list[Claim]:
    """Return the folders that other projects may use too: workspaces, and the target Python."""
    claims = [Claim(folder) for folder in project.workspaces if not folder.is_file()]
    with suppress(Failure):  # There is no such Python, and a step will say so.
        is_only_read = not project.python.is_installed_into
        claims.append(Claim(project.python.prefix, is_shared=is_only_read))
    return claims


def _allow_for_overrides(project: Project, state: BuildState, options: Options) -> set[Path] | None:
    """Keep an override for one run from deleting anything, now or in the next run.

    Return the outputs that are wanted with or without the overrides.
    """
    on_file = without_overrides(project, options, state.world)
    if not on_file:
        state.gate.one_offs = project.outputs
        return None
    state.gate.one_offs = project.outputs - on_file.outputs
    return project.outputs | on_file.outputs


def _complete(report: Report, plan: Plan, scheduler: Scheduler) -> None:
    report.steps = list(scheduler.reports.values())
    findings = [finding for step in report.steps for finding in step.findings]
    report.findings[:0] = dict.fromkeys(findings)
    store = scheduler.context.state.store
    if store.problem:
        report.findings.append(cache_unusable(store))
    for name, step in plan.proof.verify.items():
        if verified := scheduler.context.outcome(step):
            library = step.report(verified.result)
            report.libraries.append(plan.proof.checks[name].report(library, scheduler.context))
