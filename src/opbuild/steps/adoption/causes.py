"""Merging the errors of `init` that have the same cause and the same fix."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from opbuild.diagnose import build_output
from opbuild.model import Finding, listing
from opbuild.steps.ops.advice import MissingHeaders

_MAX_HEADERS = 20


def merge(failures: Iterable[tuple[str, Finding]]) -> list[Finding]:
    """Return one finding for each cause. Each failure is a source or a library, with its error."""
    by_cause = defaultdict(list)
    for name, finding in failures:
        by_cause[_cause(finding), finding.fix].append((name, finding))
    return [_merged(same) for same in by_cause.values()]


def _cause(finding: Finding) -> str:
    """Errors with the same text in two files are unrelated, unless one fix serves for both."""
    if _missing_headers(finding):
        return ""
    error = build_output.first_error(finding.detail)
    if not error:
        return finding.full_text
    return error.message if finding.fix else f"{os.path.normpath(error.file)}: {error.message}"


def _merged(failures: list[tuple[str, Finding]]) -> Finding:
    names = list(dict.fromkeys(name for name, _ in failures))
    findings = [finding for _, finding in failures]
    first = next((finding for finding in findings if finding.detail), findings[0])
    if len({finding.library for finding in findings}) > 1:
        first = replace(first, library=None)
    if len(names) == 1:
        return first
    if headers := [header for finding in findings for header in _missing_headers(finding)]:
        message = f"Compiling {listing(names, 3)} fails for lack of "
        return replace(first, message=f"{message}{listing(headers, _MAX_HEADERS)}.")
    return replace(first, message=f"{first.message} The same error stops {listing(names[1:], 3)}.")


def _missing_headers(finding: Finding) -> tuple[str, ...]:
    return finding.headers if isinstance(finding, MissingHeaders) else ()
