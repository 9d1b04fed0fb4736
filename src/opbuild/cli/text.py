"""Formats reports as human-readable text."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from opbuild.model import Finding, listing
from opbuild.model.report import (
    Benchmark,
    LibraryReport,
    OpReport,
    Report,
    Rival,
    SdistReport,
    State,
    StepReport,
    VariantReport,
    WheelReport,
    step_label,
)

_ACTION_ORIGINS = {
    "remote_cache": "from the remote cache",
    "disk_cache": "from the disk cache",
    "remote": "run remotely",
    "local": "run locally",
}


def duration(seconds: float) -> str:
    """Return a length of time as "2.4 s", "3 min 05 s" or "1 h 20 min"."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    if minutes:
        return f"{minutes} min {rest:02} s"
    return f"{seconds:.1f} s"


def labelled(step: str, message: str) -> str:
    """Prefix a message with the step's name, padded to a fixed width."""
    return f"{step:<20} {message}"


def step_line(step: StepReport) -> str:
    """Return the line for a step: its name, state, reason for running, time and peak memory."""
    line = labelled(step.label, step.state.value)
    # The reason says why the step was stale. After "failed", it would look like the error's cause.
    if step.reason and not (step.state is State.FAILED and step.findings):
        line += f": {step.reason}"
    details = []
    if step.seconds is not None:
        took = duration(step.seconds)
        if step.state in (State.FRESH, State.STALE, State.SKIPPED):
            took = f"last took {took}"
        details.append(took)
    if step.peak_memory:
        details.append(f"peak {step.peak_memory >> 20} MiB")
    if step.remark:
        details.append(step.remark)
    if details:
        line += f" ({', '.join(details)})"
    return line


def library_text(library: LibraryReport) -> str:
    """Describe a library: its path, the module to import, and its ops."""
    place = library.path or "built into TensorFlow"
    heading = f"{step_label(library.name, library.variant)}: {place}"
    if library.module:
        heading += f" (import {library.module})"
    lines = [heading]
    if library.is_narrowed:
        code = ", ".join(library.gpu_code)
        lines.append(f"  GPU code for the edit loop: {code}. `opbuild all` compiles the rest.")
    elif library.gpu_code:
        lines.append(f"  GPU code: {', '.join(library.gpu_code)}")
    shared = _lines_shared_by_all(library.ops)
    for op in library.ops:
        lines.append(f"  {op.name} on {op.support}")
        if op.python:
            lines.append(f"    {op.python}{op.signature}")
        if op.checked:
            lines.append(f"    checked: {', '.join(op.checked)}")
        lines += [f"    {line}" for line in _not_checked_lines(op) if line not in shared]
    lines += [f"  For every op, {line}" for line in shared]
    return "\n".join(lines)


def _lines_shared_by_all(ops: Sequence[OpReport]) -> list[str]:
    """Return the "not checked" lines that apply to every op, if there are several ops."""
    if len(ops) < 2:
        return []
    first, *others = map(_not_checked_lines, ops)
    return [line for line in first if all(line in other for other in others)]


def _not_checked_lines(op: OpReport) -> list[str]:
    """Return a line for each reason why checks were left out."""
    by_reason: dict[str, list[str]] = {}
    for check, reason in op.not_checked.items():
        by_reason.setdefault(reason, []).append(check)
    return [f"not checked: {', '.join(checks)} ({reason})" for reason, checks in by_reason.items()]


def finding_text(finding: Finding) -> str:
    """Format a finding: its message, the quoted tool output, the fix and the log's path."""
    heading = f"{finding.severity} [{finding.code.value}]"
    if finding.library:
        heading += f" in {step_label(finding.library, finding.variant)}"
    elif finding.variant:
        heading += f" in variant {finding.variant}"
    lines = [f"{heading}: {finding.message}"]
    if finding.detail:
        lines.append(textwrap.indent(finding.detail, "    "))
    if finding.fix:
        lines.append(f"  fix: {finding.fix}")
    if finding.log:
        lines.append(f"  log: {finding.log}")
    return "\n".join(lines)


def variant_table(variants: Sequence[VariantReport]) -> str:
    """Return a table with a row for each variant, and a column for each library."""
    libraries = list(dict.fromkeys(name for variant in variants for name in variant.libraries))
    rows = [["Variant", "TensorFlow", *libraries]]
    for variant in variants:
        results = [variant.libraries.get(name, "-") for name in libraries]
        rows.append([variant.name, variant.tensorflow or "-", *results])
    return "\n".join(_aligned(rows))


def benchmark_tables(benchmarks: Sequence[Benchmark]) -> list[str]:
    """Return a table for each op and device."""
    groups: dict[tuple[str, str], list[Benchmark]] = {}
    for row in benchmarks:
        groups.setdefault((step_label(row.op, row.variant), row.device), []).append(row)
    return [_benchmark_table(f"{op} on {device}", rows) for (op, device), rows in groups.items()]


def _benchmark_table(title: str, rows: Sequence[Benchmark]) -> str:
    columns = {
        "inputs": [row.inputs for row in rows],
        "time": [_short_time(row.seconds) + " *" * row.is_overhead for row in rows],
        "spread": [f"{row.spread:.0%}" for row in rows],
        "against the reference": [_against(row.reference) for row in rows],
        "against the previous build": [_against(row.previous) for row in rows],
    }
    shown = [[name, *cells] for name, cells in columns.items() if set(cells) != {"-"}]
    lines = _aligned(list(zip(*shown, strict=True)))
    if any(row.is_overhead for row in rows):
        overhead = _short_time(rows[0].overhead_seconds)
        lines.append(f"* This size measures only TensorFlow's overhead, about {overhead} a call.")
    lines += dict.fromkeys(note for row in rows for note in row.notes)
    return "\n  ".join([title, *lines])


def _against(rival: Rival | None) -> str:
    if not rival:
        return "-"
    difference = f"within {rival.noise:.0%} noise"
    if rival.is_real:
        difference = f"{max(rival.ratio, 1 / rival.ratio):.2f}x {rival.verdict}"
    return f"{difference} ({_short_time(rival.seconds)})"


def _short_time(seconds: float) -> str:
    """Return the time of a call to three digits: "85.3 us", "1.20 ms" or "2.50 s"."""
    for unit, size in (("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:#.3g}".rstrip(".") + f" {unit}"
    return f"{seconds:.2f} s"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def wheel_text(wheel: WheelReport) -> str:
    lines = [f"Wheel: {wheel.path}"]
    if wheel.glibc:
        lines.append(f"  needs glibc {wheel.glibc} or later")
    if wheel.glibc and wheel.newer_symbols:
        lines.append(
            f"  TensorFlow needs only glibc {wheel.tensorflow_glibc}. "
            f"The wheel needs more for {listing(wheel.newer_symbols)}"
        )
    if wheel.carried:
        lines.append(f"  bundles {', '.join(wheel.carried)}")
    if wheel.external:
        lines.append(f"  does not bundle {', '.join(wheel.external)}")
    return "\n".join(lines)


def sdist_text(sdist: SdistReport) -> str:
    return f"Sdist: {sdist.path}"


def closing_line(report: Report, listed: Sequence[StepReport]) -> str:
    """Return a run's last line: the overall result, and how many listed steps are in each state."""
    if not listed:
        any_ran = any(step.state in (State.RAN, State.RESTORED) for step in report.steps)
        if not (report.exit_code or any_ran or report.notes):  # `lock` reports its work as notes.
            return "Done: nothing to do."
        return f"{_verdict(report)}."
    line = f"{_verdict(report)}: {_count_states(listed)}."
    actions = _count_actions(listed)
    if actions:
        line += f" Bazel's actions: {actions}."
    if report.signal_number and any(step.name == "build_pip_package" for step in listed):
        line += " Bazel keeps what it has compiled. To resume, run `opbuild all` without --clean."
    return line


def _verdict(report: Report) -> str:
    if report.signal_number:
        return "Interrupted"
    if report.exit_code:
        return "Failed"
    return "Done"


def _count_states(steps: Sequence[StepReport]) -> str:
    """Return how many steps are in each state, as "2 ran, 1 failed"."""
    counts = Counter(step.state for step in steps)
    return ", ".join(f"{counts[state]} {state.value}" for state in State if counts[state])


def _count_actions(steps: Sequence[StepReport]) -> str:
    """Return where Bazel's actions came from, as "3 from the disk cache, 1 run locally"."""
    counts: Counter[str] = Counter()
    for step in steps:
        counts.update(step.actions)
    parts = []
    for origin, wording in _ACTION_ORIGINS.items():
        if counts[origin]:
            parts.append(f"{counts[origin]} {wording}")
    return ", ".join(parts)
