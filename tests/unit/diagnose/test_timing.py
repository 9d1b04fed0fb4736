import signal

import pytest

from opbuild.config.schema import OpTable
from opbuild.diagnose import timing
from opbuild.model import Code
from opbuild.probe.checker.protocol import RESOURCE_ELSEWHERE, Death, FailedCall, OpBench, Timing

ROW = Timing("CPU", "float32[1]", 1, 0, 0.1, False)


def died(activity, returncode, output=""):
    return FailedCall("Op()", "", Death(activity, returncode, output, ""))


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (FailedCall("", "it has no such op.\nMore"), "it has no such op."),
        (died("start", 1, "Traceback\nundefined symbol"), "it does not load: undefined symbol"),
        (died("trace", None), "it is too slow to trace."),
        (died("warm-up", None), "it is too slow."),
        (died("", -signal.SIGSEGV), "its process was killed by SIGSEGV."),
    ],
)
def test_a_note_says_why_a_rival_has_no_time(failure, reason):
    notes = timing.notes(ROW._replace(previous_failure=failure))
    assert notes == (f"The previous build was not timed, because {reason}",)


def test_a_crash_is_an_error_and_an_obstacle_a_warning_unless_check_ignore_names_it():
    op = OpBench("Op", failure=died("eager", -signal.SIGABRT), obstacle="takes a function")

    def found(*ignored):
        table = OpTable(sources=["a.cc"], check_ignore=list(ignored))
        return [(each.code, each.is_error) for each in timing.of_op(op, table, "Lib", 5)]

    assert found() == [(Code.OP_UNCHECKED, False), (Code.CALL_CRASH, True)]
    assert found("Op:op-unchecked", "Op:call-crash") == []


def test_a_busy_gpu_is_no_fault_of_the_op():
    op = OpBench("Op", device_errors={"GPU": "busy or unavailable"})
    (finding,) = timing.of_op(op, OpTable(sources=["a.cc"]), "Lib", 5)
    assert finding.code is Code.DEVICE_UNAVAILABLE
    assert "could not be timed" in finding.message


@pytest.mark.parametrize(
    ("error", "advice"),
    [("x must be sorted", "`examples` in [ops.Lib]"), (RESOURCE_ELSEWHERE, "makes the resource")],
)
def test_an_example_is_asked_for_only_if_it_can_help(error, advice):
    op = OpBench("Op", without_input={"GPU": error})
    (finding,) = timing.of_op(op, OpTable(sources=["a.cc"]), "Lib", 5)
    assert advice in finding.fix
