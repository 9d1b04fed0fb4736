"""Bringing a graph of steps up to date, in parallel where it allows."""

import signal
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any

from opbuild.engine.execution import Executor
from opbuild.engine.freshness import Freshness, Verdict
from opbuild.engine.runner import Runner
from opbuild.engine.state import BuildState
from opbuild.engine.step import Step
from opbuild.model.errors import Failure, Interrupted
from opbuild.model.events import Sink, StepEnded
from opbuild.model.report import State, StepReport


class Scheduler:
    """Settles each step once. A failure skips the steps behind it, and no others."""

    def __init__(
        self,
        state: BuildState,
        runner: Runner,
        sink: Sink,
        *,
        dry_run: bool = False,
        force: bool = False,
    ) -> None:
        self.reports: dict[str, StepReport] = {}
        self.freshness = Freshness(state, forced=force)
        self.dry_run = dry_run
        self._executor = Executor(state, runner, sink, self.freshness)
        self._state = state
        self._runner = runner
        self._sink = sink
        self._adopted: set[str] = set()

    @property
    def failed(self) -> bool:
        return any(report.state is State.FAILED for report in self.reports.values())

    def settle(self, goals: Iterable[Step[Any]]) -> None:
        """Settle these steps and all that they come after."""
        graph = TopologicalSorter(self._unsettled(goals))
        graph.prepare()
        running: dict[Future[StepReport], Step[Any]] = {}
        with ThreadPoolExecutor(self._runner.jobs) as pool:
            try:
                while graph.is_active():
                    for step in (ready := graph.get_ready()):
                        if verdict := self._triage(step):
                            running[pool.submit(self._executor.run, step, verdict)] = step
                        else:
                            graph.done(step)
                    for future in wait(running, 0 if ready else None, FIRST_COMPLETED).done:
                        self._end(future.result())
                        graph.done(running.pop(future))
            except BaseException as error:
                number = error.signal_number if isinstance(error, Interrupted) else signal.SIGINT
                self._runner.stop(number)
                pool.shutdown(cancel_futures=True)
                self._end_interrupted(running)
                raise

    def close(self) -> None:
        self._executor.standbys.close()

    def skip(self, goals: Iterable[Step[Any]], reason: str) -> None:
        for step in TopologicalSorter(self._unsettled(goals)).static_order():
            self._end(StepReport(step.name, State.SKIPPED, reason))

    def adopt(self, step: Step[Any]) -> bool:
        """Take a step's last outcome as it is, fresh or not. False where it has none."""
        step.outcome = step.outcome or self.freshness.last(step)
        if step.outcome:
            self._adopted.add(step.name)
        return step.outcome is not None

    def _unsettled(self, goals: Iterable[Step[Any]]) -> dict[Step[Any], list[Step[Any]]]:
        graph: dict[Step[Any], list[Step[Any]]] = {}

        def visit(step: Step[Any]) -> bool:
            if step.name in self.reports or step.name in self._adopted:
                return False
            if step not in graph:
                graph[step] = [earlier for earlier in step.after if visit(earlier)]
            return True

        for goal in goals:
            visit(goal)
        return graph

    def _triage(self, step: Step[Any]) -> Verdict | None:
        """The verdict on a step that must run now. Any other step is reported here."""
        if blocker := next((earlier for earlier in step.after if not earlier.outcome), None):
            stale = self.reports[blocker.name].state is State.STALE
            record = self._state.record(step.name) if stale else None
            report = self._idle(
                step, State.STALE if stale else State.SKIPPED, f"after {blocker.name}"
            )
            self._end(replace(report, seconds=record.seconds) if record else report)
            return None
        try:
            verdict = self.freshness.judge(step)
        except Failure as failure:
            self._end(StepReport(step.name, State.FAILED, findings=step.own(failure.findings)))
            return None
        if verdict.reason is None:
            step.outcome = verdict.last
            report = self._idle(step, State.FRESH, "")
        elif self.dry_run:
            report = self._idle(
                step, State.SKIPPED if step.always_runs else State.STALE, verdict.reason
            )
        else:
            return verdict
        self._end(replace(report, seconds=verdict.last_seconds))
        return None

    def _idle(self, step: Step[Any], state: State, reason: str) -> StepReport:
        log = self._state.log(step.name).path
        findings = step.own(step.outcome.findings if step.outcome else ())
        return StepReport(
            step.name, state, reason, None, str(log) if log.exists() else None, findings
        )

    def _end_interrupted(self, running: dict[Future[StepReport], Step[Any]]) -> None:
        for future, step in running.items():
            if not future.cancelled():
                cut_short = self._idle(step, State.FAILED, "interrupted")
                self._end(cut_short if future.exception() else future.result())

    def _end(self, report: StepReport) -> None:
        self.reports[report.name] = report
        self._sink(StepEnded(report))
