"""Running one step: its report, its retries and its parts."""

import errno
import time
from pathlib import Path

import pytest

from opbuild.engine.api import Command, Discovered, reuse_parts, run_parts
from opbuild.engine.execution import force_run_part
from opbuild.model import Code, Failure
from opbuild.model.report import Notice, State, StepProgress
from support.fake_steps import ERROR, WARNING, FakeStep, raising

INCOMPLETE = Discovered(incomplete="its inputs are unknown")


def test_the_report_of_a_run_says_what_happened(box):
    step = FakeStep(outcome={"remark": "quickly", "findings": [WARNING]})
    step.action = lambda job: (job.actions.update(local=2), setattr(job.memory, "peak", 7))
    report = box.build(step)
    assert (report.state, report.reason) == (State.RAN, "no earlier result")
    assert (report.remark, report.actions, report.peak_memory) == ("quickly", {"local": 2}, 7)
    assert [(found.message, found.library) for found in report.findings] == [
        (WARNING.message, "lib")
    ]
    assert Path(report.log).read_text() == "# copy: no earlier result\n"
    assert report.seconds is not None


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        ({"action": raising(Failure(ERROR))}, ERROR.message),
        ({"action": raising(OSError(errno.ENOSPC, "No space"))}, "No space."),
        ({"outcome": {"findings": [WARNING, ERROR]}}, ERROR.message),
    ],
)
def test_a_failure_points_to_the_log_and_is_neither_retried_nor_recorded(box, traits, message):
    step = FakeStep(**traits)
    report = box.build(step, jobs=2)
    assert (report.state, step.runs, box.context.record(step)) == (State.FAILED, 1, None)
    assert (report.findings[-1].message, report.findings[-1].log) == (message, report.log)
    assert (step in box.context.failed_outcomes) == ("outcome" in traits)


@pytest.mark.parametrize(("jobs", "tried"), [(1, [1]), (5, [5, 2, 1]), (32, [32, 16, 8, 4])])
def test_a_step_that_runs_out_of_memory_is_retried_with_half_the_jobs(box, jobs, tried):
    def action(job):
        seen.append(job.jobs)
        raise Failure.of(Code.OUT_OF_MEMORY, "Killed.")

    seen = []
    report = box.build(FakeStep(action=action), jobs=jobs)
    assert seen == tried
    warnings = [found.message for found in report.findings if not found.is_error]
    assert warnings == [f"Killed. Trying again with {n // 2} of {n} jobs." for n in tried[:-1]]
    assert warnings == [event.text for event in box.events if isinstance(event, Notice)]


def test_a_step_with_unknown_inputs_always_runs_and_is_fresh_if_its_tool_says_so(box):
    step = FakeStep(shareable=True)
    box.build(step)  # The store now has an entry, which must not be used below.
    step.outcome["discovered"] = INCOMPLETE
    box.build(step, is_forced=True)
    assert box.why_stale(step) == box.build(step).reason == INCOMPLETE.incomplete
    seconds = box.context.record(step).seconds
    step.outcome["changed_nothing"] = True
    report = box.build(step)
    assert (report.state, report.reason, report.seconds, step.runs) == ("fresh", "", seconds, 4)
    assert box.context.record(step).seconds == seconds
    assert box.build(step, is_forced=True).state is State.RAN
    assert box.build(FakeStep("first", outcome=step.outcome)).state is State.RAN


def test_only_stale_parts_run_and_their_step_is_restored_if_no_command_ran(box):
    parts = [FakeStep("a"), FakeStep("b"), FakeStep("c", outcome={"discovered": INCOMPLETE})]
    parts[0].action = lambda job: job.run(Command(["true"]))
    step = FakeStep(assembles=True, always_runs=True, action=lambda job: run_parts(job, parts))
    assert box.build(step).state is State.RAN
    parts[1].words = ["-g"]
    report = box.build(step)
    assert (report.state, [part.runs for part in parts]) == (State.RESTORED, [1, 2, 2])
    assert [box.context.result(part) for part in parts] == ["one"] * 3
    assert "# b: the command has gained -g" in Path(report.log).read_text()
    progress = [event.text for event in box.events if isinstance(event, StepProgress)]
    assert progress == ["1 / 3", "2 / 3", "3 / 3"]
    box.build(FakeStep("forcing", action=lambda job: force_run_part(job, parts[0])))
    assert parts[0].runs == 2


def test_a_failed_part_fails_its_step(box):
    part = FakeStep("part", outcome={"findings": [ERROR]})
    assert box.build(FakeStep(action=lambda job: run_parts(job, [part]))).state is State.FAILED


def test_a_part_that_runs_once_is_waited_for_by_the_others_that_need_it(box):
    common = FakeStep("common", runs_once=True, action=lambda job: time.sleep(0.05))
    seen = []

    def use_common(job):
        run_parts(job, [common])
        seen.append(job.result(common))

    def run_users(job):
        job.runner.jobs = 3
        run_parts(job, [FakeStep(name, action=use_common) for name in "abc"])

    box.build(FakeStep(action=run_users), is_forced=True)
    assert (common.runs, seen) == (1, ["one"] * 3)


def test_reusing_parts_leaves_those_that_are_neither_fresh_nor_stored(box):
    fresh, stored, new = FakeStep("fresh"), FakeStep("stored", shareable=True), FakeStep("new")
    box.build(fresh)
    for flag in ("-O1", "-O2"):
        stored.words = [flag]
        box.build(stored)
    stored.words = ["-O1"]
    left = []
    box.build(FakeStep(action=lambda job: left.extend(reuse_parts(job, [fresh, stored, new]))))
    assert (left, fresh.runs, stored.runs, new.runs) == ([new], 1, 2, 0)
