"""One run over one project: its lock, its scheduler, and the report that it adds up to."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from opbuild.config.load import Options, load
from opbuild.diagnose.project import cache_unusable
from opbuild.engine import lock
from opbuild.engine.context import Context
from opbuild.engine.graph import Graph
from opbuild.engine.runner import Runner
from opbuild.engine.scheduler import Mode, Scheduler
from opbuild.engine.step import Step
from opbuild.model.events import Sink
from opbuild.model.report import Report
from opbuild.steps.plan import Plan
from opbuild.steps.project import Project
from opbuild.workflows.cache_key import cache_key

Stage = Iterable[Step[Any] | None]


@dataclass(frozen=True)
class Request:
    """What every workflow is given. It fills in `report`, which outlives a failure or a signal."""

    options: Options
    sink: Sink
    report: Report
    wants_cache_key: bool = False
    verbose: bool = False
    locked: bool = False

    def with_lock(self, locked: bool) -> "Request":
        """--locked also means no precompiled header, which can change a library's bytes."""
        assignments = [*self.options.assignments, *["build.pch=false"] * locked]
        return replace(self, options=replace(self.options, assignments=assignments), locked=locked)


@dataclass(frozen=True)
class Session:
    project: Project
    plan: Plan
    scheduler: Scheduler
    report: Report
    dry_run: bool

    @property
    def failed(self) -> bool:
        return self.scheduler.failed or any(finding.is_error for finding in self.report.findings)

    def run(self, *stages: Stage) -> None:
        """Settle each stage in turn. Once anything has failed, the later ones are skipped."""
        for stage in stages:
            steps = graph_of(stage)
            if self.failed and not self.dry_run:
                self.scheduler.skip(steps, "after a failure")
            else:
                self.scheduler.settle(steps)


def graph_of(stage: Stage) -> Graph:
    graph = Graph()
    graph.add(stage)
    return graph


def open_project(options: Options) -> Project:
    project = Project(*load(options))
    project.validate()
    return project


@contextmanager
def session(
    request: Request,
    *,
    dry_run: bool = False,
    force: bool = False,
    builds: bool = True,
    enforces_pins: bool = True,
) -> Iterator[Session]:
    """One that `builds` nothing only identifies tools, so a test command may start it."""
    project, report = open_project(request.options), request.report
    state = project.state
    with ExitStack() as stack:
        runner = Runner()
        if not dry_run and (builds or project.root not in lock.held_by_parent(state.world)):
            held = stack.enter_context(lock.locking(state, [], request.sink))
            runner = stack.enter_context(closing(Runner(project.budget.jobs, list(held.values()))))
            project.prepare()
            stack.callback(state.save)
        scheduler = Scheduler(
            Context(state, force), runner, request.sink, Mode.DRY_RUN if dry_run else Mode.BUILD
        )
        plan = Plan(project, enforces_pins)
        report.folders = [project.root, *plan.workspaces]
        try:
            if request.wants_cache_key:
                report.cache_key = cache_key(project, plan, scheduler.context)
            yield Session(project, plan, scheduler, report, dry_run)
        finally:
            report.steps = list(scheduler.reports.values())
            report.findings += _unique(step.findings for step in report.steps)
            if state.store.problem:
                report.findings.append(cache_unusable(state.store))
            report.libraries = [
                step.report()
                for step in plan.verify.values()
                if step.outcome and step in scheduler.reports
            ]


def _unique(groups: Iterable[Sequence[Any]]) -> list[Any]:
    return list(dict.fromkeys(itertools.chain.from_iterable(groups)))
