"""Findings from calling ops."""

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


_STATEFUL = "If that is meant, give its REGISTER_OP `.SetIsStateful()`, or graphs will merge calls."
_IF_MEANT = 'If it is meant, add "{op}:{code}" to `check_ignore`.'
_WORDINGS: dict[FaultKind, _Wording] = {
    "crash": _Wording(
        Code.CALL_CRASH,
        "{who} crashes{when}, where a result or an error was expected: the process {exit}.",
    ),
    "timeout": _Wording(
        Code.CALL_TIMEOUT,
        "{who} does not return within {seconds} s{when}.",
        "If it is only slow, set OPBUILD_CALL_TIMEOUT.",
    ),
    "example-raises": _Wording(Code.CALL_FAILED, "{op} refuses one of its examples: {got}"),
    "not-constructed": _Wording(
        Code.CALL_FAILED,
        "The kernel of {op} cannot be constructed: {got}",
    ),
    "shape": _Wording(
        Code.SHAPE_WRONG,
        "The shape function of {op} says that output {tensor} is {expected}{when}, "
        "but the kernel makes it {got}.",
    ),
    "shape-of-unknown": _Wording(
        Code.SHAPE_WRONG,
        "Given unknown sizes, the shape function of {op} says that output {tensor} is {expected}, "
        "but the kernel makes it {got}.",
        "An unknown size has the value -1: compute with InferenceContext's Add, Multiply and kin.",
    ),
    "shape-refuses": _Wording(
        Code.SHAPE_WRONG,
        "The shape function of {op} refuses a call that the kernel takes, so the call works "
        "eagerly and fails in tf.function: {got}",
    ),
    "output-missing": _Wording(
        Code.OUTPUT_UNSET,
        "{op} does not set output {tensor}{when}. An eager call gets an empty vector for it, "
        "and a graph fails.",
        "Allocate every output before Compute returns.",
    ),
    "output-unwritten": _Wording(
        Code.OUTPUT_UNSET,
        "Output {tensor} of {op} holds memory that was never written{when}, in {got} elements.",
        "allocate_output does not clear the memory: write each element, from what is in bounds. "
        + _IF_MEANT,
    ),
    "output-garbage": _Wording(
        Code.OUTPUT_UNSET,
        "{op} computes output {tensor} from memory that was never written{when}. "
        "It is {expected} or {got}, depending on what was there.",
    ),
    "input-modified": _Wording(
        Code.INPUT_MODIFIED,
        "{op} writes into its input {tensor}, which its caller still holds.",
        "A copy of a Tensor shares its memory. To work in place, use "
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
        "The gradient of {op} for {tensor} is {got}, where finite differences give {expected}.",
        "For an input that is to have no gradient, return None. " + _IF_MEANT,
    ),
    "gradient-shape": _Wording(
        Code.GRADIENT_WRONG,
        "The gradient of {op} for {tensor} has the shape {got}, and not {expected}.",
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
_TRY_THE_SANITIZER = "`opbuild check --profile asan` names the line."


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
        message += " It does so only after another call."
    if not fault.script:
        message += " The same call in a new process did not, so an earlier one may be at fault."
    if fault.kind == "example-raises" and _ABOUT_A_FILE.search(fault.got):
        fix = "Calls run in a scratch folder, so give any file by its absolute path."
    detail = _call_text(op, fault)
    if fault.kind == "crash":  # Its last words may be followed by a stack trace.
        fix = _fix_for_crash(fault)
        detail = f"{detail}\n{tail(fault.got or fault.output, 3)}".strip()
    return Finding(wording.code, message, fix, detail, op=op)


def call_phrase(op: str, fault: Fault) -> str:
    return f"a call of {op} with {fault.label}" if fault.label else f"a call of {op}"


def of_report(op: str, fault: Fault, report: Finding) -> Finding:
    """Add to a sanitizer's report the call that drew it."""
    return replace(report, detail=f"{report.detail}\n{_call_text(op, fault)}", op=op)


def of_unchecked(op: OpCheck, library: str) -> Finding | None:
    """Return a warning for an op, or for some of its types, that no call has checked."""
    if op.obstacle:
        message = f"{op.name} was not called, because {op.obstacle}."
        fix = f'Test it yourself, and add "{op.name}:op-unchecked" to `check_ignore`.'
        return Finding(Code.OP_UNCHECKED, message, fix, op=op.name).as_warning()
    if not op.unchecked:
        return None
    message = f"No valid input was found for {op.name}."
    if op.checked:
        message = f"No valid input was found for {op.name} on {listing(op.unchecked)}."
    fix = f"Give it one with `examples` in [ops.{library}]."
    detail = excerpt(next(iter(op.unchecked.values())).splitlines()[:3])
    return Finding(Code.OP_UNCHECKED, message, fix, detail, op=op.name).as_warning()


def of_users_files(facts: LibraryCheck, table: OpTable, library: str) -> list[Finding]:
    """Return what is wrong with a table's `examples`, `gradient` and `check_ignore`."""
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
            message = f"`check_ignore` in [ops.{library}] names {op}, which is not one of its ops."
            fix = ""
            if close := difflib.get_close_matches(op, names, 1):
                fix = f"Did you mean {close[0]}?"
            findings.append(Finding(Code.CONFIG_INVALID, message, fix).as_warning())
    return findings


def is_ignored(finding: Finding, table: OpTable) -> bool:
    return f"{finding.op}:{finding.code.value}" in table.check_ignore


def script_text(finding: Finding, script: str) -> str:
    """Return a script with a comment on top that says how it fails."""
    words = finding.message.encode("ascii", "backslashreplace").decode()
    heading = textwrap.wrap(f"{finding.code.value}: {words}", 98)
    # Python would take "coding:" in one of the first two lines for the file's encoding.
    return "# Written by opbuild check.\n#\n" + "".join(f"# {line}\n" for line in heading) + script


def _call_text(op: str, fault: Fault) -> str:
    return excerpt([f"{op}(", *(f"    {argument}," for argument in fault.arguments), ")"])


def _fix_for_crash(fault: Fault) -> str:
    if _DAMAGED_HEAP.search(fault.output):
        return f"It has written outside a buffer, or freed one twice. {_TRY_THE_SANITIZER}"
    if re.search("Check failed|Non-OK-status", fault.output) and fault.label:
        return "Refuse such a call with OP_REQUIRES: an eager call skips the shape function."
    if fault.returncode in (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGFPE):
        return _TRY_THE_SANITIZER
    return ""
