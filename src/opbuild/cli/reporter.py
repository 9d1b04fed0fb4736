"""Shows progress during a run, and the report at the end."""

import json
import sys
import threading
from dataclasses import replace
from enum import Enum, auto
from itertools import zip_longest
from typing import TextIO

from opbuild.cli import heartbeat, json_report, text
from opbuild.model import Finding, redact
from opbuild.model.credentials import redact_json
from opbuild.model.report import (
    Event,
    Notice,
    Report,
    RoundEnded,
    State,
    StepEnded,
    StepProgress,
    StepReport,
    StepStarted,
    ToolOutput,
)


class StepFilter(Enum):
    """Which steps a command lists in its output."""

    NONE = auto()
    """No steps, as in `doctor`."""
    PROGRESS = auto()
    """No steps, but frequent heartbeats, as in `init`."""
    WORK = auto()
    """Steps that ran, were restored or failed, as in `all`."""
    STATES = auto()
    """Every step with its state, as in `status`."""

    @property
    def lists_steps(self) -> bool:
        return self in (StepFilter.WORK, StepFilter.STATES)


class Reporter:
    """Prints plain lines, for logs and pipes. Subclasses handle terminals and CI services.

    Events and reports may contain credentials. Pass all text through `_printable`, which masks
    credentials, before truncating, escaping or writing the text.
    """

    def __init__(
        self, stream: TextIO, step_filter: StepFilter, *, as_json: bool, verbose: bool
    ) -> None:
        self._stream = stream
        self._step_filter = step_filter
        self._as_json = as_json
        self._verbose = verbose
        self._lock = threading.RLock()
        self._has_summarised = False
        self._already_shown: set[Finding] = set()
        self._running: dict[str, heartbeat.RunningStep] = {}
        self._stop_heartbeat: threading.Event | None = None

    def handle(self, event: Event) -> None:
        """Show an event from a workflow. This method is thread-safe."""
        with self._lock:
            match event:
                case Notice(message):
                    self._print(message, sys.stderr)
                case ToolOutput(step, output) if self._verbose:
                    self._show_tool_output(step, output)
                case StepStarted(step) if self._step_filter is StepFilter.PROGRESS:
                    self._running.setdefault(step, heartbeat.RunningStep(is_frequent=True))
                    self._start_heartbeat()
                case StepStarted(step, reason, last_seconds) if self._step_filter.lists_steps:
                    self._running[step] = heartbeat.RunningStep(last_seconds)
                    self._show_start(step, reason)
                case StepProgress(step, progress, count) if step in self._running:
                    self._running[step].advance(progress, count)
                case StepEnded(report):
                    was_running = self._running.pop(report.label, None) is not None
                    if self._is_listed(report):
                        self._show_step(self._with_early_cause(report), was_running)
                    if report.is_bookkeeping and self._step_filter is StepFilter.WORK:
                        self._warn_at_once(report)
                case RoundEnded(round_report):
                    self._summarise(round_report)
                    self._has_summarised = True

    def finish(self, report: Report) -> None:
        """Show a command's report, and also print the JSON document if --json was given."""
        self._stop_progress()
        # A signal ends `--watch`, and the summary of its last build is already printed.
        if not (self._has_summarised and report.signal_number):
            self._summarise(report)
        if self._as_json:
            document = redact_json(json_report.document(report))
            self._write(json.dumps(document, indent=2), sys.stdout)

    def show_finding(self, finding: Finding, report: Report) -> None:
        """Show an error or a warning on stderr."""
        self._print(text.finding_text(finding), sys.stderr)

    def _is_listed(self, step: StepReport) -> bool:
        """Return whether to print a line for a step when it ends."""
        if not self._step_filter.lists_steps:
            return False
        if self._verbose or step.state is State.FAILED:
            return True
        if step.is_bookkeeping:
            return False
        return self._step_filter is StepFilter.STATES or step.state in (State.RAN, State.RESTORED)

    def _with_early_cause(self, step: StepReport) -> StepReport:
        """Add a step's error to its line if other steps still run. They may take hours."""
        error = next((finding for finding in step.findings if finding.is_error), None)
        if not (error and self._running):
            return step
        cause = error.message.partition("\n")[0]
        return replace(step, remark=f"{cause} See {error.log}" if error.log else cause)

    def _warn_at_once(self, check: StepReport) -> None:
        """Show a check's warnings immediately, so that the user can cancel a long build early."""
        for finding in check.findings:
            if not finding.is_error and finding not in self._already_shown:
                self._already_shown.add(finding)
                self.show_finding(finding, Report())

    def _summarise(self, report: Report) -> None:
        """Show the result of a run: its notes, libraries and findings, and a final status line."""
        self._stop_progress()
        listed = [step for step in report.steps if self._is_listed(step)]
        stale = [step for step in report.steps if step.state is State.STALE]
        # If only unlisted steps are stale, show them, to explain why `status --check` fails.
        if self._step_filter is StepFilter.STATES and not any(map(self._is_listed, stale)):
            for step in stale:
                self._show_step(step, was_running=False)
                listed.append(step)
        libraries = map(text.library_text, report.libraries)
        for paragraph in (*report.notes, *libraries, *text.benchmark_tables(report.benchmarks)):
            self._print(paragraph)
        findings = [finding for finding in report.findings if finding not in self._already_shown]
        findings.sort(key=lambda finding: finding.is_error)
        for finding, following in zip_longest(findings, findings[1:]):
            shares_log = following and following.log == finding.log
            self.show_finding(replace(finding, log=None) if shares_log else finding, report)
        self._already_shown.clear()
        if report.variants and self._step_filter.lists_steps:
            self._print(text.variant_table(report.variants))
        if report.wheel:
            self._print(text.wheel_text(report.wheel))
        if report.sdist:
            self._print(text.sdist_text(report.sdist))
        if report.steps and self._step_filter.lists_steps:
            self._print(text.closing_line(report, listed))

    def _show_start(self, step: str, reason: str) -> None:
        if self._verbose:
            self._print(text.labelled(step, f"running: {reason}"))
        self._start_heartbeat()

    def _start_heartbeat(self) -> None:
        if not self._stop_heartbeat:
            self._stop_heartbeat = heartbeat.start(self._beat)

    def _show_step(self, step: StepReport, was_running: bool) -> None:
        self._print(text.step_line(step))

    def _show_tool_output(self, step: str, output: str) -> None:
        """Show what a tool printed, with the step's name before each line."""
        lines = self._printable("\n".join(output.splitlines())).split("\n")
        self._write("\n".join(f"{step} | {line}" for line in lines), sys.stderr)

    def _beat(self) -> None:
        """Print a line for each running step whose heartbeat is due."""
        with self._lock:
            for step, running in self._running.items():
                if running.take_beat():
                    state = f"still running after {running.elapsed}: {running.activity}"
                    self._print(text.labelled(step, state.removesuffix(": ")))

    def _stop_progress(self) -> None:
        if self._stop_heartbeat:
            self._stop_heartbeat.set()
            self._stop_heartbeat = None

    def _print(self, message: str, stream: TextIO | None = None) -> None:
        self._write(self._printable(message), stream)

    def _printable(self, message: str) -> str:
        """Mask credentials in a message, which may quote the user's input or a tool's output."""
        return redact(message)

    def _write(self, printable: str, stream: TextIO | None = None) -> None:
        """Write a line without masking credentials. The default stream is the reporter's own."""
        stream = stream or self._stream
        stream.write(printable + "\n")
        stream.flush()
