"""Grows a valid scenario into large ones, as far as the op accepts them and stays fast."""

from typing import Callable, Iterator, List, Optional, Sequence

from ..core import values
from ..core.scenario import Call, Scenario
from ..core.subject import Attempt
from . import changes
from .sizes import AxisGroup

LONG = 1024
"""From this size on, an axis is long enough to be split among threads."""
# 64 ends exactly at an allocation's boundary. The primes never divide evenly among threads, and
# each has a power of two to fall back on.
_SIZES = ((64,), (1031, 1024), (16411, 16384), (65537, 65536))
_SECONDS_TO_GROW_FURTHER = (0.01, 0.01, 0.0005, 0)
_SLOW_SECONDS = 0.2
_MOST_INPUT_ELEMENTS = 2**19
_MOST_OUTPUT_ELEMENTS = 2**21
_NARROW_SIZES = (2, 3)
_ELEMENTS_OF_A_BROAD_CALL = (2**14, _MOST_INPUT_ELEMENTS)
_RAGGED_SIZE = 16411


class Grower:
    """Makes large scenarios from one valid scenario."""

    def __init__(
        self,
        attempt: Callable[[Scenario], Optional[Attempt]],
        scenario: Scenario,
        groups: Sequence[AxisGroup],
    ) -> None:
        """`attempt` returns None for a call that crashes or takes too long."""
        self._attempt = attempt
        self._scenario = scenario
        self._groups = groups

    def ladder(self, group: AxisGroup, to_the_top: bool) -> List[Scenario]:
        """Return scenarios in which one group of axes is larger and larger.

        The largest size is tried only with `to_the_top`.
        """
        ladder: List[Scenario] = []
        rungs = _SIZES if to_the_top else _SIZES[:-1]
        for sizes, seconds_to_go_on in zip(rungs, _SECONDS_TO_GROW_FURTHER):
            bases = [self._scenario.call, *narrowed(self._scenario.call, self._groups)]
            if sizes[0] > 2 * LONG:  # With narrow other axes, a sum still fits in a float16.
                bases.append(bases.pop(0))
            calls = [base.resized(group, size) for size in sizes for base in bases]
            for scenario in self._scenarios(calls):
                attempt = self._attempt(scenario)
                if not attempt or not _is_manageable(attempt):
                    return ladder
                if not attempt.error and not attempt.is_empty:
                    ladder.append(scenario)
                    if attempt.seconds > seconds_to_go_on:
                        return ladder
                    break
        return ladder

    def with_long_reach(self, scenario: Scenario, size: int) -> Optional[Scenario]:
        """Raise the integer inputs to lengths or indices that reach the end of a long axis."""
        call = scenario.call
        for position, tensor in enumerate(call.tensors):
            if tensor.dtype in values.INTEGERS and values.fits(tensor.dtype, size):
                choices = [(size, size // 2, size - 1), (size - 1, size // 2, 0)]
                found = self._first_valid([call.changed([position], values=c) for c in choices])
                call = found.call if found else call
        return None if call == scenario.call else scenario.with_call(call)

    def ragged(self) -> Optional[Scenario]:
        """Grow a first axis whose size is given by the elements of another input, like splits."""
        call = self._scenario.call
        fixed = [axis for axis in call.axes if not any(axis in group for group in self._groups)]
        for axis in (each for each in fixed if each[1] == 0):
            name = call.tensors[axis[0]].name
            longer = call.resized([axis], _RAGGED_SIZE)
            others = [other for other in call.input_names if other != name]
            found = self._first_valid([c for n in others for c in changes.partitions(longer, n)])
            if found:
                return found
        return None

    def broad(self) -> Iterator[Scenario]:
        """Yield a scenario that is large in all its axes at once, as an image is.

        Then call the op on a larger one whose elements are all equal: the worst case of a flood
        fill or a sort. Only a crash matters there.
        """
        medium, largest = map(self._with_equal_axes, _ELEMENTS_OF_A_BROAD_CALL)
        found = self._first_valid([medium])
        if not found:
            return
        yield found
        attempt, factor = self._attempt(found), largest.size // max(1, medium.size)
        if not attempt or not _is_manageable(attempt, factor):
            return
        for position, tensor in enumerate(largest.tensors):
            if tensor.size > LONG:
                largest = largest.changed([position], values=tensor.values[:1])
        self._first_valid([largest])

    def _with_equal_axes(self, elements: int) -> Call:
        axes = [axis for group in self._groups for axis in group]
        size, call = 1, self._scenario.call
        while axes and call.resized(axes, size + size // 8 + 1).size <= elements:
            size += size // 8 + 1
        return call.resized(axes, size)

    def _first_valid(self, calls: Sequence[Call]) -> Optional[Scenario]:
        for scenario in self._scenarios(calls):
            attempt = self._attempt(scenario)
            if not attempt or not _is_manageable(attempt):
                return None
            if not attempt.error and not attempt.is_empty:
                return scenario
        return None

    def _scenarios(self, calls: Sequence[Call]) -> List[Scenario]:
        small_enough = [call for call in calls if call.size <= _MOST_INPUT_ELEMENTS]
        return list(map(self._scenario.with_call, small_enough))


def narrowed(call: Call, groups: Sequence[AxisGroup]) -> List[Call]:
    """Return calls in which every resizable axis is short."""
    axes = [axis for group in groups for axis in group]
    return [call.resized(axes, size) for size in _NARROW_SIZES]


def _is_manageable(attempt: Attempt, factor: int = 1) -> bool:
    """Return whether a call that costs `factor` times as much is fast and small enough."""
    is_fast = factor * attempt.seconds <= _SLOW_SECONDS
    return is_fast and factor * attempt.size <= _MOST_OUTPUT_ELEMENTS
