"""Compares the results of two calls, allowing for rounding errors."""

from typing import Any, NamedTuple, Optional, Sequence

import numpy as np

from .execution import OutputTensor

# A kernel for double may compute partly in float, so never require more than float precision.
FLOAT_EPSILON = 2.0**-23
_EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


class Mismatch(NamedTuple):
    position: int
    """The index of the output that differs."""
    place: str
    """The element that differs, such as "[0, 1]"."""
    first: str
    second: str


def first_difference(
    first: Sequence[OutputTensor], second: Sequence[OutputTensor], terms: int
) -> Optional[Mismatch]:
    """Return the first mismatch, or None. Allow the rounding error of a sum of `terms` numbers."""
    for position, (one, other) in enumerate(zip(first, second)):
        if one.shape != other.shape:
            return Mismatch(position, "", f"the shape {one.shape}", f"the shape {other.shape}")
        if one.array is None or other.array is None:
            continue
        differing = np.flatnonzero(~_are_close(one, other, terms))
        if differing.size:
            index = differing[0]
            texts = [element_text(output.array, index) for output in (one, other)]
            return Mismatch(position, place_of(index, one.array.shape), *texts)
    return None


def place_of(index: int, shape: Sequence[int]) -> str:
    """Return the subscript of an element, from its index in the flattened tensor."""
    if not shape:
        return ""
    return str([int(number) for number in np.unravel_index(index, shape)])


def element_text(array: Any, index: int) -> str:
    element = array.flat[index]
    if isinstance(element, bytes):
        return ascii(element)[:80]
    return str(element)


def _are_close(one: OutputTensor, other: OutputTensor, terms: int) -> Any:
    if one.array.dtype.kind not in "fc":
        return np.asarray(one.array == other.array)
    first, second = one.array.astype(np.complex128), other.array.astype(np.complex128)
    scale = np.abs(first[np.isfinite(first)]).max(initial=1)
    tolerance = _EPSILONS.get(one.dtype, FLOAT_EPSILON) * (32 + terms / 4) * scale
    return np.asarray(np.isclose(first, second, rtol=0, atol=tolerance, equal_nan=True))
