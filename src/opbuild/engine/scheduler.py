"""Bringing a graph of steps up to date, in parallel where it allows."""

import signal
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any

from opbuild.engine.freshness import Freshness, Verdict
from opbuild.engine.job import Job
from opbuild.engine.process import Runner
from opbuild.engine.state import BuildState
from opbuild.engine.step import Outcome, Step
from opbuild.model.errors import Failure, Interrupted
from opbuild.model.events import Sink, StepEnded, StepStarted
from opbuild.model.findings import Finding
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
        self.freshness = Freshness(state)
        self._state = state
        self._runner = runner
        self._sink = sink
        self.dry_run = dry_run
        self._force = force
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
                            running[pool.submit(self._run, step, verdict)] = step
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
            self._end_idle(step, State.STALE if stale else State.SKIPPED, f"after {blocker.name}")
            return None
        try:
            verdict = self._judge(step)
        except Failure as failure:
            self._end(StepReport(step.name, State.FAILED, findings=_own(step, failure.findings)))
            return None
        if verdict.reason is None:
            assert verdict.record
            step.outcome = self.freshness.outcome(step, verdict.record)
            self._end(self._report(step, State.FRESH, "", verdict.record.seconds))
        elif self.dry_run:
            self._end_idle(step, State.SKIPPED if step.always_runs else State.STALE, verdict.reason)
        else:
            return verdict
        return None

    def _judge(self, step: Step[Any]) -> Verdict:
        if step.always_runs:
            return Verdict(step.key(), None, "runs every time")
        if self._force:
            return Verdict(step.key(), None, "--clean was given")
        return self.freshness.judge(step)

    def _run(self, step: Step[Any], verdict: Verdict) -> StepReport:
        reason, log_path = verdict.reason or "", self._state.log(step.name)
        self._sink(StepStarted(step.name, reason))
        started = time.monotonic()
        try:
            with log_path.open("w", encoding="utf-8", errors="replace") as log:
                job = Job(
                    step.name,
                    self._runner,
                    self._sink,
                    log,
                    self._state.scratch,
                    self._force,
                    self._settle_parts,
                )
                job.note(f"# {step.name}: {reason}")
                self._execute(step, verdict, job)
            state = State.RESTORED if step.assembles and not job.commands_run else State.RAN
            return self._report(step, state, reason, time.monotonic() - started)
        except OSError as error:
            findings = Failure.from_os(error).findings
        except Failure as failure:
            findings = failure.findings
        findings = tuple(replace(f, log=str(log_path)) if f.is_error else f for f in findings)
        seconds = time.monotonic() - started
        return StepReport(
            step.name, State.FAILED, reason, seconds, str(log_path), _own(step, findings)
        )

    def _execute(self, step: Step[Any], verdict: Verdict, job: Job) -> None:
        self.freshness.begin(step)
        started, started_ns = time.monotonic(), self._filesystem_time_ns()
        outcome: Outcome[Any] = step.run(job)
        if any(finding.is_error for finding in outcome.findings):
            raise Failure(*outcome.findings)
        self.freshness.finish(step, verdict.key, outcome, started_ns, time.monotonic() - started)
        step.outcome = outcome

    def _settle_parts(self, job: Job, parts: Sequence[Step[Any]]) -> None:
        def settle(part: Step[Any]) -> None:
            verdict = self._judge(part)
            if verdict.record and verdict.reason is None:
                part.outcome = self.freshness.outcome(part, verdict.record)
            else:
                job.note(f"# {part.name}: {verdict.reason}")
                self._execute(part, verdict, job)
            job.progress(f"{sum(bool(each.outcome) for each in parts)} / {len(parts)}")

        with ThreadPoolExecutor(self._runner.jobs) as pool:
            # `map` cancels the parts that have not started once one has failed.
            list(pool.map(settle, parts))

    def _filesystem_time_ns(self) -> int:
        """Now, by the clock that stamps files: it is coarser than the system's, or remote."""
        self._state.logs.touch()
        return self._state.logs.stat().st_ctime_ns

    def _report(self, step: Step[Any], state: State, why: str, seconds: float | None) -> StepReport:
        log = self._state.log(step.name)
        report = StepReport(step.name, state, why, seconds, str(log) if log.exists() else None)
        if outcome := step.outcome:
            return replace(report, findings=_own(step, outcome.findings), remark=outcome.remark)
        return report

    def _end_idle(self, step: Step[Any], state: State, reason: str) -> None:
        record = self._state.records.get(step.name) if self.dry_run else None
        self._end(self._report(step, state, reason, record.seconds if record else None))

    def _end_interrupted(self, running: dict[Future[StepReport], Step[Any]]) -> None:
        for future, step in running.items():
            if not future.cancelled():
                cut_short = self._report(step, State.FAILED, "interrupted", None)
                self._end(cut_short if future.exception() else future.result())

    def _end(self, report: StepReport) -> None:
        self.reports[report.name] = report
        self._sink(StepEnded(report))


def _own(step: Step[Any], findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(replace(f, library=f.library or step.library) for f in findings)
