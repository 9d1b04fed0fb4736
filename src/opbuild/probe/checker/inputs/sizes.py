"""Finds the axes of a valid call that must have equal sizes, and so must be resized together."""

import itertools
from typing import Callable, Iterator, List, Sequence, Tuple

from ..core.scenario import Axis, Call, Shape

AxisGroup = List[Axis]
Accepts = Callable[[Call], bool]

_DISTINCT_SIZES = (3, 4, 5, 6, 7, 8)
_DISTINCT_FACTORS = (2, 3, 5)
_LARGEST_CALL = 2000
_MOST_TRIES = 150
_MOST_VALUES = 101
_SMALL_SIZE = 8


def spread(call: Call, accepts: Accepts) -> Tuple[Call, List[AxisGroup]]:
    """Give unrelated axes different sizes. Return the new call and the groups of related axes.

    If all sizes were equal, a shape function or a kernel could confuse two axes unnoticed.
    """
    groups: List[AxisGroup] = []
    tries = 0
    for group in _possible_groups(call):
        is_taken = any(axis in other for other in groups for axis in group)
        if is_taken or len({call.size_of(axis) for axis in group}) != 1:
            continue
        tries += 1
        if tries > _MOST_TRIES:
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


def with_larger_attributes(
    call: Call, names: Sequence[str], groups: Sequence[AxisGroup], accepts: Accepts
) -> Call:
    """Raise integer attributes above 1, with the axes whose sizes are multiples of them.

    With a count, a stride or a width of 1, most of a kernel's index arithmetic does nothing.
    """
    fixed = [axis for axis in call.axes if not any(axis in group for group in groups)]
    for name, factor in zip(names, itertools.cycle(_DISTINCT_FACTORS)):
        subsets = (itertools.combinations(fixed, count) for count in range(len(fixed) + 1))
        for axes in itertools.islice(itertools.chain.from_iterable(subsets), _MOST_TRIES):
            larger = call.with_attribute(name, factor)
            for axis in axes:
                larger = larger.resized([axis], factor * call.size_of(axis))
            if accepts(larger):
                call = larger
                break
    return call


def batch_of(call: Call, groups: Sequence[AxisGroup], output: Shape) -> List[int]:
    """Return the positions of the inputs whose first axis is probably the batch.

    That is the group of first axes that the output shares, or else the first input's group.
    """
    leading = [group for group in groups if all(index == 0 for _, index in group)]
    candidates = [group for group in leading if output[:1] == (call.size_of(group[0]),)]
    candidates += [group for group in leading if call.axes[0] in group]
    return [position for position, _ in candidates[0]] if candidates else []


def compacted(call: Call, accepts: Accepts) -> Call:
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
