"""The line that reports a step."""

import pytest

from opbuild.cli import text
from opbuild.model import Code, Finding
from opbuild.model.report import State, StepReport


def test_a_failed_step_does_not_show_why_it_was_stale():
    error = Finding(Code.BUILD_FAILED, "It does not compile.")
    failed = StepReport("op:A", State.FAILED, "no earlier result", 2.0, findings=(error,))
    assert text.step_line(failed).split() == ["op:A", "failed", "(2.0", "s)"]


@pytest.mark.parametrize(
    ("state", "reason"), [(State.RAN, "a.cc changed"), (State.FAILED, "interrupted")]
)
def test_other_reasons_are_shown(state, reason):
    assert text.step_line(StepReport("op:A", state, reason)).endswith(f"{state.value}: {reason}")
