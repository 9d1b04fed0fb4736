"""Looks for the simplest call that still shows a fault."""

from typing import Any, Callable, Dict, Iterator, List

from .scenario import Call

_MOST_TRIES = 12


def shrink(call: Call, usual: Dict[str, Any], still_fails: Callable[[Call], bool]) -> Call:
    """Return the simplest call that `still_fails`. `usual` has each attribute's usual value."""
    for name, value in usual.items():
        simpler = call.with_attribute(name, value)
        if simpler != call and still_fails(simpler):
            call = simpler
    tried: List[Call] = []
    while len(tried) < _MOST_TRIES:
        candidate = next((each for each in smaller(call) if each not in tried), None)
        if candidate is None:
            break
        tried.append(candidate)
        if still_fails(candidate):
            call = candidate
    return call


def smaller(call: Call) -> Iterator[Call]:
    """Yield smaller calls, starting with the smallest. Axes of equal size stay equal."""
    sizes = sorted({call.size_of(axis) for axis in call.axes} - {0, 1}, reverse=True)
    if sizes:
        yield call.resized([axis for axis in call.axes if call.size_of(axis)], 1)
    for size in sizes:
        axes = [axis for axis in call.axes if call.size_of(axis) == size]
        for less in sorted({1, 2, 16, size // 4, size // 2}):
            if 0 < less < size:
                yield call.resized(axes, less)
