"""Showing a run as it goes, and its report at the end."""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from typing import TextIO

from opbuild.cli import text
from opbuild.cli.document import document
from opbuild.model.events import (
    Event,
    Notice,
    RoundEnded,
    StepEnded,
    StepProgress,
    StepStarted,
    ToolOutput,
)
from opbuild.model.report import Report, StepReport

_PROGRESS_SECONDS = 30


class Reporter:
    """Plain lines, for logs and pipes."""

    def __init__(self, stream: TextIO, as_json: bool, verbose: bool, shows_steps: bool) -> None:
        self._stream = stream
        self._as_json = as_json
        self._verbose = verbose
        self._shows_steps = shows_steps
        self._lock = threading.RLock()
        self._has_summarised = False
        self._last_heard: dict[str, float] = {}

    def handle(self, event: Event) -> None:
        with self._lock:
            match event:
                case Notice(message):
                    self._print(message, sys.stderr)
                case ToolOutput(step, line) if self._verbose:
                    self._print(f"{step} | {line}", sys.stderr)
                case StepStarted(step, reason) if self._shows_steps:
                    self._started(step, reason)
                case StepProgress(step, progress) if self._shows_steps:
                    self._progressed(step, progress)
                case StepEnded(report) if self._shows_steps:
                    self._ended(report)
                case RoundEnded(whole):
                    self._summarise(whole)
                    self._has_summarised = True

    def finish(self, report: Report) -> None:
        self._close()
        if not (self._has_summarised and report.signal_number):
            self._summarise(report)
        if self._as_json:
            self._print(json.dumps(document(report), indent=2), sys.stdout)

    def _close(self) -> None:
        """Stop drawing, so that lines can be printed."""

    def _summarise(self, report: Report) -> None:
        self._close()
        for line in report.notes:
            self._print(line)
        for library in report.libraries:
            self._print("\n".join(text.library_lines(library)))
        for finding in sorted(report.findings, key=lambda each: each.is_error):
            self._print("\n".join(text.finding_lines(finding)), sys.stderr)
        if self._shows_steps and report.steps:
            self._print(text.closing_line(report))

    def _started(self, step: str, reason: str) -> None:
        self._last_heard[step] = time.monotonic()
        self._print(f"{step:<20} running: {reason}")

    def _progressed(self, step: str, progress: str) -> None:
        if time.monotonic() - self._last_heard[step] > _PROGRESS_SECONDS:
            self._last_heard[step] = time.monotonic()
            self._print(f"{step:<20} {progress}")

    def _ended(self, report: StepReport) -> None:
        self._print(text.step_line(report))

    def _print(self, line: str, stream: TextIO | None = None) -> None:
        stream = stream or self._stream
        try:
            stream.write(line + "\n")
            stream.flush()
        except OSError:
            # The reader or the terminal has gone, which is no reason to lose a build.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def make_reporter(as_json: bool, verbose: bool, shows_steps: bool) -> Reporter:
    stream = sys.stderr if as_json else sys.stdout
    if shows_steps and stream.isatty() and not verbose and os.environ.get("TERM") != "dumb":
        from opbuild.cli.live import LiveReporter  # rich is slow to import.

        return LiveReporter(stream, as_json, verbose, shows_steps)
    return Reporter(stream, as_json, verbose, shows_steps)
