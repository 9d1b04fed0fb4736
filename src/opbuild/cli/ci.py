"""Reporters for GitHub Actions and GitLab, with collapsible log sections and annotations.

Steps run in parallel but sections cannot overlap, so each step's log is printed when the step ends.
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
from opbuild.model import Finding
from opbuild.model.report import Report, StepReport, step_label

_MAX_LINES = 1000  # Both services truncate a job's log at a few megabytes.
_MAX_BYTES = 1 << 20
_BOLD_RED, _BOLD_YELLOW, _PLAIN = "\x1b[31;1m", "\x1b[33;1m", "\x1b[0m"
_ERASE_LINE = "\x1b[0K"


class FoldingReporter(Reporter, ABC):
    """Prints the end of each step's log in a collapsible section, titled with the step's status."""

    def _show_step(self, step: StepReport, was_running: bool) -> None:
        if self._verbose or not was_running or not step.log:  # -v has shown the log already.
            super()._show_step(step, was_running)
            return
        opening, closing = self._fold_markers(step.label, self._printable(text.step_line(step)))
        self._write(opening)
        with suppress(OSError), Path(step.log).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _MAX_BYTES))
            last_lines = deque(log, _MAX_LINES)
            self._print(b"".join(last_lines).decode(errors="replace").rstrip("\n"))
        self._write(closing)

    @abstractmethod
    def _fold_markers(self, name: str, title: str) -> tuple[str, str]:
        """Return the lines that open and close a collapsible section."""


class GitHubReporter(FoldingReporter):
    """Prints collapsible logs and an annotation for each finding, using workflow commands."""

    def show_finding(self, finding: Finding, report: Report) -> None:
        super().show_finding(finding, report)
        properties = [f"title={step_label(finding.code.value, finding.variant)}"]
        for name, value in _source_location(finding, report.folders).items():
            properties.append(f"{name}={_escape(self._printable(value), also=':,')}")
        message = self._printable(f"{finding.full_text}\n{finding.fix}".rstrip())
        self._write(f"::{finding.severity} {','.join(properties)}::{_escape(message)}", sys.stderr)

    def _printable(self, message: str) -> str:
        """Mask credentials, and break up `##[` and a leading `::`, which GitHub would execute."""
        message = super()._printable(message).replace("##[", "## [")
        return re.sub(r"(^|[\r\n])([^\S\r\n]*):(?=:)", r"\1\2: ", message)

    def _fold_markers(self, name: str, title: str) -> tuple[str, str]:
        return f"::group::{_escape(title)}", "::endgroup::"


class GitLabReporter(FoldingReporter):
    """Prints logs in collapsible sections. GitLab has no annotations, so findings are coloured."""

    def show_finding(self, finding: Finding, report: Report) -> None:
        colour = _BOLD_RED if finding.is_error else _BOLD_YELLOW
        heading, newline, rest = self._printable(text.finding_text(finding)).partition("\n")
        self._write(f"{colour}{heading}{_PLAIN}{newline}{rest}", sys.stderr)

    def _printable(self, message: str) -> str:
        """Mask credentials, and remove carriage returns so that text cannot fake a section."""
        return super()._printable(message).replace("\r", "")

    def _fold_markers(self, name: str, title: str) -> tuple[str, str]:
        section_name = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
        section = f"{int(time.time())}:{section_name}"
        opening = f"{_ERASE_LINE}section_start:{section}[collapsed=true]\r{_ERASE_LINE}{title}"
        closing = f"{_ERASE_LINE}section_end:{section}\r{_ERASE_LINE}"
        return opening, closing


def _escape(value: str, also: str = "") -> str:
    """Percent-encode the characters that are delimiters in a GitHub workflow command."""
    return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", value)


def _source_location(finding: Finding, folders: list[Path]) -> dict[str, str]:
    """Return the first file and line that the finding mentions inside the git checkout."""
    checkout = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    for name, line in finding.places():
        for folder in folders or [checkout]:
            path = Path(os.path.normpath(folder / name))
            is_checked_in = path.is_relative_to(checkout) and ".opbuild" not in path.parts
            if is_checked_in and os.path.isfile(path):  # noqa: PTH113
                return {"file": str(path.relative_to(checkout)), "line": line}
    return {}
