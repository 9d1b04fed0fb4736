"""Bringing a graph of steps up to date, in parallel as far as their dependencies allow."""

import signal
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from enum import Enum, auto
from graphlib import TopologicalSorter
from typing import Any

from opbuild.engine import execution, freshness
from opbuild.engine.context import Context
from opbuild.engine.freshness import Verdict
from opbuild.engine.graph import Graph
from opbuild.engine.job import Job
from opbuild.engine.node import Node
from opbuild.engine.runner import Runner
from opbuild.engine.standby import Standbys
from opbuild.engine.step import Check, Step
from opbuild.model import Failure
from opbuild.model.errors import Interrupted
from opbuild.model.report import Sink, State, StepEnded, StepReport, StepStarted, step_label

_Running = dict[Future[StepReport], Step[Any]]
# Only the main thread handles signals, and it does not wake up if another thread receives one.
_WAKING_SECONDS = 0.2


class Mode(Enum):
    BUILD = auto()
    DRY_RUN = auto()
    """Only report which steps are stale. Start no tool, and change nothing."""
    PREVIEW = auto()
    """A dry run that also calls `preview` on stale steps, which may ask a tool for its version."""


class Scheduler:
    """Processes each node once. If a node fails, only the nodes that wait for it are skipped."""

    def __init__(self, runner: Runner, sink: Sink, mode: Mode, *, is_strict: bool = False) -> None:
        """With `is_strict`, a warning fails its node in this run. The node's record is kept."""
        self.reports: dict[Node[Any], StepReport] = {}
        self._graph = Graph()
        self._runner = runner
        self._sink = sink
        self._mode = mode
        self._is_strict = is_strict
        self._standbys = Standbys(runner)

    def settle(self, graph: Graph) -> None:
        """Process every node of the graph, and put each node's report in `reports`."""
        self._graph = graph
        order = TopologicalSorter({node: graph.waits_for(node) for node in graph.contexts})
        order.prepare()
        running: _Running = {}
        with ThreadPoolExecutor(self._runner.jobs) as pool:
            try:
                while order.is_active():
                    ready = order.get_ready()
                    for node in ready:
                        verdict = self._triage(node)
                        if verdict and isinstance(node, Step):
                            running[pool.submit(self._execute, node, verdict)] = node
                        else:
                            order.done(node)
                    timeout = 0 if ready else _WAKING_SECONDS
                    for future in wait(running, timeout, FIRST_COMPLETED).done:
                        self._report(running[future], future.result())
                        order.done(running.pop(future))
            except BaseException as error:
                self._stop(error, pool, running)
                raise
            finally:
                self._standbys.close()

    def _triage(self, node: Node[Any]) -> Verdict | None:
        """Return a verdict if the node is a step that must run. If not, report the node's state."""
        if blocker := self._blocker(node):
            self._report_blocked(node, blocker)
            return None
        try:
            if isinstance(node, Step):
                return self._judge(node)
            assert isinstance(node, Check)
            outcome = node.evaluate(self._context(node))
            if any(finding.is_error for finding in outcome.findings):
                raise Failure(*outcome.findings)
            self._context(node).outcomes[node] = outcome
            self._report_not_run(node, State.FRESH)
        except (Failure, OSError) as error:
            findings = node.attribute(Failure.from_error(error).findings)
            self._report(node, StepReport(node.name, State.FAILED, findings=findings))
        return None

    def _blocker(self, node: Node[Any]) -> Node[Any] | None:
        """Return a failed, skipped or stale dependency that blocks this node, or None."""
        for need in node.needs:
            if need not in self._context(node).outcomes or self._state(need) is State.FAILED:
                return need
            if isinstance(node, Step) and self._state(need) is State.STALE:  # Only previewed.
                return need
        if self._mode is not Mode.BUILD or (isinstance(node, Check) and node.runs_after_failures):
            return None
        for earlier in self._graph.order_only[node]:
            if self._state(earlier) in (State.FAILED, State.SKIPPED):
                return earlier
        return None

    def _report_blocked(self, node: Node[Any], blocker: Node[Any]) -> None:
        reason = f"after {blocker.name}"
        if self._context(blocker) is not self._context(node):
            reason = f"after {self.reports[blocker].label}"
        if isinstance(node, Step) and self._state(blocker) is State.STALE:
            if blocker.is_bookkeeping:  # The blocker is hidden from the user, so show its reason.
                reason = self.reports[blocker].reason
            record = self._context(node).record(node)
            self._report_not_run(node, State.STALE, reason, record.seconds if record else None)
        else:
            self._report_not_run(node, State.SKIPPED, reason)

    def _judge(self, step: Step[Any]) -> Verdict | None:
        context = self._context(step)
        verdict = freshness.judge(step, context)
        if verdict.reason:
            for output in step.outputs:
                if not output.is_optional:
                    context.state.gate.check(output)
        if self._mode is Mode.BUILD and (verdict.reason or verdict.reason_to_rerun):
            return verdict
        if verdict.last and not verdict.reason:
            context.outcomes[step] = verdict.last
            self._report_not_run(step, State.FRESH, verdict.reason_to_rerun, verdict.last_seconds)
            return None
        if self._mode is Mode.PREVIEW and (preview := step.preview(context)):
            context.outcomes[step] = preview
        state = State.SKIPPED if step.always_runs else State.STALE
        self._report_not_run(step, state, verdict.reason, verdict.last_seconds)
        return None

    def _execute(self, step: Step[Any], verdict: Verdict) -> StepReport:
        reason = verdict.reason or verdict.reason_to_rerun or ""
        context = self._context(step)
        label = step_label(step.name, context.variant)
        self._sink(StepStarted(label, reason, verdict.last_seconds))
        job = Job(step, context, self._runner, self._standbys, self._sink)
        with ThreadPoolExecutor(1) as background:
            job.on_first_command = lambda: background.submit(self._warm_up_after, step, job)
            return execution.execute(step, verdict, job)

    def _warm_up_after(self, step: Step[Any], job: Job) -> None:
        """Call `warm_up` on every step whose only unfinished dependency is `step`."""
        for node, context in self._graph.contexts.items():
            unmet = [need for need in node.needs if need not in job.outcomes]
            if unmet == [step] and isinstance(node, Step) and context.state is job.state:
                node.warm_up(job)

    def _stop(self, error: BaseException, pool: ThreadPoolExecutor, running: _Running) -> None:
        """Stop the running commands, and report the steps that were running them."""
        if isinstance(error, Interrupted):
            self._runner.stop(error.signal_number)
        else:
            self._runner.stop(signal.SIGINT)
        pool.shutdown(cancel_futures=True)
        for future, step in running.items():
            if future.cancelled():
                continue
            if future.exception():
                is_interrupted = isinstance(future.exception(), Interrupted)
                self._report_not_run(step, State.FAILED, "interrupted" if is_interrupted else None)
            else:
                self._report(step, future.result())

    def _report_not_run(
        self, node: Node[Any], state: State, reason: str | None = None, seconds: float | None = None
    ) -> None:
        """Report the state of a node that was not executed in this run."""
        report = StepReport(node.name, state, reason or "", seconds)
        context = self._context(node)
        log = context.state.log(context.state.name_of(node)).path
        if isinstance(node, Step) and log.exists():
            report = replace(report, log=str(log))
        if outcome := context.outcome(node):
            report = replace(report, findings=node.attribute(outcome.findings))
        self._report(node, report)

    def _report(self, node: Node[Any], report: StepReport) -> None:
        report = replace(report, is_bookkeeping=node.is_bookkeeping)
        if self._is_strict:
            report = report.under_strict()
        self.reports[node] = report.in_variant(self._context(node).variant)
        self._sink(StepEnded(self.reports[node]))

    def _state(self, node: Node[Any]) -> State:
        return self.reports[node].state

    def _context(self, node: Node[Any]) -> Context:
        return self._graph.contexts[node]
