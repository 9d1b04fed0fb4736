"""Which nodes run, which are skipped, and what is reported."""

import signal
import threading

import pytest

from opbuild.engine.api import Command, Outcome, Output
from opbuild.engine.scheduler import Mode
from opbuild.model import Code
from opbuild.model.errors import Interrupted
from opbuild.model.report import State, StepEnded, StepStarted
from support.fake_steps import ERROR, WARNING, FakeCheck, FakeStep, raising


class Later(FakeStep):
    pass


def summary(box):
    return {node.name: (report.state, report.reason) for node, report in box.reports.items()}


def test_a_fresh_step_does_not_run_but_gives_its_result_log_and_warnings(box):
    step = FakeStep(outcome={"findings": [WARNING]})
    first = box.build(step, variant="v")
    assert (box.events[0], box.events[-1]) == (
        StepStarted("v/copy", first.reason),
        StepEnded(first),
    )
    report = box.build(step, variant="v")
    assert (report.state, step.runs, box.context.result(step)) == (State.FRESH, 1, "one")
    assert (report.log, report.findings, report.variant) == (first.log, first.findings, "v")
    assert report.seconds == box.context.record(step).seconds is not None
    assert box.events == [StepEnded(report)]


def test_strict_fails_a_step_alike_when_it_ran_is_fresh_or_is_restored(box):
    step = box.step(outcome={"findings": [WARNING]}, shareable=True)
    goals = [FakeStep("child", [step]), FakeStep("other"), step]
    ran = box.build(*goals, is_strict=True)
    fresh = box.build(*goals, is_strict=True)
    box.remove("out.txt")
    restored = box.build(*goals, is_strict=True)
    assert {report.state for report in (ran, fresh, restored)} == {State.FAILED}
    assert ran.findings == fresh.findings == restored.findings
    (finding,) = ran.findings
    assert (finding.code, finding.is_error) == (WARNING.code, True)
    assert finding.message == "It looks odd. (--strict makes this warning an error.)"
    assert summary(box)["child"] == ("skipped", "after copy")
    assert summary(box)["other"] == ("fresh", "")
    assert (box.build(step).state, step.runs) == (State.FRESH, 1)


def test_strict_stops_at_a_warning_of_an_early_check(box):
    check = FakeCheck(findings=[WARNING])
    report = box.build(check, Later(), order={Later: (FakeCheck,)}, is_strict=True)
    assert (report.state, report.reason) == (State.SKIPPED, "after check")


def test_strict_leaves_an_error_as_it_is(box):
    step = FakeStep(outcome={"findings": [ERROR]})
    assert box.build(step, is_strict=True).findings == box.build(step).findings


def test_a_failure_skips_only_what_waits_for_it(box):
    bad = FakeStep("bad", outcome={"findings": [ERROR]})
    child = FakeStep("child", [bad])
    box.build(FakeCheck("check", [child]), FakeStep("other"), FakeStep("next", follows=[bad]))
    assert summary(box) == {
        "bad": ("failed", "no earlier result"),
        "child": ("skipped", "after bad"),
        "check": ("skipped", "after child"),
        "other": ("ran", "no earlier result"),
        "next": ("ran", "no earlier result"),
    }


@pytest.mark.parametrize(
    ("traits", "state"),
    [
        ({"findings": [WARNING]}, State.FRESH),
        ({"findings": [WARNING, ERROR]}, State.FAILED),
        ({"action": raising(OSError("broken"))}, State.FAILED),
    ],
)
def test_a_check_fails_only_on_an_error(box, traits, state):
    check = FakeCheck(**traits)
    report = box.build(check, mode=Mode.DRY_RUN)
    assert (report.state, report.is_bookkeeping, report.findings[0].library) == (state, True, "lib")
    assert (check in box.context.outcomes) == (state is State.FRESH)


@pytest.mark.parametrize(("mode", "state"), [(Mode.BUILD, "skipped"), (Mode.DRY_RUN, "stale")])
@pytest.mark.parametrize("is_direct", [True, False])
def test_an_order_only_failure_skips_a_step_in_a_build(box, mode, state, is_direct):
    bad = FakeCheck(findings=[ERROR])
    first = bad if is_direct else FakeCheck("skipped", [bad])
    kind = type("First", (FakeCheck,), {})
    first.__class__ = kind
    assert box.build(first, Later(), mode=mode, order={Later: (kind,)}).state == state


@pytest.mark.parametrize(("asks", "state"), [(True, "fresh"), (False, "skipped")])
def test_a_check_may_ask_to_run_after_failures(box, asks, state):
    goals = FakeStep(outcome={"findings": [ERROR]}), FakeCheck(runs_after_failures=asks)
    assert box.build(*goals, order={FakeCheck: (FakeStep,)}).state == state


@pytest.mark.parametrize(("mode", "check"), [(Mode.DRY_RUN, "skipped"), (Mode.PREVIEW, "fresh")])
@pytest.mark.parametrize(("is_hidden", "reason"), [(False, "after need"), (True, "in.txt changed")])
def test_a_dry_run_runs_nothing_and_passes_staleness_on(box, mode, check, is_hidden, reason):
    need = FakeStep("need", is_bookkeeping=is_hidden, preview=lambda context: Outcome("guess"))
    step = FakeStep("step", [need])
    box.build(step)
    box.write("in.txt")
    report = box.build(FakeCheck(needs=[need]), FakeStep("test", always_runs=True), step, mode=mode)
    assert (report.state, report.reason, need.runs) == (State.STALE, reason, 1)
    assert report.seconds == box.context.record(step).seconds
    assert summary(box)["need"] == ("stale", "in.txt changed")
    assert (summary(box)["check"][0], summary(box)["test"][0]) == (check, "skipped")


def test_a_users_file_at_an_output_fails_the_step_before_it_runs_unless_it_is_optional(box):
    step = box.step("in.txt")
    assert [found.code for found in box.build(step).findings] == [Code.FILE_IN_THE_WAY]
    assert step.runs == 0
    step.outputs = [Output(box.root / "in.txt", is_optional=True)]
    assert box.build(step, mode=Mode.DRY_RUN).state is State.STALE


def test_independent_steps_run_at_the_same_time(box):
    both = threading.Barrier(2, timeout=30)
    box.build(*(FakeStep(name, action=lambda job: both.wait()) for name in "ab"), jobs=2)
    assert {report.state for report in box.reports.values()} == {State.RAN}


def test_a_step_warms_up_once_when_its_last_need_starts_a_command(box):
    warmed, first = [], FakeStep("first")
    first.action = lambda job: job.run(Command(["true"]))
    last = FakeStep("last", [first], action=lambda job: (first.action(job), first.action(job)))
    step = FakeStep("step", [first, last], warm_up=lambda job: warmed.append(job.log.path.name))
    box.build(FakeCheck(needs=[last]), step)
    assert warmed == ["last.log"]


@pytest.mark.parametrize(
    ("error", "reason", "number"),
    [(Interrupted(signal.SIGTERM), "interrupted", signal.SIGTERM), (KeyError(), "", signal.SIGINT)],
)
def test_an_exception_stops_the_run_and_its_commands(box, error, reason, number):
    with pytest.raises(type(error)):
        box.build(FakeStep("next", [FakeStep(action=raising(error))]))
    assert summary(box) == {"copy": ("failed", reason)}
    with pytest.raises(Interrupted) as caught:
        box.runner.run(Command(["true"]))
    assert caught.value.signal_number == number


def test_a_step_that_finishes_after_an_interrupt_is_still_reported(box):
    started = threading.Event()
    check = FakeCheck(action=lambda context: started.wait(30) and raising(Interrupted(2))())
    with pytest.raises(Interrupted):
        box.build(FakeStep(action=lambda job: started.set()), check)
    assert summary(box)["copy"][0] is State.RAN
