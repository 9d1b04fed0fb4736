"""Bringing one stale step up to date: restoring it from the store, or else running it."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from opbuild.engine import freshness, recording
from opbuild.engine.freshness import Verdict
from opbuild.engine.job import Job
from opbuild.engine.node import Outcome, Result
from opbuild.engine.step import Step
from opbuild.model import Code, Failure, Finding
from opbuild.model.report import State, StepReport

_MOST_RETRIES = 3

Part = TypeVar("Part", bound=Step[Any])


def execute(step: Step[Any], verdict: Verdict, job: Job) -> StepReport:
    """Restore or run a step, and return its report."""
    reason = verdict.reason or verdict.reason_to_rerun or ""
    log = str(job.log.path)
    started = time.monotonic()
    remark = ""
    try:
        with job:
            job.note(f"# {step.name}: {reason}")
            state = _retry_on_oom(step, verdict, job)
        findings = job.outcomes[step].findings
        remark = job.outcomes[step].remark
    except (Failure, OSError) as error:
        state = State.FAILED
        findings = [replace(found, log=log) for found in Failure.from_error(error).findings]
    seconds: float | None = time.monotonic() - started
    if state is State.FRESH:
        reason, seconds = "", verdict.last_seconds
    return StepReport(
        step.name,
        state,
        reason,
        seconds,
        log,
        findings=step.attribute([*job.warnings, *findings]),
        remark=remark,
        peak_memory=job.memory.peak,
        actions=dict(job.actions),
    )


def reuse_parts(job: Job, parts: Sequence[Part]) -> list[Part]:
    """Take sub-steps' outcomes from their records or the store. Return those that must run."""
    left = []
    for part in parts:
        verdict = freshness.judge(part, job)
        if not (_reuse(part, verdict, job) or _restore(part, verdict, job)):
            left.append(part)
    return left


def run_parts(job: Job, parts: Sequence[Step[Any]]) -> None:
    """Bring sub-steps up to date in parallel. They share the log and the report of `job`.

    They start in the given order. If a part fails, the others still run, so that the user sees all
    the errors at once.
    """
    errors: dict[Step[Any], Sequence[Finding]] = {}
    counted = [part for part in parts if not part.is_bookkeeping]

    def update(part: Step[Any]) -> None:
        try:
            _update_part(part, job)
        except Failure as failure:
            if any(finding.code is Code.OUT_OF_MEMORY for finding in failure.findings):
                raise
            errors[part] = failure.findings
        if len(counted) > 1:
            finished = sum(other in job.outcomes or other in errors for other in counted)
            job.progress(f"{finished} / {len(counted)}")

    with ThreadPoolExecutor(job.jobs) as pool:
        # `map` cancels the parts that have not started once one has raised.
        list(pool.map(update, parts))
    if errors:
        # An error in a shared header comes from every part that includes the header.
        distinct: dict[str, Finding] = {}
        for finding in (each for part in parts for each in errors.get(part, ())):
            distinct.setdefault(finding.detail or finding.message, finding)
        raise Failure(*distinct.values())


def force_run_part(job: Job, part: Step[Result]) -> Outcome[Result]:
    """Run a sub-step and record its outcome, even if the sub-step is fresh."""
    _restore_or_run(part, freshness.judge(part, job), job)
    return job.outcomes[part]


def _update_part(part: Step[Any], job: Job) -> None:
    with job.part_locks[part.name] if part.runs_once else nullcontext():
        if part.runs_once and part in job.outcomes:
            return
        verdict = freshness.judge(part, job)
        if not _reuse(part, verdict, job):
            job.note(f"# {part.name}: {verdict.reason or verdict.reason_to_rerun}")
            _restore_or_run(part, verdict, job)


def _reuse(step: Step[Any], verdict: Verdict, job: Job) -> bool:
    """Take a step's outcome from its record. Return False if the step is stale."""
    if verdict.reason or verdict.reason_to_rerun or not verdict.last:
        return False
    job.outcomes[step] = verdict.last
    return True


def _restore(step: Step[Any], verdict: Verdict, job: Job) -> bool:
    """Take a step's outputs and outcome from the store. Return False on a cache miss."""
    restored = recording.restore(step, job, verdict)
    if restored:
        job.note(f"# {step.name}: restored from the cache")
        job.outcomes[step] = restored
    return bool(restored)


def _retry_on_oom(step: Step[Any], verdict: Verdict, job: Job) -> State:
    """Run the step. Each time it runs out of memory, retry with half as many parallel jobs."""
    for _ in range(_MOST_RETRIES):
        jobs = job.jobs
        try:
            return _restore_or_run(step, verdict, job)
        except Failure as failure:
            oom_findings = [found for found in failure.findings if found.code is Code.OUT_OF_MEMORY]
            if not oom_findings or jobs == 1:
                raise
            job.runner.limit(jobs // 2)
            message = f"{oom_findings[0].message} Trying again with {jobs // 2} of {jobs} jobs."
            job.note(f"# {message}")
            job.announce(message)
            job.warnings.append(replace(oom_findings[0], message=message).as_warning())
    return _restore_or_run(step, verdict, job)


def _restore_or_run(step: Step[Any], verdict: Verdict, job: Job) -> State:
    if _restore(step, verdict, job):
        return State.RESTORED
    started_ns = recording.begin(step, job)
    started = time.monotonic()
    outcome = step.run(job)
    if any(finding.is_error for finding in outcome.findings):
        job.failed_outcomes[step] = outcome
        raise Failure(*outcome.findings)
    seconds: float | None = time.monotonic() - started
    was_fresh = outcome.changed_nothing and verdict.last and not job.is_forced
    if was_fresh:
        seconds = verdict.last_seconds
    job.outcomes[step] = recording.finish(step, job, verdict, outcome, started_ns, seconds)
    if was_fresh:
        return State.FRESH
    if step.assembles and not job.commands_run:
        return State.RESTORED
    return State.RAN
