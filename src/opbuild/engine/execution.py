"""Making one stale step fresh: from the store where it can be, else by running it."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from opbuild.engine.freshness import Freshness, Verdict
from opbuild.engine.job import Job
from opbuild.engine.runner import Runner
from opbuild.engine.standby import Standbys
from opbuild.engine.state import BuildState
from opbuild.engine.step import Outcome, Step
from opbuild.model.errors import Failure
from opbuild.model.events import Notice, Sink, StepStarted
from opbuild.model.findings import Code, Finding
from opbuild.model.report import State, StepReport

_MOST_RETRIES = 3


class Executor:
    def __init__(self, state: BuildState, runner: Runner, sink: Sink, freshness: Freshness) -> None:
        self.state = state
        self.runner = runner
        self.sink = sink
        self.freshness = freshness
        self.standbys = Standbys(runner)

    def run(self, step: Step[Any], verdict: Verdict) -> StepReport:
        reason, log_path = verdict.reason or "", self.state.log(step.name).path
        self.sink(StepStarted(step.name, reason))
        started = time.monotonic()
        findings: Sequence[Finding]
        job = Job(step.name, self)
        try:
            with job:
                job.note(f"# {step.name}: {reason}")
                state = self._persevere(step, verdict, job)
            findings = step.outcome.findings if step.outcome else ()
        except OSError as error:
            state, findings = State.FAILED, Failure.from_os(error).findings
        except Failure as failure:
            state, findings = State.FAILED, failure.findings
        findings = [*job.warnings, *findings]
        return StepReport(
            step.name,
            state,
            reason,
            seconds=time.monotonic() - started,
            log=str(log_path),
            findings=step.own(replace(f, log=str(log_path)) if f.is_error else f for f in findings),
            remark=step.outcome.remark if step.outcome else "",
            peak_memory=job.memory.peak,
            actions=dict(job.actions),
        )

    def _persevere(self, step: Step[Any], verdict: Verdict, job: Job) -> State:
        """Run the step, and again with half the jobs each time that memory runs out."""
        for _ in range(_MOST_RETRIES):
            jobs = self.runner.jobs
            try:
                return self._make_fresh(step, verdict, job)
            except Failure as failure:
                starved = [f for f in failure.findings if f.code is Code.OUT_OF_MEMORY]
                if not starved or jobs == 1:
                    raise
                self.runner.limit(jobs // 2)
                message = f"{starved[0].message} Trying again with {jobs // 2} of {jobs} jobs."
                job.note(f"# {message}")
                self.sink(Notice(message))
                job.warnings.append(replace(starved[0], message=message).as_warning())
        return self._make_fresh(step, verdict, job)

    def _make_fresh(self, step: Step[Any], verdict: Verdict, job: Job) -> State:
        if restored := self.freshness.restore(step, verdict):
            job.note(f"# {step.name}: restored from the cache")
            step.outcome = restored
            return State.RESTORED
        self.freshness.begin(step)
        started, started_ns = time.monotonic(), self.state.filesystem_time_ns()
        self.state.world.invalidate()  # What was seen before this moment is not to be relied on.
        outcome: Outcome[Any] = step.run(job)
        if any(finding.is_error for finding in outcome.findings):
            raise Failure(*outcome.findings)
        seconds = time.monotonic() - started
        step.outcome = self.freshness.finish(step, verdict, outcome, started_ns, seconds)
        return State.RESTORED if step.assembles and not job.commands_run else State.RAN

    def settle_parts(self, job: Job, parts: Sequence[Step[Any]]) -> None:
        def settle(part: Step[Any]) -> None:
            verdict = self.freshness.judge(part)
            if verdict.reason is None:
                part.outcome = verdict.last
            else:
                job.note(f"# {part.name}: {verdict.reason}")
                self._make_fresh(part, verdict, job)
            if len(parts) > 1:
                job.progress(f"{sum(bool(each.outcome) for each in parts)} / {len(parts)}")

        with ThreadPoolExecutor(self.runner.jobs) as pool:
            # `map` cancels the parts that have not started once one has failed.
            list(pool.map(settle, parts))
