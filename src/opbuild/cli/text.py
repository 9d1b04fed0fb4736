"""Reports as lines for people."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from opbuild.model.findings import Finding
from opbuild.model.report import LibraryReport, Report, State, StepReport

_PLACES = {
    "remote_cache": "from the remote cache",
    "disk_cache": "from the disk cache",
    "remote": "run remotely",
    "local": "run locally",
}


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{seconds:.1f} s"


def step_line(step: StepReport) -> str:
    took = "" if step.seconds is None else duration(step.seconds)
    if took and step.state in (State.FRESH, State.STALE, State.SKIPPED):
        took = f"last took {took}"
    state = f"{step.state.value}: {step.reason}" if step.reason else step.state.value
    peak = f"peak {step.peak_memory >> 20} MiB" if step.peak_memory else ""
    aside = ", ".join(filter(None, [took, peak, step.remark]))
    return f"{step.name:<20} {state}" + (f" ({aside})" if aside else "")


def library_lines(library: LibraryReport) -> Iterator[str]:
    usage = f" (import {library.module})" if library.module else ""
    yield f"{library.name}: {library.path or 'built into TensorFlow'}{usage}"
    for op in library.ops:
        yield f"  {op.name} on {op.support}"
        if op.python:
            yield f"    {op.python}{op.signature}"


def finding_lines(finding: Finding) -> Iterator[str]:
    where = f" in {finding.library}" if finding.library else ""
    yield f"{finding.severity} [{finding.code.value}]{where}: {finding.message}"
    if finding.detail:
        yield textwrap.indent(finding.detail, "    ")
    if finding.fix:
        yield f"  fix: {finding.fix}"
    if finding.log:
        yield f"  log: {finding.log}"


def closing_line(report: Report) -> str:
    counts = Counter(step.state for step in report.steps)
    steps = ", ".join(f"{counts[state]} {state.value}" for state in State if counts[state])
    verdict = "Interrupted" if report.signal_number else "Failed" if report.exit_code else "Done"
    actions = sum((Counter(step.actions) for step in report.steps), Counter[str]())
    places = ", ".join(f"{actions[name]} {text}" for name, text in _PLACES.items() if actions[name])
    return f"{verdict}: {steps}." + (f" Bazel's actions: {places}." if places else "")
