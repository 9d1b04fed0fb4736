"""Compares an op's registered gradient with finite differences, for each input and output."""

from typing import Any, List, NamedTuple, Optional

import numpy as np

from . import shared
from .calls import Call
from .comparison import FLOAT_EPSILON, place_of
from .execution import OutputTensor
from .faults import Fault
from .subject import Subject

_DTYPES = ("float32", "float64")
_STEPS = (2.0**-8, 2.0**-10)
_MOST_ELEMENTS = 8
_RELATIVE_TOLERANCE = 0.01
_DOUBLE_EPSILON = 2.0**-52


class Pair(NamedTuple):
    """The positions of an input and an output."""

    input: int
    output: int


class Slope(NamedTuple):
    """A derivative's estimate and its tolerance. The tolerance is large at a kink or a jump."""

    estimate: float
    tolerance: float

    def holds(self, value: float) -> bool:
        return abs(value - self.estimate) <= self.tolerance


def pairs(subject: Subject, call: Call) -> List[Pair]:
    """Return the (input, output) pairs whose dtypes are precise enough for finite differences."""
    outputs = subject.result_of(call).outputs
    found = []
    for position, tensor in enumerate(call.tensors):
        if tensor.dtype in _DTYPES and tensor.size:
            found += [Pair(position, at) for at, each in enumerate(outputs) if _is_precise(each)]
    return found


def is_registered(subject: Subject, call: Call, pair: Pair) -> bool:
    return subject.gradient(call, *pair).error_type != "LookupError"


def does_not_raise(subject: Subject, call: Call) -> Optional[Fault]:
    for pair in pairs(subject, call):
        result = subject.gradient(call, *pair)
        if result.error and result.error_type not in ("NotImplementedError", "UnimplementedError"):
            got = f"{result.error_type}: {result.error}"
            return Fault("gradient-raises", call, got=got, script_values=pair._asdict())
    return None


def matches_differences(subject: Subject, call: Call) -> Optional[Fault]:
    all_pairs = pairs(subject, call)
    for pair in all_pairs:
        result = subject.gradient(call, *pair)
        if (
            not result.outputs
        ):  # The gradient raised or returned None, so there is nothing to check.
            continue
        (gradient,) = result.outputs
        shape = list(call.tensors[pair.input].shape)
        if gradient.shape != shape:
            name, texts = call.label(pair.input), (str(shape), str(gradient.shape))
            return Fault("gradient-shape", call, name, *texts, pair._asdict())
        # Later outputs often just save values for the backward pass, and have a zero gradient.
        is_saved_value = pair.output != all_pairs[0].output and not np.any(gradient.array)
        if gradient.array is not None and not is_saved_value:
            fault = _wrong_element(subject, call, pair, gradient.array)
            if fault:
                return fault
    return None


def _wrong_element(subject: Subject, call: Call, pair: Pair, gradient: Any) -> Optional[Fault]:
    tensor = call.tensors[pair.input]
    elements = tensor.elements
    slopes = {}
    for index in sorted(set(np.linspace(0, tensor.size - 1, _MOST_ELEMENTS, dtype=int).tolist())):
        slope = _slope(subject, call, pair, index, max(1, abs(elements[index])), FLOAT_EPSILON)
        if slope:
            slopes[index] = slope
    if all(slope.holds(0) for slope in slopes.values()):
        return None  # For a step function, any gradient is a surrogate, chosen on purpose.
    for index, slope in slopes.items():
        registered = float(gradient.flat[index])
        if slope.holds(registered) or _finer_steps_allow(subject, call, pair, index, registered):
            continue
        name = call.label(pair.input) + place_of(index, tensor.shape)
        texts = f"{slope.estimate:.4g}", f"{registered:.4g}"
        return Fault("gradient", call, name, *texts, {**pair._asdict(), "index": index})
    return None


def _finer_steps_allow(subject: Subject, call: Call, pair: Pair, index: int, value: float) -> bool:
    """Return False only if finite differences with a smaller step also contradict `value`.

    The usual step can be too large: for 1/x near zero, or for a function that oscillates quickly.
    """
    tensor = call.tensors[pair.input]
    scale = min(1, abs(tensor.elements[index])) or 1
    slopes = [_slope(subject, call, pair, index, scale, FLOAT_EPSILON)]
    if tensor.dtype == "float64":
        slopes.append(_slope(subject, call, pair, index, scale / 1024, _DOUBLE_EPSILON))
    return any(slope is None or slope.holds(value) for slope in slopes)


def _slope(
    subject: Subject, call: Call, pair: Pair, index: int, scale: float, epsilon: float
) -> Optional[Slope]:
    """Estimate a derivative from two step sizes on each side. None if an output is not finite."""
    x = call.tensors[pair.input].elements[index]
    outputs = subject.eager(call).outputs
    if not outputs or not _is_precise(outputs[pair.output]):
        return None
    centre = outputs[pair.output].array.astype(np.float64)
    weights = shared.weights_for(centre.size)
    slopes = []
    for step in (sign * size * scale for size in _STEPS for sign in (1, -1)):
        outputs = subject.eager(call.with_element(pair.input, index, x + step)).outputs
        moved = outputs[pair.output] if outputs else None
        if moved is None or not _is_precise(moved) or moved.array.shape != centre.shape:
            return None
        slopes.append(float(np.dot((moved.array - centre).ravel(), weights)) / step)
    estimate = float(np.mean(slopes[-2:]))
    spread = max(slopes) - min(slopes)
    rounding = 4 * epsilon * (1 + float(np.linalg.norm(centre.ravel()))) / (_STEPS[-1] * scale)
    return Slope(estimate, spread + rounding + _RELATIVE_TOLERANCE * abs(estimate))


def _is_precise(output: OutputTensor) -> bool:
    if output.dtype not in _DTYPES or output.array is None or not output.array.size:
        return False
    return bool(np.all(np.isfinite(output.array)))
