from signal import SIGKILL, SIGSEGV

import pytest

from opbuild.probe.checker.core.evidence import Evidence, Plan
from opbuild.probe.checker.core.subject import Crash, Experiment
from opbuild.probe.checker.core.verdicts import Violation
from support.fake_ops import FakeSubject, Killed, check, fake_op, hang, shapes_of


def is_positive(program):
    if (program.run()[0] < 0).any():
        raise Violation("negative")


def cases(op, *scenarios, tries=1, can_shrink=True):
    """Test the scenarios in one process. Return the cases that are worth reporting."""
    subject = FakeSubject(op)
    evidence = Evidence(subject)
    evidence.usual_attributes = op.signature.defaults
    plan = Plan(lambda scenario: Experiment(is_positive, scenario, tries=tries), "sign", can_shrink)
    for scenario in scenarios:
        experiment = plan.experiment_for(scenario)
        try:
            subject.run(experiment)
        except Violation as violation:
            evidence.add_violation(violation, experiment, plan, "a label")
        except Crash as crash:
            evidence.add_crash(crash, "a label", plan)
    return evidence.worth_reporting()


def failing_once(failure):
    """Return an op that crashes whenever x is empty, and raises `failure` in its first call."""
    failures = [failure]

    @fake_op()
    def flaky(x):
        if failures:
            raise failures.pop()
        check(x.size)
        return x

    return flaky


@fake_op(negate=False, unrelated=1)
def negated_if_long(x, negate):
    return -x if negate and len(x) >= 10 else x


def test_a_fault_is_confirmed_and_reported_for_the_simplest_call_that_shows_it():
    (case,) = cases(negated_if_long, negated_if_long.scenario((64,), negate=True, unrelated=7))
    assert (case.kind, case.label, case.shows_by_itself) == ("negative", "a label", True)
    assert shapes_of(case.experiment.scenario.call) == [(16,)]
    assert case.experiment.scenario.call.attributes == {"negate": True, "unrelated": 1}


def test_a_fault_that_needs_its_size_is_not_shrunk():
    scenario = negated_if_long.scenario((64,), negate=True)
    (case,) = cases(negated_if_long, scenario, can_shrink=False)
    assert case.experiment.scenario == scenario


def test_many_calls_that_show_one_fault_give_one_case():
    scenarios = [negated_if_long.scenario((size,), negate=True) for size in (10, 20, 30)]
    assert [case.kind for case in cases(negated_if_long, *scenarios)] == ["negative"]


def test_each_cause_of_a_crash_gives_one_case_and_shrinking_keeps_to_its_cause():
    @fake_op()
    def two_checks(x):
        check(len(x) != 1, "Check failed: not a single row")
        check(len(x) < 10, f"Check failed: rows < 10 ({len(x)} vs. 10)")
        return x

    found = cases(two_checks, *(two_checks.scenario((size,)) for size in (64, 99, 1)))
    assert [case.crash.death.last_words for case in found] == [
        "Check failed: rows < 10 (16 vs. 10)",
        "Check failed: not a single row",
    ]


def test_an_op_that_crashes_in_many_ways_gets_only_three_cases():
    @fake_op()
    def fragile(x):
        check(False, f"Check failed: {'x' * len(x)}")

    assert len(cases(fragile, *(fragile.scenario((size,)) for size in range(1, 7)))) == 3


def test_a_crash_that_a_plain_call_shows_is_reported_with_the_plain_call():
    @fake_op()
    def always(x):
        check(False)

    (case,) = cases(always, always.scenario())
    assert case.experiment.test is FakeSubject().plain_call(None).test


@pytest.mark.parametrize("position", [0, 3, 6])
def test_a_fault_that_needs_an_earlier_call_comes_with_just_that_call(position):
    @fake_op()
    def poisoned_by_a_scalar(x, process):
        is_poisoned = process.state.setdefault("poisoned", False)
        process.state["poisoned"] |= x.ndim == 0
        return -x if is_poisoned and x.ndim == 2 else x

    shapes = [(size,) for size in range(1, 7)]
    shapes.insert(position, ())
    scenarios = [poisoned_by_a_scalar.scenario(shape) for shape in (*shapes, (2, 2))]
    (case,) = cases(poisoned_by_a_scalar, *scenarios)
    assert case.was_seen_again
    assert case.earlier_scenarios == [scenarios[position]]


def test_a_damaged_heap_that_crashes_only_after_several_calls_is_confirmed():
    @fake_op()
    def overrun(x, process):
        process.state["calls"] = process.state.get("calls", 0) + 1
        check(process.state["calls"] < 10, "free(): invalid pointer")
        return x

    (case,) = cases(overrun, *[overrun.scenario()] * 10)
    assert (case.kind, case.shows_by_itself) == ("crash", True)


def test_a_race_gets_as_many_tries_as_its_property_asks_for():
    @fake_op()
    def racy(x, process):
        process.state["calls"] = process.state.get("calls", 0) + 1
        return -x if process.state["calls"] == 5 else x

    scenarios = [racy.scenario()] * 5
    assert [case.was_seen_again for case in cases(racy, *scenarios, tries=1)] == [False]
    assert [case.was_seen_again for case in cases(racy, *scenarios, tries=10)] == [True]


def test_a_crash_that_is_never_seen_again_is_reported_as_unconfirmed():
    op = failing_once(Killed())
    (case,) = cases(op, op.scenario())
    assert (case.kind, case.was_seen_again) == ("crash", False)


@pytest.mark.parametrize("returncode", [None, -SIGKILL], ids=["timeout", "killed"])
def test_one_timeout_or_kill_is_blamed_on_the_machine(returncode):
    op = failing_once(Killed(returncode=returncode))
    assert cases(op, op.scenario()) == []


@pytest.mark.parametrize(
    "chance", [Killed(), Killed("malloc(): corrupted top size"), Violation("negative")]
)
def test_a_chance_symptom_gives_way_to_a_crash_that_always_happens(chance):
    op = failing_once(chance)
    (case,) = cases(op, op.scenario((3,)), op.scenario((0,)))
    assert (case.crash.death.returncode, case.was_seen_again) == (-SIGSEGV, True)
    assert shapes_of(case.experiment.scenario.call) == [(0,)]


def test_a_hang_is_confirmed_by_one_more_call_because_each_takes_the_whole_time_limit():
    calls = []

    @fake_op()
    def endless(x):
        calls.append(x.shape)
        hang()

    (case,) = cases(endless, endless.scenario((64, 3)))
    assert (case.kind, case.was_seen_again) == ("timeout", True)
    assert calls == [(64, 3), (1, 1)]
