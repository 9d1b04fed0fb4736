"""Checks that must hold for every call that a kernel accepts. Each returns a fault or None."""

import re
from typing import Optional, Sequence

import numpy as np

from .calls import Call, PartialShape
from .comparison import Mismatch, first_difference, place_of
from .execution import CallResult
from .faults import Fault
from .subject import FILL, OTHER_FILL, Subject

MANY_THREADS = 4
_TRIES = 2
# Devices use different algorithms, so allow the rounding error of a long sum: about 0.1%.
_TERMS_ACROSS_DEVICES = 2**15
# This sequence is long and not periodic, so a random op or a counter cannot match it by chance.
_UNEVEN_FILLS = [(FILL, OTHER_FILL)[bin(turn).count("1") % 2] for turn in range(32)]
_MISSING_OUTPUT = re.compile(r"Missing (\d+)-th output")


def shapes(subject: Subject, call: Call) -> Optional[Fault]:
    """Check that the shape function predicts the shapes of the kernel's outputs."""
    return _shape_fault(subject, call, None)


def shapes_of_unknown_sizes(subject: Subject, call: Call) -> Optional[Fault]:
    """Check the shape function when only the input ranks are known, as with a variable batch."""
    return _shape_fault(subject, call, [[None] * tensor.rank for tensor in call.tensors])


def outputs_are_set(subject: Subject, call: Call) -> Optional[Fault]:
    """Check that the kernel sets every output. Eager mode returns an empty vector if not."""
    result = subject.result_of(call)
    if any(output.shape == [0] for output in result.outputs):
        result = subject.in_graph(call)
    missing = _MISSING_OUTPUT.search(result.error)
    if not missing:
        return None
    return Fault("output-missing", call, output_name(subject, int(missing.group(1))))


def outputs_are_written(subject: Subject, call: Call) -> Optional[Fault]:
    """Check that no output depends on uninitialised memory."""
    results = {FILL: subject.result_of(call), OTHER_FILL: subject.eager(call, OTHER_FILL)}
    difference = _difference(results[FILL], results[OTHER_FILL], call)
    if not difference:
        return None
    unwritten = _unwritten(subject, call, difference.position)
    if unwritten:
        return unwritten
    # If the same fill always gives the same result, the op computes with uninitialised memory.
    for fill in _UNEVEN_FILLS:
        again = subject.eager(call, fill)
        if again.error or _difference(results[fill], again, call):
            return None
    return _differs("output-garbage", subject, call, difference)


def inputs_are_kept(subject: Subject, call: Call) -> Optional[Fault]:
    """Check that the kernel does not modify an input that the caller still holds."""
    modified = subject.result_of(call).modified
    if not modified:
        return None
    position = modified[0]
    return Fault("input-modified", call, call.label(position), script_values={"input": position})


def repeats_agree(subject: Subject, call: Call) -> Optional[Fault]:
    first = subject.result_of(call)
    for _ in range(_TRIES):
        difference = _difference(first, subject.eager(call), call)
        if difference:
            return _differs("repeats", subject, call, difference)
    return None


def graph_agrees(subject: Subject, call: Call) -> Optional[Fault]:
    difference = _difference(subject.result_of(call), subject.in_graph(call), call)
    return difference and _differs("graph", subject, call, difference)


def threads_agree(subject: Subject, call: Call) -> Optional[Fault]:
    first = subject.in_graph(call, threads=1)
    for _ in range(_TRIES):
        difference = _difference(first, subject.in_graph(call, MANY_THREADS), call)
        if difference:
            return _differs("threads", subject, call, difference)
    return None


def devices_agree(subject: Subject, call: Call) -> Optional[Fault]:
    on_cpu, on_device = subject.eager(call._replace(device="CPU")), subject.eager(call)
    terms = max(call.size, _TERMS_ACROSS_DEVICES)
    difference = first_difference(on_cpu.outputs, on_device.outputs, terms)
    return difference and _differs("devices", subject, call, difference)


def output_name(subject: Subject, position: int) -> str:
    """Return an output's name, or "number N" if the op has a list among its outputs.

    With a list, the position is the more reliable way to identify a tensor.
    """
    outputs = subject.signature.outputs
    if any(output.number_attr or output.type_list_attr for output in outputs):
        return f"number {position}"
    return str(outputs[position].name)


def _unwritten(subject: Subject, call: Call, position: int) -> Optional[Fault]:
    """Return a fault if some elements of an output hold the fill byte in every repeated call."""
    is_filled = None
    for fill in _UNEVEN_FILLS[:8]:
        outputs = subject.eager(call, fill).outputs
        if not outputs or outputs[position].filled is None:
            return None
        output = outputs[position]
        if is_filled is None:
            is_filled = output.filled
        if is_filled.shape != output.filled.shape or not np.any(is_filled & output.filled):
            return None
        is_filled = is_filled & output.filled
    unwritten = np.flatnonzero(is_filled)
    name = output_name(subject, position) + place_of(unwritten[0], output.array.shape)
    got = f"{unwritten.size} of {output.array.size}"
    values = {"position": position, "index": int(unwritten[0])}
    return Fault("output-unwritten", call, name, got=got, script_values=values)


def _shape_fault(
    subject: Subject, call: Call, placeholders: Optional[Sequence[PartialShape]]
) -> Optional[Fault]:
    static, real = subject.static_shapes(call, placeholders), subject.result_of(call)
    for position, (claim, output) in enumerate(zip(static.outputs, real.outputs)):
        if _is_compatible(claim.shape, output.shape):
            continue
        missing = outputs_are_set(subject, call)
        if missing:
            return missing
        kind = "shape" if placeholders is None else "shape-of-unknown"
        values = {"position": position, "placeholders": placeholders}
        name = output_name(subject, position)
        return Fault(kind, call, name, str(claim.shape), str(output.shape), values)
    return None


def _is_compatible(static: PartialShape, real: PartialShape) -> bool:
    if static is None or real is None:
        return True
    pairs = zip(static, real)
    return len(static) == len(real) and all(claim in (None, size) for claim, size in pairs)


def _difference(first: CallResult, second: CallResult, call: Call) -> Optional[Mismatch]:
    return first_difference(first.outputs, second.outputs, call.size)


def _differs(kind: str, subject: Subject, call: Call, difference: Mismatch) -> Fault:
    name = output_name(subject, difference.position) + difference.place
    values = {"position": difference.position}
    return Fault(kind, call, name, difference.first, difference.second, values)
