"""The registered gradient, against finite differences."""

from typing import List, NamedTuple, Optional

import numpy as np

from . import shared
from .calls import Call
from .comparison import FLOAT_EPSILON, place_of
from .execution import Result
from .faults import Fault
from .subject import Subject

_DTYPES = ("float32", "float64")
_STEPS = (2.0**-8, 2.0**-10)
_MOST_ELEMENTS = 8
_RELATIVE_TOLERANCE = 0.01
# With these, a gradient says that it does not cover a call.
_DECLINES = ("NotImplementedError", "UnimplementedError", "InvalidArgumentError")


class Slope(NamedTuple):
    """A range that holds the derivative for one element. At a kink or a jump it is wide."""

    element: int
    estimate: float
    tolerance: float


def has_precise_floats(subject: Subject, call: Call) -> bool:
    """Return whether a call has inputs and outputs that finite differences can be taken of."""
    return bool(_positions(call)) and _loss(subject.result_of(call)) is not None


def is_registered(subject: Subject, call: Call) -> bool:
    return subject.gradient(call, _positions(call)[0]).error_type != "LookupError"


def matches_differences(subject: Subject, call: Call) -> Optional[Fault]:
    for position in _positions(call):
        fault = _check_input(subject, call, position)
        if fault:
            return fault
    return None


def _positions(call: Call) -> List[int]:
    tensors = enumerate(call.tensors)
    return [position for position, tensor in tensors if tensor.dtype in _DTYPES and tensor.size]


def _check_input(subject: Subject, call: Call, position: int) -> Optional[Fault]:
    name, shape = call.label(position), list(call.tensors[position].shape)
    values = {"input": position}
    forward = subject.eager(call)
    if _loss(forward) is None:
        return None
    result = subject.gradient(call, position)
    if result.error and result.error_type not in _DECLINES:
        got = f"{result.error_type}: {result.error}"
        return Fault("gradient-raises", call, name, got=got, script_values=values)
    if not result.outputs:  # None is how a gradient says that an input has none.
        return None
    (gradient,) = result.outputs
    if gradient.shape != shape:
        return Fault("gradient-shape", call, name, str(shape), str(gradient.shape), values)

    size = call.tensors[position].size
    elements = sorted(set(np.linspace(0, size - 1, _MOST_ELEMENTS, dtype=int).tolist()))
    found = [_slope(subject, call, position, element, forward) for element in elements]
    slopes = [slope for slope in found if slope]
    if gradient.array is None or not any(abs(slope.estimate) > slope.tolerance for slope in slopes):
        return None  # For a step function, any gradient is a stand-in that was chosen on purpose.
    for slope in slopes:
        registered = float(gradient.array.flat[slope.element])
        if not abs(registered - slope.estimate) <= slope.tolerance:
            name += place_of(slope.element, shape)
            texts = f"{slope.estimate:.4g}", f"{registered:.4g}"
            return Fault("gradient", call, name, *texts, {**values, "index": slope.element})
    return None


def _slope(
    subject: Subject, call: Call, position: int, element: int, forward: Result
) -> Optional[Slope]:
    """Measure one-sided slopes at two scales. None if the op is not finite on both sides."""
    x = call.tensors[position].elements[element]
    centre = _loss(forward)
    scale = max(1, abs(x))
    slopes = []
    for step in (sign * size * scale for size in _STEPS for sign in (1, -1)):
        moved = subject.eager(call.with_element(position, element, x + step))
        loss = _loss(moved)
        shapes = [[output.shape for output in result.outputs] for result in (forward, moved)]
        if loss is None or centre is None or shapes[0] != shapes[1]:
            return None
        slopes.append((loss - centre) / step)
    estimate = float(np.mean(slopes[-2:]))
    spread = max(slopes) - min(slopes)
    rounding = 4 * FLOAT_EPSILON * _magnitude(forward) / (_STEPS[-1] * scale)
    return Slope(element, estimate, spread + rounding + _RELATIVE_TOLERANCE * abs(estimate))


def _loss(result: Result) -> Optional[float]:
    """Return `shared.weighted_sum` of a result; None where that is not a precise number."""
    terms = []
    for position, output in enumerate(result.outputs):
        if "float" not in output.dtype:
            continue
        if output.dtype not in _DTYPES or output.array is None:
            return None
        terms.append(np.dot(output.array.ravel(), shared.weights_for(output.array.size, position)))
    if not terms or not np.isfinite(sum(terms)):
        return None
    return float(sum(terms))


def _magnitude(result: Result) -> float:
    """Return the size of the numbers whose rounding goes into the loss."""
    arrays = [output.array for output in result.outputs if output.dtype in _DTYPES]
    return 1 + sum(float(np.linalg.norm(array.astype(np.float64).ravel())) for array in arrays)
