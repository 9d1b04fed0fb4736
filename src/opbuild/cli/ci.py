"""Logs that fold and annotate on GitHub Actions and GitLab.

Steps run in parallel and folds cannot overlap, so a step's log is printed when it ends.
"""

import os
import re
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from pathlib import Path

from opbuild.cli import text
from opbuild.cli.reporter import Reporter
from opbuild.model.findings import Finding
from opbuild.model.report import Report, StepReport

_MOST_LINES = 1000  # Both services cut a job's log off at a few megabytes.


class FoldingReporter(Reporter, ABC):
    def _ended(self, report: StepReport, was_running: bool) -> None:
        if not (was_running and report.log) or self._verbose:  # -v has shown the log already.
            super()._ended(report, was_running)
            return
        opening, closing = self._fold(report.name, self._as_text(text.step_line(report)))
        self._write(opening)
        with suppress(OSError), Path(report.log).open(errors="replace") as log:
            self._print("".join(deque(log, _MOST_LINES)).rstrip("\n"))
        self._write(closing)

    @abstractmethod
    def _fold(self, name: str, title: str) -> tuple[str, str]:
        """The lines that open and close a fold."""


class GitHubReporter(FoldingReporter):
    def _as_text(self, line: str) -> str:
        """The runner obeys a line that begins with `::`."""
        return re.sub(r"(^|[\r\n])([^\S\r\n]*):(?=:)", r"\1\2: ", _inert(super()._as_text(line)))

    def _fold(self, name: str, title: str) -> tuple[str, str]:
        return f"::group::{_escape(title)}", "::endgroup::"

    def _found(self, finding: Finding, report: Report) -> None:
        super()._found(finding, report)
        properties = {"title": finding.code.value, **_place(finding, report.folders)}
        spelled = ",".join(f"{name}={_escape(value, ':,')}" for name, value in properties.items())
        message = f"{finding.account}\n{finding.fix}".rstrip()
        self._write(f"::{finding.severity} {spelled}::{_escape(message)}", sys.stderr)


class GitLabReporter(FoldingReporter):
    """GitLab has no annotations in a log, so findings stand out by their colour."""

    def _as_text(self, line: str) -> str:
        """A section's marker ends in a carriage return."""
        return super()._as_text(line).replace("\r", "")

    def _fold(self, name: str, title: str) -> tuple[str, str]:
        section = f"{int(time.time())}:{re.sub(r'[^A-Za-z0-9_.-]', '_', name)}"
        return (
            f"\x1b[0Ksection_start:{section}[collapsed=true]\r\x1b[0K{title}",
            f"\x1b[0Ksection_end:{section}\r\x1b[0K",
        )

    def _found(self, finding: Finding, report: Report) -> None:
        first, _, rest = self._as_text("\n".join(text.finding_lines(finding))).partition("\n")
        colour = 31 if finding.is_error else 33
        self._write(f"\x1b[{colour};1m{first}\x1b[0m\n{rest}".rstrip("\n"), sys.stderr)


def _inert(text: str) -> str:
    """GitHub's older commands count anywhere in a line."""
    return text.replace("##[", "## [")


def _escape(value: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", _inert(value))


def _place(finding: Finding, folders: list[Path]) -> dict[str, str]:
    """The first file of the checkout that a finding names with a line."""
    checkout = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    for name, line in finding.places():
        for path in (Path(os.path.normpath(folder / name)) for folder in folders or [checkout]):
            is_checked_in = path.is_relative_to(checkout) and ".opbuild" not in path.parts
            if is_checked_in and os.path.isfile(path):  # noqa: PTH113
                return {"file": str(path.relative_to(checkout)), "line": line}
    return {}
