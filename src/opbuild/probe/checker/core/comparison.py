"""Compares the outputs of two runs, allowing for rounding errors."""

from typing import Any, Callable, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from .verdicts import NotTested, Violation

Outputs = List[Any]
"""A NumPy array for each output of an op. None for a handle, or for a huge output."""
Tolerance = Callable[[int, Any], Any]
"""Given an output's position and expected value, it returns how far each element may differ."""

# A kernel for double may compute partly in float, so never require more than float precision.
FLOAT_EPSILON = 2.0**-23
EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_SHOWN_BYTES = 60


class Mismatch(NamedTuple):
    output: int
    place: str
    """The subscript of the element that differs, such as "[0, 1]"."""
    expected: str
    got: str

    def violation(self, kind: str, **facts: Any) -> Violation:
        return Violation(kind, **self._asdict(), **facts)


def require_agreement(
    kind: str, expected: Outputs, got: Outputs, tolerance: Tolerance, **facts: Any
) -> None:
    mismatch = first_mismatch(expected, got, tolerance)
    if mismatch:
        raise mismatch.violation(kind, **facts)
    require_elements(expected)
    require_elements(got)


def require_elements(outputs: Outputs) -> None:
    if not any(output is not None and output.size for output in outputs):
        raise NotTested("it has no output with elements to compare")


def require_telling(outputs: Outputs) -> None:
    """Raise `NotTested` for empty or all-zero outputs. Two runs agree on those even with a bug."""
    require_elements(outputs)
    if all(output is None or is_zero(output) for output in outputs):
        raise NotTested("its outputs were zero for every input")


def is_zero(array: Any) -> bool:
    return array.dtype != object and not np.any(np.frombuffer(array.tobytes(), np.uint8))


def first_mismatch(expected: Outputs, got: Outputs, tolerance: Tolerance) -> Optional[Mismatch]:
    for position, (one, other) in enumerate(zip(expected, got)):
        if one is None or other is None:
            continue
        if one.shape != other.shape:
            shapes = [f"of shape {list(array.shape)}" for array in (one, other)]
            return Mismatch(position, "", *shapes)
        if _have_the_same_bits(one, other):
            continue
        differing = np.flatnonzero(~_are_close(one, other, tolerance(position, one)))
        if differing.size:
            index = differing[0]
            texts = _element_texts(one.flat[index], other.flat[index])
            return Mismatch(position, place_of(index, one.shape), *texts)
    return None


def no_tolerance(position: int, expected: Any) -> float:
    return 0


def rounding_of_sum(terms: int) -> Tolerance:
    """Return a tolerance for a sum of `terms` numbers that are added in another order."""

    def tolerance(_: int, expected: Any) -> float:
        if not is_inexact(expected):
            return 0
        relative = min(epsilon_of(expected) * (32 + terms / 4), 1 / 8)
        return relative * max(1, magnitude(expected))

    return tolerance


def is_inexact(array: Any) -> bool:
    return bool(array.dtype.kind in "fc" or array.dtype.name in EPSILONS)


def epsilon_of(array: Any) -> float:
    return EPSILONS.get(array.dtype.name, FLOAT_EPSILON)


def widened(array: Any) -> Any:
    """Convert numbers to double precision. NumPy alone cannot compute with bfloat16."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def magnitude(array: Any) -> float:
    """Return the largest absolute value among the finite elements."""
    absolute = np.abs(widened(array))
    return float(np.max(np.where(np.isfinite(absolute), absolute, 0), initial=0))


def place_of(index: int, shape: Sequence[int]) -> str:
    """Return the subscript of an element, from its index in the flattened tensor."""
    if not shape:
        return ""
    return str([int(number) for number in np.unravel_index(index, shape)])


def _have_the_same_bits(one: Any, other: Any) -> bool:
    if one.dtype != other.dtype or one.dtype == object:
        return False
    words = f"u{min(one.itemsize, 8)}"
    return bool(np.array_equal(one.ravel().view(words), other.ravel().view(words)))


def _are_close(expected: Any, got: Any, tolerance: Any) -> Any:
    if object in (expected.dtype, got.dtype):
        return np.asarray(expected.astype(object) == got.astype(object))
    if not (is_inexact(expected) or is_inexact(got) or np.any(tolerance)):
        return np.asarray(expected == got)  # A double cannot hold every int64.
    one, other = widened(expected), widened(got)
    with np.errstate(invalid="ignore"):
        is_near = (np.abs(one - other) <= tolerance) | (tolerance == np.inf)
    return np.asarray(is_near | (one == other) | (np.isnan(one) & np.isnan(other)))


def _element_texts(one: Any, other: Any) -> Tuple[str, str]:
    """Return two elements as text. Long strings are cut to the part where they first differ."""
    if not (isinstance(one, bytes) and isinstance(other, bytes)):
        return _number_text(one), _number_text(other)
    differences = (index for index, pair in enumerate(zip(one, other)) if pair[0] != pair[1])
    start = max(0, next(differences, min(len(one), len(other))) - _SHOWN_BYTES // 2)
    end = start + _SHOWN_BYTES

    def shown(text: bytes) -> str:
        return ("..." if start else "") + ascii(text[start:end]) + ("..." if text[end:] else "")

    return shown(one), shown(other)


def _number_text(number: Any) -> str:
    is_half = np.asarray(number).dtype.name in EPSILONS
    return f"{float(number):.5g}" if is_half else str(number)
