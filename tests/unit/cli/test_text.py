"""The lines that report a step and an op."""

import pytest

from opbuild.cli import text
from opbuild.model import Code, Finding
from opbuild.model.report import Benchmark, LibraryReport, OpReport, Rival, State, StepReport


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


def timed(inputs, seconds, **more):
    return Benchmark(
        "Scale", "Lib", None, "CPU", inputs, seconds, 0.03, 8e-5, seconds < 1e-4, **more
    )


def test_a_table_of_times_gives_a_ratio_only_beyond_the_noise_and_each_note_once():
    notes = ("The reference was not timed.",)
    rows = [
        timed("float32[10]", 8.53e-5, previous=Rival(8e-5, 1.07, 0.09, False), notes=notes),
        timed("float32[1000]", 9.996e-4, previous=Rival(2e-3, 0.5, 0.09, True), notes=notes),
        timed("example 1: int32[]", 2.5, previous=Rival(2, 1.25, 0.05, True)),
    ]
    (table,) = text.benchmark_tables(rows)
    assert table.splitlines() == [
        "Scale on CPU",
        "  inputs              time       spread  against the previous build",
        "  float32[10]         85.3 us *  3%      within 9% noise (80.0 us)",
        "  float32[1000]       1.00 ms    3%      2.00x faster (2.00 ms)",
        "  example 1: int32[]  2.50 s     3%      1.25x slower (2.00 s)",
        "  * This size measures only TensorFlow's overhead, about 80.0 us a call.",
        "  The reference was not timed.",
    ]
