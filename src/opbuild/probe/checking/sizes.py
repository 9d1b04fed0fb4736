"""Finds the axes of a valid call that must have equal sizes, and so must be resized together."""

import itertools
from typing import Callable, Iterator, List, Tuple

from .calls import Axis, Call

AxisGroup = List[Axis]

_DISTINCT_SIZES = (3, 4, 5, 6, 7, 8)
_LARGEST_CALL = 2000
_MOST_TRIALS = 150
_MOST_VALUES = 101
_SMALL_SIZE = 8


def spread(call: Call, accepts: Callable[[Call], bool]) -> Tuple[Call, List[AxisGroup]]:
    """Give unrelated axes different sizes. Return the new call and the groups of related axes.

    If all sizes were equal, a shape function or a kernel could confuse two axes unnoticed.
    """
    groups: List[AxisGroup] = []
    trials = 0
    for group in _possible_groups(call):
        is_taken = any(axis in other for other in groups for axis in group)
        if is_taken or len({call.size_of(axis) for axis in group}) != 1:
            continue
        trials += 1
        if trials > _MOST_TRIALS:
            break
        size = _DISTINCT_SIZES[len(groups) % len(_DISTINCT_SIZES)]
        if size == call.size_of(group[0]):
            size += 1
        resized = call.resized(group, size)
        if accepts(resized):
            groups.append(group)
            if resized.size <= _LARGEST_CALL:
                call = resized
    return call, groups


def compacted(call: Call, accepts: Callable[[Call], bool]) -> Call:
    """Shrink a large example call from the user, as far as the op still accepts it."""
    if call.size <= _LARGEST_CALL:
        return call
    for position, tensor in enumerate(call.tensors):
        shorter = call.changed([position], values=tensor.values[:_MOST_VALUES])
        if len(tensor.values) > _MOST_VALUES and accepts(shorter):
            call = shorter
    for size in sorted({call.size_of(axis) for axis in call.axes}, reverse=True):
        axes = [axis for axis in call.axes if call.size_of(axis) == size]
        if size > _SMALL_SIZE and accepts(call.resized(axes, _SMALL_SIZE)):
            call = call.resized(axes, _SMALL_SIZE)
    return call


def _possible_groups(call: Call) -> Iterator[AxisGroup]:
    """Yield sets of axes that may need equal sizes.

    The same axis of all inputs comes first, because a kernel may assume that without checking.
    """
    axes = call.axes
    for index in range(max((tensor.rank for tensor in call.tensors), default=0)):
        yield [axis for axis in axes if axis[1] == index]
        from_end = [axis for axis in axes if call.tensors[axis[0]].rank - 1 - axis[1] == index]
        yield from_end
    for count in (1, 2, 3):
        for group in itertools.combinations(axes, count):
            yield list(group)
