"""Showing a run as it goes, and its report at the end."""

import json
import os
import sys
import threading
from contextlib import suppress
from typing import TextIO

from opbuild.cli import text
from opbuild.cli.heartbeat import Heartbeat, Running
from opbuild.cli.json_report import document
from opbuild.model.credentials import redact
from opbuild.model.events import (
    Event,
    Notice,
    RoundEnded,
    StepEnded,
    StepProgress,
    StepStarted,
    ToolOutput,
)
from opbuild.model.findings import Finding
from opbuild.model.report import Report, StepReport


class Reporter:
    """Plain lines, for logs and pipes."""

    def __init__(self, stream: TextIO, as_json: bool, verbose: bool, shows_steps: bool) -> None:
        self._stream = stream
        self._as_json = as_json
        self._verbose = verbose
        self._shows_steps = shows_steps
        self._lock = threading.RLock()
        self._has_summarised = False
        self._running: dict[str, Running] = {}
        self._heartbeat = Heartbeat(self._beat)

    def handle(self, event: Event) -> None:
        with self._lock:
            match event:
                case Notice(message):
                    self._print(message, sys.stderr)
                case ToolOutput(step, line) if self._verbose:
                    self._print(f"{step} | {line}", sys.stderr)
                case StepStarted(step, reason) if self._shows_steps:
                    self._running[step] = Running(reason)
                    self._started(step, reason)
                case StepProgress(step, progress) if self._shows_steps:
                    self._running[step].doing = progress
                case StepEnded(report) if self._shows_steps:
                    was_running = self._running.pop(report.name, None) is not None
                    self._ended(report, was_running)
                case RoundEnded(whole):
                    self._summarise(whole)
                    self._has_summarised = True

    def finish(self, report: Report) -> None:
        self._close()
        if not (self._has_summarised and report.signal_number):
            self._summarise(report)
        if self._as_json:
            self._write(json.dumps(document(report), indent=2), sys.stdout)

    def _close(self) -> None:
        """Stop showing what is running."""
        self._heartbeat.stop()

    def _summarise(self, report: Report) -> None:
        self._close()
        for line in report.notes:
            self._print(line)
        for library in report.libraries:
            self._print("\n".join(text.library_lines(library)))
        for finding in sorted(report.findings, key=lambda each: each.is_error):
            self._found(finding, report)
        if self._shows_steps and report.steps:
            self._print(text.closing_line(report))

    def _started(self, step: str, reason: str) -> None:
        self._print(f"{step:<20} running: {reason}")
        self._heartbeat.start()

    def _beat(self) -> None:
        with self._lock:
            for step, running in self._running.items():
                if running.is_long:
                    self._print(
                        f"{step:<20} still running after {running.elapsed}: {running.doing}"
                    )

    def _ended(self, report: StepReport, was_running: bool) -> None:
        self._print(text.step_line(report))

    def _found(self, finding: Finding, report: Report) -> None:
        self._print("\n".join(text.finding_lines(finding)), sys.stderr)

    def _print(self, line: str, stream: TextIO | None = None) -> None:
        self._write(self._as_text(line), stream)

    def _as_text(self, line: str) -> str:
        """A line that may quote the user or a tool, made fit for this stream's readers."""
        return redact(line)

    def _write(self, line: str, stream: TextIO | None = None) -> None:
        stream = stream or self._stream
        try:
            stream.write(line + "\n")
            stream.flush()
        except OSError:
            # The reader or the terminal has gone, which is no reason to lose a build.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
