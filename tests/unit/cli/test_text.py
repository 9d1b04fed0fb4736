"""The lines that report a step and an op."""

import pytest

from opbuild.cli import text
from opbuild.model import Code, Finding
from opbuild.model.report import LibraryReport, OpReport, State, StepReport


def test_a_failed_step_does_not_show_why_it_was_stale():
    error = Finding(Code.BUILD_FAILED, "It does not compile.")
    failed = StepReport("op:A", State.FAILED, "no earlier result", 2.0, findings=(error,))
    assert text.step_line(failed).split() == ["op:A", "failed", "(2.0", "s)"]


@pytest.mark.parametrize(
    ("state", "reason"), [(State.RAN, "a.cc changed"), (State.FAILED, "interrupted")]
)
def test_other_reasons_are_shown(state, reason):
    assert text.step_line(StepReport("op:A", state, reason)).endswith(f"{state.value}: {reason}")


def lines_below_the_op(**coverage):
    op = OpReport("Scale", None, ("CPU",), "(x)", {}, **coverage)
    return text.library_text(LibraryReport("Lib", "lib.so", (op,))).splitlines()[2:]


def test_checks_that_were_left_out_for_one_reason_share_a_line():
    reasons = {"repeats": "it is stateful", "values": "no reference", "graph": "it is stateful"}
    assert lines_below_the_op(checked=("edges", "shapes"), not_checked=reasons) == [
        "    checked: edges, shapes",
        "    not checked: repeats, graph (it is stateful)",
        "    not checked: values (no reference)",
    ]


def test_an_op_gets_no_line_for_an_empty_list_of_checks():
    assert lines_below_the_op() == []
    assert lines_below_the_op(checked=("edges",)) == ["    checked: edges"]
