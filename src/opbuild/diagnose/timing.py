"""Reports what `opbuild bench` could not time."""

import signal
from collections.abc import Iterator

from opbuild.config.schema import OpTable
from opbuild.diagnose import calls, faults
from opbuild.model import Code, Failure, Finding, describe_exit, excerpt, listing, tail
from opbuild.probe.checker.protocol import FailedCall, OpBench, Timing


def no_answer(returncode: int, output: str) -> Failure:
    if returncode == -signal.SIGKILL:
        message = "The timing process was killed, probably because the machine ran out of memory."
        return Failure.of(Code.OUT_OF_MEMORY, message)
    message = f"Internal error: the timing process {describe_exit(returncode)}, without an answer."
    return Failure.of(Code.BUILD_FAILED, message, calls.REPORT_THE_BUG, tail(output))


def of_op(op: OpBench, table: OpTable, library: str, seconds: int) -> list[Finding]:
    """Return the findings of an op, except those in `check_ignore`. `seconds` limits a call."""
    findings = [finding.as_warning() for finding in _gaps(op, library)]
    if op.failure:
        findings.append(_of_failure(op.name, op.failure, seconds))
    for device, error in op.device_errors.items():
        findings.append(calls.unavailable(device, {op.name: error}, "timed"))
    return [each for each in findings if not calls.is_ignored(op.name, each.code, table)]


def notes(timing: Timing) -> tuple[str, ...]:
    """Say why a row has no time for the reference, or for the previous build."""
    rivals = {"reference": timing.reference_failure, "previous build": timing.previous_failure}
    return tuple(
        f"The {rival} was not timed, because {_reason(failure)}"
        for rival, failure in rivals.items()
        if failure
    )


def _reason(failure: FailedCall) -> str:
    death = failure.death
    if not death:
        return excerpt(failure.error.splitlines()[:1])
    if death.activity == "start":
        return f"it does not load: {tail(death.output, 1) or 'the process has ended.'}"
    if death.returncode is None:
        return "it is too slow to trace." if death.activity == "trace" else "it is too slow."
    return f"its process {describe_exit(death.returncode)}."


def _gaps(op: OpBench, library: str) -> Iterator[Finding]:
    if op.obstacle:
        extent = " on some inputs" if op.timings else ""
        message = f"{op.name} was not timed{extent}, because it {op.obstacle}."
        yield Finding(Code.OP_UNCHECKED, message, op=op.name)
    if op.without_input:
        message = f"No valid input was found to time {op.name} on {listing(op.without_input)}."
        error = next(iter(op.without_input.values()))
        fix, detail = calls.fix_for_no_input(error, library), excerpt(error.splitlines()[:3])
        yield Finding(Code.OP_UNCHECKED, message, fix, detail, op=op.name)
    if op.own_error:
        message = f"The timing of {op.name} stopped early, because of an error in opbuild."
        detail = tail(op.own_error)
        yield Finding(Code.OP_UNCHECKED, message, calls.REPORT_THE_BUG, detail, op=op.name)


def _of_failure(op: str, failure: FailedCall, seconds: int) -> Finding:
    death, detail = failure.death, excerpt(failure.calls.splitlines())
    if not death:
        message = f"{op} could not be timed on this call, because {_reason(failure)}"
        return Finding(Code.CALL_FAILED, message, detail=detail, op=op)
    if death.returncode is None:
        message = f"{op} does not return within {seconds} s from this call."
        return Finding(Code.CALL_TIMEOUT, message, faults.WORDINGS["timeout"].fix, detail, op=op)
    message = f"{op} crashes in this call: the process {describe_exit(death.returncode)}."
    detail = f"{detail}\n{tail(death.last_words or death.output, 3)}".strip()
    return Finding(
        Code.CALL_CRASH, message, "To look for the cause, run `opbuild check`.", detail, op=op
    )
