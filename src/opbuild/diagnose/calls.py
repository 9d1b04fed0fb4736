"""Reports what `opbuild check` could not test, and mistakes in the check's files and settings."""

import difflib
import re
import signal
from collections.abc import Sequence

from opbuild.config.schema import OpTable
from opbuild.diagnose.faults import WORDINGS
from opbuild.model import Code, Failure, Finding, describe_exit, excerpt, listing, tail
from opbuild.probe.checker.protocol import RESOURCE_ELSEWHERE, LibraryCheck, OpCheck

REPORT_THE_BUG = "This is a bug in opbuild. Please report it, with this output."
_DRIVER_TOO_OLD = re.compile("unsupported toolchain|UNSUPPORTED_PTX_VERSION")
_NO_CODE_FOR_THE_GPU = re.compile("no kernel image|invalid device function|NO_BINARY_FOR_GPU")


def valid_answer(answer: LibraryCheck | None, returncode: int, output: str) -> LibraryCheck:
    """Return the checker's answer. Raise if it is missing or malformed, which is no op's fault."""
    if answer and all(fault.kind in WORDINGS for op in answer.ops for fault in op.faults):
        return answer
    if returncode == -signal.SIGKILL:
        message = "The checker was killed, probably because the machine ran out of memory."
        raise Failure.of(Code.OUT_OF_MEMORY, message, "Run it again with `--set build.jobs=1`.")
    message = f"Internal error: the checker {describe_exit(returncode)}, and gave no valid answer."
    raise Failure.of(Code.BUILD_FAILED, message, REPORT_THE_BUG, tail(output))


def of_gaps(ops: Sequence[OpCheck], table: OpTable, library: str) -> list[Finding]:
    """Return findings for the ops, types and devices that could not be checked.

    Ops that were left out for the same reason share one finding.
    """
    by_obstacle: dict[str, list[str]] = {}
    by_device: dict[str, dict[str, str]] = {}
    findings = []
    for op in ops:
        for device, error in op.device_errors.items():
            if not is_ignored(op.name, Code.DEVICE_UNAVAILABLE, table):
                by_device.setdefault(device, {})[op.name] = error
        if is_ignored(op.name, Code.OP_UNCHECKED, table):
            continue
        if op.obstacle:
            by_obstacle.setdefault(op.obstacle, []).append(op.name)
        findings += [each.as_warning() for each in _partly_checked(op, table, library)]
    findings += [_not_called(names, obstacle) for obstacle, names in by_obstacle.items()]
    return findings + [unavailable(device, errors) for device, errors in by_device.items()]


def of_users_files(facts: LibraryCheck, table: OpTable, library: str) -> list[Finding]:
    """Return the problems in a library's `examples`, `reference` and `check_ignore` settings."""
    findings = of_file_errors(facts.file_errors, table)
    names = [op.name for op in facts.ops]
    for entry in table.check_ignore:
        op = entry.partition(":")[0]
        if op not in names and op not in facts.unknown_gradients:
            message = (
                f"`check_ignore` in [ops.{library}] names {op}, but the library has no such op."
            )
            fix = ""
            if close := difflib.get_close_matches(op, names, 1):
                fix = f"Did you mean {close[0]}?"
            findings.append(Finding(Code.CONFIG_INVALID, message, fix).as_warning())
    return findings


def of_file_errors(errors: dict[str, str], table: OpTable) -> list[Finding]:
    """Return the errors in a library's `examples` and `reference` files."""
    findings = []
    if error := errors.get("examples"):
        message = f"The examples in {table.examples} cannot be used."
        findings.append(Finding(Code.CONFIG_INVALID, message, detail=tail(error, 6)))
    if error := errors.get("reference"):
        message = f"The reference in {table.reference} cannot be used."
        findings.append(Finding(Code.CONFIG_INVALID, message, detail=tail(error, 6)))
    return findings


def ignore_entry(op: str | None, code: Code) -> str:
    """Return the entry of `check_ignore` that silences an op's findings with this code."""
    return f"{op}:{code.value}"


def is_ignored(op: str | None, code: Code, table: OpTable) -> bool:
    return ignore_entry(op, code) in table.check_ignore


def fix_for_no_input(error: str, library: str, has_errors: bool = False) -> str:
    """Say how to get a valid input for an op, given the error of the search's best call."""
    if error == RESOURCE_ELSEWHERE:
        return (
            "Give the op that makes the resource a kernel for the same device. If that op is "
            "TensorFlow's own, remove your kernel for this device and dtype, which never runs."
        )
    an_input = f"a valid input with `examples` in [ops.{library}]"
    if has_errors:
        return f"Fix the op's errors first. If this warning stays, provide {an_input}."
    return f"Provide {an_input}."


def _partly_checked(op: OpCheck, table: OpTable, library: str) -> list[Finding]:
    findings = []
    if op.own_error:
        message = f"The check of {op.name} stopped early, because of an error in the checker."
        detail = tail(op.own_error)
        findings.append(Finding(Code.OP_UNCHECKED, message, REPORT_THE_BUG, detail, op=op.name))
    if op.without_input:
        where = f" on {listing(op.without_input)}" if op.coverage.devices else ""
        message = f"No valid input was found for {op.name}{where}, so its results were not checked."
        detail = _first_lines(next(iter(op.without_input.values())))
        fix = fix_for_no_input(detail, library, has_errors=bool(op.faults))
        findings.append(Finding(Code.OP_UNCHECKED, message, fix, detail, op=op.name))
    if op.reference_error:
        message = (
            f"The values of {op.name} were not checked, because its function in {table.reference} "
            "fails for every input."
        )
        fix = (
            "Give the function a parameter for each of the op's inputs and attributes, or provide "
            f"an input that it accepts with `examples` in [ops.{library}]."
        )
        detail = _first_lines(op.reference_error)
        findings.append(Finding(Code.OP_UNCHECKED, message, fix, detail, op=op.name))
    return findings


def _not_called(names: Sequence[str], obstacle: str) -> Finding:
    entry = f'"{ignore_entry(names[0], Code.OP_UNCHECKED)}"'
    if len(names) == 1:
        message = f"{names[0]} was not called, because it {obstacle}."
        fix = f"Test the op yourself, and add {entry} to `check_ignore`."
        return Finding(Code.OP_UNCHECKED, message, fix, op=names[0]).as_warning()
    message = f"{listing(names, most=10)} were not called, because each {obstacle}."
    fix = f"Test the ops yourself, and add {entry} and so on to `check_ignore`."
    return Finding(Code.OP_UNCHECKED, message, fix).as_warning()


def unavailable(device: str, errors: dict[str, str], done: str = "checked") -> Finding:
    """Return the error for a device that cannot be used.

    `errors` maps each op to the device's error. `done` is "checked" or "timed".
    """
    error = next(iter(errors.values()))
    message = f"{listing(errors)} could not be {done}, because the {device} cannot be used."
    fix = (
        "If another program is using the GPU, wait, or choose another with CUDA_VISIBLE_DEVICES. "
        f"With CUDA_VISIBLE_DEVICES=-1, only the CPU kernels are {done}."
    )
    if _NO_CODE_FOR_THE_GPU.search(error):
        message = f"{listing(errors)} cannot run here: the library has no code for this {device}."
        fix = (
            "Add the GPU's compute capability to `cuda.compute_capabilities`. To see it, run "
            "`nvidia-smi --query-gpu=compute_cap --format=csv`."
        )
    elif _DRIVER_TOO_OLD.search(error):
        fix = "Update the GPU's driver, or add this GPU to `cuda.compute_capabilities`."
    return Finding(Code.DEVICE_UNAVAILABLE, message, fix, tail(error, 6))


def _first_lines(text: str) -> str:
    return excerpt(text.splitlines()[:3])
