"""What a run prints: a line for each thing done for the user, and no credentials."""

import io
import json
import sys

import pytest

from opbuild.cli.ci import GitHubReporter, GitLabReporter
from opbuild.cli.live import LiveReporter
from opbuild.cli.reporter import Reporter, StepFilter
from opbuild.model.credentials import redact
from opbuild.model.findings import Code, Finding
from opbuild.model.report import (
    Notice,
    Report,
    State,
    StepEnded,
    StepProgress,
    StepReport,
    StepStarted,
    ToolOutput,
)
from support.toolbox import OLD

SECRET_URL = "https://me:hunter2@cache"


def step(name, state, **fields):
    return StepReport(name, State(state), **fields)


def bookkeeping(name, state, **fields):
    return step(name, state, is_bookkeeping=True, **fields)


@pytest.fixture
def show(capsys):
    """Return a function that reports a run of some steps, and gives the lines on stdout."""

    def run(listing, *steps, verbose=False, kind=Reporter, **fields):
        reporter = kind(sys.stdout, listing, as_json=False, verbose=verbose)
        for report in steps:
            if report.state in (State.RAN, State.RESTORED, State.FAILED):
                reporter.handle(StepStarted(report.name, "why"))
            reporter.handle(StepEnded(report))
        reporter.finish(Report(steps=list(steps), **fields))
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return run


@pytest.mark.parametrize("kind", [Reporter, LiveReporter, GitHubReporter, GitLabReporter])
def test_a_build_lists_what_it_did_for_the_user(show, kind):
    steps = [
        bookkeeping("compiler", "ran"),
        step("install", "fresh"),
        step("op:A", "ran"),
        step("op:B", "restored"),
        bookkeeping("bazel", "failed"),
        step("op:C", "skipped"),
    ]
    lines = show(StepFilter.WORK, *steps, kind=kind, findings=[Finding(Code.TOOL_MISSING, "")])
    assert [line for line in lines if line] == [
        "op:A ran",
        "op:B restored",
        "bazel failed",
        "Failed: 1 ran, 1 restored, 1 failed.",
    ]


@pytest.mark.parametrize(
    ("state", "fields", "line"),
    [
        ("fresh", {}, "Done: nothing to do."),
        ("ran", {}, "Done."),
        ("fresh", {"notes": ["Wrote opbuild.lock"]}, "Done."),
        ("fresh", {"findings": [Finding(Code.LOCK_DRIFT, "")]}, "Failed."),
        ("fresh", {"signal_number": 2}, "Interrupted."),
    ],
)
def test_the_closing_line_of_a_build_that_lists_nothing(show, state, fields, line):
    lines = show(StepFilter.WORK, bookkeeping("compiler", state), step("op:A", "fresh"), **fields)
    assert lines == [*fields.get("notes", []), line]


def test_verbose_lists_every_step(show):
    lines = show(
        StepFilter.WORK, bookkeeping("compiler", "ran"), step("op:A", "fresh"), verbose=True
    )
    assert lines == ["compiler running: why", "compiler ran", "op:A fresh", "Done: 1 ran, 1 fresh."]


def test_status_lists_every_state_but_no_bookkeeping(show):
    steps = [step("install", "fresh"), step("op:A", "stale"), step("test:A", "skipped")]
    assert show(StepFilter.STATES, bookkeeping("compiler", "stale"), *steps) == [
        "install fresh",
        "op:A stale",
        "test:A skipped",
        "Done: 1 fresh, 1 stale, 1 skipped.",
    ]


def test_status_lists_bookkeeping_that_alone_is_stale(show):
    steps = [bookkeeping("compiler", "fresh"), bookkeeping("clean", "stale"), step("op:A", "fresh")]
    lines = show(StepFilter.STATES, *steps, stale_is_failure=True)
    assert lines == ["op:A fresh", "clean stale", "Failed: 1 fresh, 1 stale."]


def test_only_a_listed_step_gets_a_fold(show, tmp_path):
    log = tmp_path / "log"
    log.write_text("the log\n")
    steps = [bookkeeping("compiler", "ran", log=str(log)), step("op:A", "ran", log=str(log))]
    lines = show(StepFilter.WORK, *steps, kind=GitHubReporter)
    assert lines == ["::group::op:A ran", "the log", "::endgroup::", "Done: 1 ran."]


def test_the_document_keeps_every_step_and_a_notice_is_printed(capsys):
    reporter = Reporter(sys.stderr, StepFilter.WORK, as_json=True, verbose=False)
    reporter.handle(Notice("Removed build/A.so"))
    reporter.finish(Report(steps=[bookkeeping("clean", "ran"), step("op:B", "fresh")]))
    printed = capsys.readouterr()
    assert [each["name"] for each in json.loads(printed.out)["steps"]] == ["clean", "op:B"]
    assert printed.err == "Removed build/A.so\nDone.\n"


@pytest.mark.parametrize("kind", [Reporter, GitHubReporter, GitLabReporter])
def test_verbose_names_the_step_on_each_line_of_a_tool(capsys, kind):
    reporter = kind(sys.stdout, StepFilter.WORK, as_json=False, verbose=True)
    reporter.handle(ToolOutput("op:A", "10%\r20%\r\n\nend\n"))
    reporter.handle(ToolOutput("op:A", ""))
    assert capsys.readouterr().err == "op:A | 10%\nop:A | 20%\nop:A | \nop:A | end\nop:A | \n"


@pytest.mark.parametrize("verbose", [False, True])
@pytest.mark.parametrize("kind", [Reporter, LiveReporter, GitHubReporter, GitLabReporter])
def test_no_reporter_shows_a_credential(capsys, tmp_path, kind, verbose):
    secret = f'{SECRET_URL} {{"Authorization": "Bearer hunter2"}} tail'
    log = tmp_path / "log"
    log.write_text(secret)
    finding = Finding(Code.BUILD_FAILED, "")
    vars(finding).update(message=secret, fix=secret, detail=secret, log=secret)
    failed = step("op:A", "failed", reason=secret, remark=secret, log=str(log))
    reporter = kind(sys.stderr, StepFilter.WORK, as_json=True, verbose=verbose)
    for event in (StepStarted("op:A", secret), ToolOutput("op:A", secret), Notice(secret)):
        reporter.handle(event)
    reporter.handle(StepEnded(failed))
    reporter.finish(Report(steps=[failed], findings=[finding], notes=[secret]))
    printed = capsys.readouterr()
    assert "hunter2" not in printed.out + printed.err
    masked = 'https://***@cache {"Authorization": "***"} tail'
    assert masked in printed.err
    assert json.loads(printed.out)["findings"][0]["fix"] == masked


def test_the_live_list_masks_progress_before_it_cuts_it(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "50")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    reporter = LiveReporter(terminal, StepFilter.WORK, as_json=False, verbose=False)
    reporter.handle(StepStarted("install", "no earlier result"))
    reporter.handle(StepProgress("install", "https://me:hunter2" + "2" * 80 + "@cache"))
    reporter.finish(Report())
    assert "https://***@cache" in terminal.getvalue()
    assert "hunter" not in terminal.getvalue()


@pytest.mark.tensorflow
def test_a_second_run_has_nothing_to_do_and_status_lists_the_op(project):
    project.configure(OLD, "[ops.Softplus]\nbuiltin = true\n")
    first = project.plain("all").stdout
    assert "verify:Softplus      ran" in first
    assert "running:" not in first
    second = project.plain("all").stdout
    assert "fresh" not in second
    assert second.endswith("Done: nothing to do.\n")
    for arguments in (["status"], ["all", "--dry-run"], ["all", "-v"]):
        assert "verify:Softplus      fresh" in project.plain(*arguments).stdout


@pytest.mark.parametrize(
    "piece", ["://a:b/", "?a", "=a:", "Authorization", "x-", "'--a_header", " ", "key", "-u a"]
)
def test_a_huge_line_of_near_misses_is_passed_through(piece):
    """With a pattern that took quadratic time, this would run for hours."""
    text = "@a:1 -key\n" + piece * (500_000 // len(piece))
    assert redact(text) == text


def test_a_config_error_does_not_quote_a_credential(project):
    project.write("opbuild.toml", f'[bazel]\nremote_cache = "{SECRET_URL}\n')
    result = project.opbuild("all", status=2)
    assert "line 2" in result.finding("config-invalid")
    assert "hunter2" not in result.stderr + json.dumps(result.document)
