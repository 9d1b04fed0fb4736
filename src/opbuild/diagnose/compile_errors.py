"""Splits a failed compile's output into its distinct errors, each at a line of the user's code."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from opbuild.diagnose import build_output
from opbuild.diagnose.hints import SOURCE_LINE_HINTS, SOURCES_HINTS, hint
from opbuild.diagnose.tool_output import Diagnostic, ParsedOutput, ToolError
from opbuild.engine.api import Completed
from opbuild.model import Code, Finding, excerpt, listing

_MOST_ERRORS = 20
# Any error in a shape function or a kernel's class also causes these errors, which only mislead.
_CONSEQUENCE = re.compile(
    r"lambda.* to .*OpShapeInferenceFn|cannot initialize return object of type '.*OpKernel \*'"
)


@dataclass
class _Distinct:
    """The errors at one line of the user's code. Only the first is shown."""

    first: Diagnostic
    shown: list[int]
    evidence: str
    same_at: list[str] = field(default_factory=list)


def findings(
    what: str,
    done: Completed,
    is_own: Callable[[str], bool],
    hints: Mapping[str, str] = SOURCES_HINTS,
    advise: Callable[[Diagnostic], str] = lambda error: "",
) -> list[Finding]:
    """Return a finding for each distinct error of a failed compile.

    `is_own` tells the user's files from others. `advise` gives a fix if no hint matches.
    """
    first = build_output.tool_failure(what, done, hints)
    output = ParsedOutput(done.output)
    errors = _merge_repeats(_by_place(output, is_own), hints)
    if first.code is not Code.BUILD_FAILED or not errors:
        return [first]

    found = []
    for number, error in enumerate(errors[:_MOST_ERRORS], 1):
        count = f" (error {number} of {len(errors)})" if len(errors) > 1 else ""
        repeats = f" The same error is at {listing(error.same_at)}." if error.same_at else ""
        fix = (number == 1 and first.fix) or hint(error.evidence, hints) or advise(error.first)
        detail = excerpt(output.select(error.shown))
        for pattern, advice in SOURCE_LINE_HINTS.items():
            if advice not in fix and re.search(pattern, detail):
                fix = f"{fix} {advice}".lstrip()
        message = f"{what} failed{count}.{repeats}"
        found.append(replace(first, message=message, fix=fix, detail=detail))
    return found


def _by_place(output: ParsedOutput, is_own: Callable[[str], bool]) -> dict[str, _Distinct]:
    by_place: dict[str, _Distinct] = {}
    for error in output.errors():
        diagnostic = output.diagnostic(error.index)
        if not diagnostic:
            continue
        evidence = output.evidence(error)
        place, shown = next(_own_places(output, error, is_own), (None, output.block(error.index)))
        if place in by_place:
            by_place[place].evidence += f"\n{evidence}"
        elif not by_place or (place and not _CONSEQUENCE.search(evidence)):
            # A later error outside the user's code is skipped, as the result of an earlier error.
            by_place[place or ""] = _Distinct(diagnostic, shown, evidence)
    return by_place


def _own_places(
    output: ParsedOutput, error: ToolError, is_own: Callable[[str], bool]
) -> Iterator[tuple[str, list[int]]]:
    """Yield each "FILE:LINE" of the user's that led to an error, with the lines to show for it."""
    for index in (error.index, *error.uses):
        location = output.location(index)
        if location and is_own(location[0]):
            shown = [*output.block(index), *output.block(error.index)]
            yield ":".join(location), list(dict.fromkeys(shown))


def _merge_repeats(by_place: Mapping[str, _Distinct], hints: Mapping[str, str]) -> list[_Distinct]:
    distinct: dict[tuple[str, str], _Distinct] = {}
    for place, error in by_place.items():
        original = distinct.setdefault((error.first.message, hint(error.evidence, hints)), error)
        if original is not error:
            original.same_at.append(place)
    return list(distinct.values())
