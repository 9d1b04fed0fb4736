"""Tests that the shape function and the op's definition agree with the kernel."""

from typing import Any, Optional, Sequence

from ..core.scenario import PartialShape
from ..core.verdicts import NotTested, Violation
from ..runners.eager import attempt, make_tensors
from ..runners.graph import shape_error, static_outputs, with_unknown_batch
from ..runners.program import Program


def shapes_match(program: Program) -> None:
    _compare_with_kernel("shape", program, None)


def shapes_match_for_unknown_sizes(program: Program) -> None:
    shapes = [[None] * values.ndim for values in program.inputs]
    _compare_with_kernel("shape-of-unknown", program, shapes)


def shape_function_accepts_unknown_batch(program: Program, batch: Sequence[int]) -> None:
    error = shape_error(program, with_unknown_batch(program, batch))
    if error and not shape_error(program, with_unknown_batch(program, ())):
        raise Violation("shape-refuses-batch", got=error)


def shape_function_accepts(program: Program, required_word: str = "") -> None:
    """With a `required_word`, other errors are excused: the search may have missed an input."""
    error = shape_error(program)
    if error and required_word in error and not attempt(program).error:
        raise Violation("shape-refuses", got=error)


def _compare_with_kernel(
    kind: str, program: Program, shapes: Optional[Sequence[PartialShape]]
) -> None:
    claims = static_outputs(program, shapes)
    handles, tensors = program.start(), make_tensors(program)
    program.announce("eager")
    outputs = program.call(tensors, handles)
    for position, (claim, output) in enumerate(zip(claims, outputs)):
        try:
            claimed = claim.shape
        except ValueError as error:  # Python rejects a negative size.
            expected = f"invalid ({error})"
            raise Violation(kind, output=position, expected=expected, got=_text(output)) from error
        if not claimed.is_compatible_with(output.shape):
            raise Violation(kind, output=position, expected=_text(claim), got=_text(output))
        if claim.dtype.base_dtype != output.dtype:
            names = {"expected": claim.dtype.name, "got": output.dtype.name}
            raise Violation("output-dtype", output=position, **names)
    if all(claim.shape.rank is None for claim in claims):
        raise NotTested("the shape function gives no rank for any output")


def _text(tensor: Any) -> str:
    return str(tensor.shape.as_list())
