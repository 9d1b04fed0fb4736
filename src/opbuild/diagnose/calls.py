"""Turns the faults that `opbuild check` found by calling ops into findings."""

import difflib
import re
import signal
import textwrap
from dataclasses import replace
from typing import NamedTuple

from opbuild.config.schema import OpTable
from opbuild.model import Code, Finding, describe_exit, excerpt, listing, tail
from opbuild.model.checks import Fault, FaultKind, LibraryCheck, OpCheck


class _Wording(NamedTuple):
    code: Code
    message: str
    fix: str = ""


_STATEFUL = (
    "If the result may vary, add `.SetIsStateful()` to REGISTER_OP, so graphs do not merge calls."
)
_IF_INTENDED = 'If this behaviour is intended, add "{op}:{code}" to `check_ignore`.'
_WORDINGS: dict[FaultKind, _Wording] = {
    "crash": _Wording(
        Code.CALL_CRASH,
        "{who} crashes{when}, instead of returning a result or an error: the process {exit}.",
    ),
    "timeout": _Wording(
        Code.CALL_TIMEOUT,
        "{who} does not return within {seconds} s{when}.",
        "If the call is just slow, increase OPBUILD_CALL_TIMEOUT (seconds).",
    ),
    "example-raises": _Wording(Code.CALL_FAILED, "{op} rejects one of its examples: {got}"),
    "not-constructed": _Wording(
        Code.CALL_FAILED, "The kernel of {op} cannot be constructed: {got}"
    ),
    "shape": _Wording(
        Code.SHAPE_WRONG,
        "The shape function of {op} says that output {tensor} is {expected}{when}, "
        "but the kernel produces {got}.",
    ),
    "shape-of-unknown": _Wording(
        Code.SHAPE_WRONG,
        "Given unknown sizes, the shape function of {op} says that output {tensor} is {expected}, "
        "but the kernel produces {got}.",
        "An unknown size is -1. Compute sizes with InferenceContext's Add, Multiply and similar.",
    ),
    "shape-refuses": _Wording(
        Code.SHAPE_WRONG,
        "The shape function of {op} rejects a call that the kernel accepts, so the call works "
        "eagerly but fails in tf.function: {got}",
    ),
    "output-missing": _Wording(
        Code.OUTPUT_UNSET,
        "{op} does not set output {tensor}{when}. An eager call returns an empty vector for that "
        "output, and a call in a graph fails.",
        "Allocate every output before Compute returns.",
    ),
    "output-unwritten": _Wording(
        Code.OUTPUT_UNSET,
        "Output {tensor} of {op} is left uninitialised in {got} elements{when}.",
        "allocate_output does not clear memory. Write every element, using only in-bounds data. "
        + _IF_INTENDED,
    ),
    "output-garbage": _Wording(
        Code.OUTPUT_UNSET,
        "{op} computes output {tensor} from uninitialised memory{when}. "
        "The result is {expected} or {got}, depending on what the memory held before.",
    ),
    "input-modified": _Wording(
        Code.INPUT_MODIFIED,
        "{op} writes into its input {tensor}, which the caller may still use.",
        "A copy of a Tensor shares the original's memory. To work in place, use "
        "forward_input_or_allocate_output.",
    ),
    "repeats": _Wording(
        Code.RESULT_DIFFERS,
        "Output {tensor} of {op} is {expected} in one call, and {got} in the next.",
        _STATEFUL,
    ),
    "graph": _Wording(
        Code.RESULT_DIFFERS,
        "Output {tensor} of {op} is {expected} in an eager call, and {got} in a graph.",
    ),
    "threads": _Wording(
        Code.RESULT_DIFFERS,
        "Output {tensor} of {op} is {expected} with one thread, and {got} with several.",
    ),
    "devices": _Wording(
        Code.RESULT_DIFFERS,
        "Output {tensor} of {op} is {expected} on the CPU, and {got} on the {device}.",
    ),
    "gradient": _Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor} is {got}, but finite differences give {expected}.",
        "If the input should have no gradient, return None for it. " + _IF_INTENDED,
    ),
    "gradient-shape": _Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor} has the shape {got}, but should have {expected}.",
    ),
    "gradient-raises": _Wording(Code.GRADIENT_WRONG, "The gradient of {op} raises {got}"),
}
_WHO = {
    "shapes": "The shape function of {}",
    "graph": "In a graph, {}",
    "gradient": "The gradient of {}",
}
_ABOUT_A_FILE = re.compile(r"not found|no such file|(cannot|could not|failed to) open", re.I)
_DAMAGED_HEAP = re.compile(r"(free|malloc|realloc)\(\): |corrupt")
_TRY_THE_SANITIZER = "Run `opbuild check --profile asan` to find the source line."


def of_fault(op: str, fault: Fault, seconds: int) -> Finding:
    wording = _WORDINGS[fault.kind]
    message = wording.message.format(
        op=op,
        who=_WHO.get(fault.mode, "{}").format(op),
        when=f" with {fault.label}" if fault.label else "",
        exit=describe_exit(fault.returncode or 0),
        seconds=seconds,
        tensor=fault.tensor,
        expected=fault.expected,
        got=excerpt(fault.got.splitlines()[:3]),
        device=fault.device,
    )
    fix = wording.fix.format(op=op, code=wording.code.value)
    if fault.follows_a_call:
        message += " The fault appears only after another call in the same process."
    if not fault.script:
        message += " A new process did not show the fault, so an earlier call may be the cause."
    if fault.kind == "example-raises" and _ABOUT_A_FILE.search(fault.got):
        fix = "The op runs in a temporary folder, so use absolute paths for files in the examples."
    detail = _call_text(op, fault)
    if fault.kind == "crash":  # Prefer the fatal message: a stack trace may end the output.
        fix = _fix_for_crash(fault)
        detail = f"{detail}\n{tail(fault.got or fault.output, 3)}".strip()
    return Finding(wording.code, message, fix, detail, op=op)


def call_phrase(op: str, fault: Fault) -> str:
    return f"a call of {op} with {fault.label}" if fault.label else f"a call of {op}"


def with_call_arguments(op: str, fault: Fault, report: Finding) -> Finding:
    """Add the arguments of the failing call to a sanitizer's finding."""
    return replace(report, detail=f"{report.detail}\n{_call_text(op, fault)}", op=op)


def of_unchecked(op: OpCheck, library: str) -> Finding | None:
    """Return a warning if an op, or some of its devices and types, could not be checked."""
    if op.obstacle:
        message = f"{op.name} was not called, because {op.obstacle}."
        fix = f'Test the op yourself, and add "{op.name}:op-unchecked" to `check_ignore`.'
        return Finding(Code.OP_UNCHECKED, message, fix, op=op.name).as_warning()
    if not op.unchecked:
        return None
    message = f"No valid input was found for {op.name}."
    if op.checked:
        message = f"No valid input was found for {op.name} on {listing(op.unchecked)}."
    fix = f"Provide a valid input with `examples` in [ops.{library}]."
    detail = excerpt(next(iter(op.unchecked.values())).splitlines()[:3])
    return Finding(Code.OP_UNCHECKED, message, fix, detail, op=op.name).as_warning()


def of_users_files(facts: LibraryCheck, table: OpTable, library: str) -> list[Finding]:
    """Return the problems in a library's `examples`, `gradient` and `check_ignore` settings."""
    findings = []
    if error := facts.file_errors.get("gradient"):
        message = f"{table.gradient} cannot be imported."
        findings.append(Finding(Code.GRADIENT_WRONG, message, detail=tail(error, 6)))
    if error := facts.file_errors.get("examples"):
        message = f"The examples in {table.examples} cannot be used."
        findings.append(Finding(Code.CONFIG_INVALID, message, detail=tail(error, 6)))
    names = [op.name for op in facts.ops]
    for entry in table.check_ignore:
        op = entry.partition(":")[0]
        if op not in names:
            message = (
                f"`check_ignore` in [ops.{library}] names {op}, but the library has no such op."
            )
            fix = ""
            if close := difflib.get_close_matches(op, names, 1):
                fix = f"Did you mean {close[0]}?"
            findings.append(Finding(Code.CONFIG_INVALID, message, fix).as_warning())
    return findings


def is_ignored(finding: Finding, table: OpTable) -> bool:
    return f"{finding.op}:{finding.code.value}" in table.check_ignore


def script_text(finding: Finding, script: str) -> str:
    """Return the reproducing script, with a comment at the top that describes the failure."""
    words = finding.message.encode("ascii", "backslashreplace").decode()
    heading = textwrap.wrap(f"{finding.code.value}: {words}", 98)
    # Keep the message out of the first two lines, where Python reads "coding:" as an encoding.
    return "# Written by opbuild check.\n#\n" + "".join(f"# {line}\n" for line in heading) + script


def _call_text(op: str, fault: Fault) -> str:
    return excerpt([f"{op}(", *(f"    {argument}," for argument in fault.arguments), ")"])


def _fix_for_crash(fault: Fault) -> str:
    if _DAMAGED_HEAP.search(fault.output):
        return f"The op wrote outside a buffer, or freed memory twice. {_TRY_THE_SANITIZER}"
    if re.search("Check failed|Non-OK-status", fault.output) and fault.label:
        return (
            "Reject this input with OP_REQUIRES in the kernel. Eager calls skip the shape function."
        )
    if fault.returncode in (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGFPE):
        return _TRY_THE_SANITIZER
    return ""
