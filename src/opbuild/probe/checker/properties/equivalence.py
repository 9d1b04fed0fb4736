"""Tests that two implementations of an op compute the same function, within their precision.

The other implementation is a kernel for another dtype or device, an XLA kernel, or the reference.
"""

import re
from typing import Any, Callable, List, Optional, Sequence, Tuple

import numpy as np

from ..core.comparison import (
    EPSILONS,
    Mismatch,
    Outputs,
    Tolerance,
    epsilon_of,
    first_mismatch,
    is_inexact,
    magnitude,
    require_telling,
    widened,
)
from ..core.verdicts import NotTested, Refused, Violation
from ..runners.eager import run_eagerly
from ..runners.graph import run_under_xla, shape_error
from ..runners.program import Program
from ..runners.reference import run_reference
from .agreement import require_steady, rounding

Runner = Callable[[Program], Outputs]
BothRuns = Callable[[Program], Tuple[Outputs, Outputs]]
"""Returns the expected outputs, and those of the implementation under test."""

_ACROSS_DEVICES = 2.0**-9  # A GPU may multiply floats with a mantissa of 10 bits.
_FROM_THE_REFERENCE = 1e-4
_ROOM_BETWEEN_VALUES = 0.009
_EPSILONS_OF_A_FEW_STEPS = 8
_ERROR_OF_A_LONG_SUM = 0.1
_LARGEST_VALUES = {"float16": 65504.0, "bfloat16": 3e38, "float32": 3e38}
_SMALLEST_FLOAT16 = 2.0**-24
_UNSUPPORTED = re.compile("cannot run under XLA, because (.+)")


def devices_agree(program: Program) -> None:
    def run_both(each: Program) -> Tuple[Outputs, Outputs]:
        try:
            on_cpu = run_eagerly(each._replace(device="CPU"))
        except Refused as refused:
            raise NotTested("no kernel for the CPU takes the same call") from refused
        return on_cpu, run_eagerly(each)

    try:
        _require_close("devices", program, run_both, _ACROSS_DEVICES, device=program.device)
    except Violation:
        require_steady(program._replace(device="CPU"))
        raise


def bridge_serves_the_op(program: Program, bridge: Sequence[str]) -> None:
    """Look for what only a call can show, such as a kernel that keeps its input."""
    try:
        run_under_xla(program, bridge)
    except Refused as refused:
        reason = _UNSUPPORTED.search(str(refused))
        if reason:
            raise Violation("xla-unsupported", got=reason.group(1)) from refused
        raise


def xla_agrees(program: Program, bridge: Sequence[str]) -> None:
    def run_both(each: Program) -> Tuple[Outputs, Outputs]:
        expected = run_eagerly(each)
        try:
            return expected, run_under_xla(each, bridge)
        except Refused as refused:
            raise NotTested(f"XLA rejects the call: {refused}") from refused

    _require_close("xla", program, run_both, _ACROSS_DEVICES)


def values_match(program: Program, reference: Callable[..., Any], has_one_output: bool) -> None:
    def run_both(each: Program) -> Tuple[Outputs, Outputs]:
        got = run_eagerly(each)
        expected = run_reference(each, reference, has_one_output)
        if len(expected) != len(got):
            raise Violation("values-count", expected=len(expected), got=len(got))
        pairs = [_where_defined(one, other) for one, other in zip(expected, got)]
        return [one for one, _ in pairs], [other for _, other in pairs]

    if shape_error(program):
        raise Refused("the shape function rejects the call")
    _require_close("values", program, run_both, _FROM_THE_REFERENCE)


def types_agree(
    narrow: Program, wide: Program, run: Runner = run_eagerly, kind: str = "types", steps: int = 1
) -> None:
    """Compare a kernel for a narrow floating-point type with the kernel for a wider one."""

    def allowed(epsilon: float, expected: Any) -> float:
        inputs = [magnitude(values) for values in narrow.inputs if is_inexact(values)]
        return steps * _EPSILONS_OF_A_FEW_STEPS * epsilon * max(1, magnitude(expected), *inputs)

    _compare_types(kind, narrow, wide, run, allowed)


def long_sums_agree(narrow: Program, wide: Program, small: Program, small_wide: Program) -> None:
    """Test that the error does not grow with the input, as it does for a sum held in half."""
    usual = 0.0
    for got, expected in zip(run_eagerly(small), run_eagerly(_with_inputs_of(small, small_wide))):
        if _are_comparable(expected, got):
            error = magnitude(widened(got) - widened(expected))
            usual = max(usual, error / (magnitude(expected) or 1))
    relative = max(_ERROR_OF_A_LONG_SUM, 4 * usual)
    _compare_types("types", narrow, wide, run_eagerly, lambda _, each: relative * magnitude(each))


def _compare_types(
    kind: str, narrow: Program, wide: Program, run: Runner, allowed: Callable[[float, Any], float]
) -> None:
    wide = _with_inputs_of(narrow, wide)
    pairs = zip(narrow.inputs, wide.inputs)
    names = next((a.dtype.name, b.dtype.name) for a, b in pairs if a.dtype != b.dtype)
    # For float32, look for gross errors only.
    epsilon = EPSILONS.get(names[0], EPSILONS["float16"])
    expected, got = run(wide), run(narrow)
    for position, (one, other) in enumerate(zip(expected, got)):
        is_comparable = _are_comparable(one, other)  # An index or a size may depend on rounding.
        expected[position], got[position] = (
            _where_defined(one, other) if is_comparable else (None, None)
        )

    def tolerance(_: int, output: Any) -> float:
        return allowed(epsilon, output) + 4 * _SMALLEST_FLOAT16

    mismatch = _beyond_sensitivity(wide, run, expected, got, tolerance, 2 * epsilon)
    if mismatch:
        raise mismatch.violation(kind, narrow=names[0], wide=names[1])


def _require_close(
    kind: str, program: Program, run_both: BothRuns, relative: float, **facts: Any
) -> None:
    """Compare two implementations. They may break a tie differently, as two sorts do."""
    mismatch = _mismatch(program, run_both, relative)
    if mismatch and any(map(_has_ties, program.inputs)):
        distinct = program.with_inputs(map(_without_ties, program.inputs))
        if any(map(_has_ties, distinct.inputs)) or not _mismatch(distinct, run_both, relative):
            raise NotTested("the results differ only where inputs are equal")
    if mismatch:
        raise mismatch.violation(kind, **facts)


def _mismatch(program: Program, run_both: BothRuns, relative: float) -> Optional[Mismatch]:
    expected, got = run_both(program)
    epsilon = max(map(epsilon_of, [*program.inputs, np.float32(0)]))
    relative = max(relative, _EPSILONS_OF_A_FEW_STEPS * epsilon)

    def tolerance(position: int, output: Any) -> Any:
        if not is_inexact(got[position]):
            return 0
        of_sum = rounding(program)(position, got[position])
        return of_sum + relative * (np.abs(widened(output)) + magnitude(output) / 4)

    return _beyond_sensitivity(program, run_eagerly, expected, got, tolerance, 4 * epsilon)


def _has_ties(values: Any) -> bool:
    return is_inexact(values) and np.unique(widened(values)).size < values.size


def _without_ties(values: Any) -> Any:
    """Move equal elements slightly apart. They stay between their neighbours in size."""
    if not _has_ties(values):
        return values
    offsets = np.linspace(0, _ROOM_BETWEEN_VALUES, values.size).reshape(values.shape)
    return (widened(values) + offsets * max(1, magnitude(values))).astype(values.dtype)


def _beyond_sensitivity(
    program: Program,
    run: Runner,
    expected: Outputs,
    got: Outputs,
    tolerance: Tolerance,
    step: float,
) -> Optional[Mismatch]:
    """Return a mismatch that rounding the inputs by a relative `step` cannot explain.

    A steep or discontinuous function turns a small rounding error into a large one.
    """
    if not first_mismatch(expected, got, tolerance):
        require_telling(expected)
        require_steady(program, 1)
        return None
    require_steady(program)
    changes = _sensitivity(program, run, step)
    return first_mismatch(expected, got, lambda at, each: tolerance(at, each) + 4 * changes[at])


def _sensitivity(program: Program, run: Runner, step: float) -> List[Any]:
    """Return how far each output element moves when every input moves by a relative `step`."""
    centre = run(program)
    changes: List[Any] = [0.0] * len(centre)
    generator = np.random.RandomState(0)
    for signs in ([1], [-1], *[[1, -1]] * 4):
        moved = [
            (widened(each) * (1 + step * generator.choice(signs, each.shape))).astype(each.dtype)
            if is_inexact(each)
            else each
            for each in program.inputs
        ]
        try:
            outputs = run(program.with_inputs(moved))
        except NotTested:
            continue
        for position, (one, other) in enumerate(zip(centre, outputs)):
            if one is None or other is None or one.dtype == object:
                continue
            change = np.inf if one.shape != other.shape else np.abs(widened(one) - widened(other))
            changes[position] = np.fmax(changes[position], change)
    return changes


def _with_inputs_of(narrow: Program, wide: Program) -> Program:
    """Give the wide program exactly the narrow one's numbers."""
    return wide.with_inputs(a.astype(b.dtype) for a, b in zip(narrow.inputs, wide.inputs))


def _are_comparable(expected: Any, got: Any) -> bool:
    if expected is None or got is None or expected.shape != got.shape:
        return False
    return is_inexact(expected) and is_inexact(got)


def _where_defined(expected: Any, got: Any) -> Tuple[Any, Any]:
    """Set both outputs to 0 wherever the expected value is NaN or out of the dtype's range."""
    if not _are_comparable(expected, got):
        return expected, got
    is_defined = np.abs(widened(expected)) <= _LARGEST_VALUES.get(got.dtype.name, 1e308)
    expected, got = np.array(expected), np.array(got)
    expected[~is_defined] = got[~is_defined] = 0
    return expected, got
