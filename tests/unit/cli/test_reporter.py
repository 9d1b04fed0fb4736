"""What is printed while a run is in progress."""

import io

import pytest

from opbuild.cli.reporter import Reporter, StepFilter
from opbuild.model import Code, Finding
from opbuild.model.report import Report, State, StepEnded, StepReport, StepStarted

ERROR = Finding(Code.BUILD_FAILED, "Compiling a.cc failed.\nMore.", log="logs/a.log")


@pytest.mark.parametrize(
    ("running", "ending"),
    [
        (["op:A"], "failed"),
        (["op:A", "xla-bridge"], "failed (Compiling a.cc failed. See logs/a.log)"),
    ],
)
def test_a_failed_step_gives_its_cause_at_once_if_the_summary_must_wait(running, ending):
    stream = io.StringIO()
    reporter = Reporter(stream, StepFilter.WORK, as_json=False, verbose=False)
    for step in running:
        reporter.handle(StepStarted(step, "no earlier result", None))
    reporter.handle(StepEnded(StepReport("op:A", State.FAILED, findings=(ERROR,))))
    reporter.finish(Report())
    assert stream.getvalue().split(maxsplit=1) == ["op:A", f"{ending}\n"]
