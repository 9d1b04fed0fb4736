"""What a step may learn about other steps."""

from opbuild.engine.api import Context, Outcome
from support.fake_steps import FakeStep


def test_only_a_step_that_passed_has_an_outcome():
    passed, failed = FakeStep("passed"), FakeStep("failed")
    context = Context(None, outcomes={passed: Outcome("a")}, failed_outcomes={failed: Outcome("b")})
    assert context.outcome(passed).result == context.result(passed) == "a"
    assert context.outcome(failed) is None
    assert context.outcome(FakeStep("not reached")) is None
