"""Tests an op's registered gradient: its value, its shape, and that it works in a Keras graph."""

import itertools
from typing import Any, NamedTuple, Optional, Sequence

import numpy as np

from ..core.comparison import FLOAT_EPSILON, first_mismatch, place_of, rounding_of_sum
from ..core.verdicts import NotTested, Refused, Violation
from ..runners.backward import (
    GradientError,
    is_differentiable,
    run_gradient,
    run_gradient_in_graph,
    weights_for,
)
from ..runners.eager import run_eagerly
from ..runners.graph import shape_error, with_unknown_batch
from ..runners.program import Program
from .agreement import CALLS_TO_SEE_CHANCE, require_steady
from .equivalence import types_agree

_PRECISE_DTYPES = ("float32", "float64", "complex64", "complex128")
_STEPS = (2.0**-8, 2.0**-10)
_MOST_ELEMENTS = 8
_RELATIVE_TOLERANCE = 0.01
_DOUBLE_EPSILON = 2.0**-52
_TERMS_IN_ANOTHER_ORDER = 2**15  # A graph's optimiser may rearrange the arithmetic.
_STEPS_OF_A_GRADIENT = 4


class Move(NamedTuple):
    """One element of an input to move, and the output to watch."""

    input: int
    element: int
    direction: complex
    """1, or 1j for the imaginary part."""
    output: int


class Slope(NamedTuple):
    """An estimate of a derivative, from finite differences."""

    estimate: float
    spread: float
    """How far the estimates from both sides and both steps differ. It is large at a kink."""
    rounding: float

    @property
    def is_smooth(self) -> bool:
        return self.spread <= self.rounding + abs(self.estimate) / 10

    def allows(self, value: float) -> bool:
        """Return whether `value` could be the true derivative."""
        if np.isnan(value) or (np.isinf(value) and not self.is_smooth):
            return True  # `gradient_is_finite` judges NaN.
        tolerance = self.spread + self.rounding + _RELATIVE_TOLERANCE * abs(self.estimate)
        return abs(value - self.estimate) <= tolerance


def gradient_has_the_inputs_types(program: Program) -> None:
    """A tape accepts a gradient of another dtype. The layer before the op does not."""
    try:
        gradients = run_gradient(program)
    except GradientError as error:
        if error.is_deliberate:
            raise
        raise Violation("gradient-raises", got=str(error)) from error
    for position, (values, gradient) in enumerate(zip(program.inputs, gradients)):
        if gradient is not None and gradient.dtype != values.dtype:
            names = {"expected": values.dtype.name, "got": gradient.dtype.name}
            raise Violation("gradient-dtype", input=position, **names)


def gradient_works_in_graph(program: Program, batch: Sequence[int]) -> None:
    expected = run_gradient(program)
    try:
        got = run_gradient_in_graph(program, with_unknown_batch(program, batch))
    except GradientError as error:
        _require_graph_for_known_sizes(program)
        raise Violation("gradient-raises-for-batch", got=str(error)) from error
    mismatch = first_mismatch(expected, got, rounding_of_sum(_TERMS_IN_ANOTHER_ORDER))
    if mismatch:
        require_steady(program)
        if first_mismatch(expected, run_gradient(program), rounding_of_sum(0)):
            raise NotTested("its gradient varies from call to call")
        position, place, *texts = mismatch
        raise Violation(
            "gradient-graph", input=position, place=place, expected=texts[0], got=texts[1]
        )


def gradient_types_agree(narrow: Program, wide: Program) -> None:
    run_gradient(wide)
    try:
        types_agree(narrow, wide, run_gradient, "gradient-types", _STEPS_OF_A_GRADIENT)
    except GradientError as error:
        raise Violation("gradient-raises", got=str(error)) from error
    except Violation as violation:
        violation.facts["input"] = violation.facts.pop("output")
        raise


def gradient_is_reduced(program: Program) -> None:
    """If the op broadcasts an input, the gradient must be summed back to that input's shape."""
    if shape_error(program):
        raise Refused("the shape function rejects the call")
    for position, gradient in enumerate(run_gradient(program)):
        if gradient is not None and gradient.size > program.inputs[position].size:
            raise _shape_violation(program, position, gradient)


def gradient_is_finite(program: Program) -> None:
    """Where the output is finite, NaN comes from an overflow or from 0/0 inside the gradient."""
    outputs = run_eagerly(program)
    output = next((at for at, each in enumerate(outputs) if is_differentiable(each)), 0)
    for position, gradient in enumerate(run_gradient(program)):
        values = program.inputs[position]
        if gradient is None or gradient.shape != values.shape or not _is_precise(values):
            continue
        for element in np.flatnonzero(np.isnan(gradient))[:1]:
            move, scale = Move(position, element, 1, output), max(1, abs(values.flat[element]))
            slope = _slope(program, move, scale, FLOAT_EPSILON)
            if not slope or shape_error(program):
                continue
            facts = {"input": position, "place": place_of(element, values.shape)}
            if slope.is_smooth:
                raise Violation(
                    "gradient-not-finite", expected=f"{slope.estimate:.4g}", got="NaN", **facts
                )
            raise Violation("gradient-nan-at-kink", **facts)


def gradient_matches_differences(program: Program, is_stateful: bool = False) -> None:
    if is_stateful:
        require_steady(program, CALLS_TO_SEE_CHANCE)
    outputs = [at for at, output in enumerate(run_eagerly(program)) if _is_precise(output)]
    has_compared = False
    for output in outputs:
        for position, gradient in enumerate(run_gradient(program, output)):
            if gradient is None or not _is_precise(program.inputs[position]):
                continue
            if gradient.shape != program.inputs[position].shape:
                raise _shape_violation(program, position, gradient)
            # Later outputs often just save values for the backward pass, and have a zero gradient.
            if output == outputs[0] or np.any(gradient):
                has_compared |= _compare_elements(program, position, output, gradient)
    if not has_compared:
        raise NotTested("finite differences are flat, not finite, or too imprecise in this dtype")


def _require_graph_for_known_sizes(program: Program) -> None:
    try:
        run_gradient_in_graph(program, with_unknown_batch(program, ()))
    except GradientError as error:
        raise Violation("gradient-raises-in-graph", got=str(error)) from error


def _shape_violation(program: Program, position: int, gradient: Any) -> Violation:
    shapes = {"expected": list(program.inputs[position].shape), "got": list(gradient.shape)}
    return Violation("gradient-shape", input=position, **shapes)


def _compare_elements(program: Program, position: int, output: int, gradient: Any) -> bool:
    """Compare a sample of the gradient's elements. Return whether any could have been wrong."""
    values = program.inputs[position]
    indices = sorted(set(np.linspace(0, values.size - 1, _MOST_ELEMENTS, dtype=int).tolist()))
    slopes = {}
    for index, direction in itertools.product(
        indices, (1, 1j) if values.dtype.kind == "c" else (1,)
    ):
        move = Move(position, index, direction, output)
        slope = _slope(program, move, max(1, abs(values.flat[index])), FLOAT_EPSILON)
        if slope:
            slopes[move] = slope
    if all(slope.allows(0) for slope in slopes.values()):
        return False  # For a step function, any gradient is a surrogate, chosen on purpose.
    for move, slope in slopes.items():
        element = gradient.flat[move.element]
        registered = float(element.real if move.direction == 1 else element.imag)
        if slope.allows(registered) or _finer_steps_allow(program, move, registered):
            continue
        require_steady(program)
        unit = "" if move.direction == 1 else "j"
        texts = {"expected": f"{slope.estimate:.4g}{unit}", "got": f"{registered:.4g}{unit}"}
        place = place_of(move.element, values.shape)
        raise Violation("gradient", input=position, place=place, **texts)
    return True


def _finer_steps_allow(program: Program, move: Move, value: float) -> bool:
    """Return False only if finite differences with a smaller step also contradict `value`.

    The usual step can be too large: for 1/x near zero, or for a function that oscillates quickly.
    """
    values = program.inputs[move.input]
    scale = min(1, abs(values.flat[move.element])) or 1
    slopes = [_slope(program, move, scale, FLOAT_EPSILON)]
    if values.dtype == np.float64:
        slopes.append(_slope(program, move, scale / 1024, _DOUBLE_EPSILON))
    return any(slope is None or slope.allows(value) for slope in slopes)


def _slope(program: Program, move: Move, scale: float, epsilon: float) -> Optional[Slope]:
    """Estimate a derivative from two step sizes on each side. None if an output is not finite."""
    steps = [sign * size * scale for size in _STEPS for sign in (1, -1)]
    results = []
    for step in [0, *steps]:
        inputs = [np.array(values) for values in program.inputs]
        inputs[move.input].flat[move.element] += step * move.direction
        try:
            results.append(run_eagerly(program.with_inputs(inputs))[move.output])
        except Refused:
            return None
    if not all(_is_precise(each) and each.shape == results[0].shape for each in results):
        return None
    centre, *moved = [result.real.astype(np.float64).ravel() for result in results]
    weights = weights_for(centre.size)
    slopes = [float(np.dot(each - centre, weights)) / step for each, step in zip(moved, steps)]
    rounding = 4 * epsilon * (1 + float(np.linalg.norm(centre))) / (_STEPS[-1] * scale)
    return Slope(float(np.mean(slopes[-2:])), max(slopes) - min(slopes), rounding)


def _is_precise(values: Any) -> bool:
    if values is None or values.dtype.name not in _PRECISE_DTYPES or not values.size:
        return False
    return bool(np.all(np.isfinite(values)))
