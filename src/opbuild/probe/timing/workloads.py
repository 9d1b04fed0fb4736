"""Chooses the scenarios to time: a valid input at several sizes, filled with random elements."""

import random
from typing import Any, Callable, Iterator, List, Optional

import numpy as np

from ..checker.core import comparison, values
from ..checker.core.scenario import Call, Scenario, Tensor
from ..checker.core.subject import PATIENCE_SECONDS, Attempt, Crash, OnCrash, Subject
from ..checker.core.verdicts import Refused
from ..checker.inputs.growth import Grower
from ..checker.inputs.sizes import AxisGroup
from ..checker.inputs.valid import ValidInput

_ELEMENTS = (10**2, 10**3, 10**4, 10**5, 10**6)
_ELEMENTS_TO_TIME = (10**2, 10**4, 10**6)
_SLOW_SECONDS = 0.05
_RANDOM_ELEMENTS = 65537  # A branch predictor could learn a shorter cycle.


class Workloads:
    def __init__(self, subject: Subject, valid: ValidInput, on_crash: OnCrash) -> None:
        self._subject = subject
        self._valid = valid
        self._on_crash = on_crash

    def scenarios(self) -> List[Scenario]:
        """Return scenarios from small to large. The last is the largest that stays fast."""
        typical, groups = self._valid.typical, self._valid.groups
        ladders = [self._ladder([axis for group in groups for axis in group])] if groups else []
        for group in groups if len(groups) > 1 else ():
            if not ladders[-1]:  # One of the axes may have an upper limit.
                ladders.append(self._ladder(group))
        if ladders and ladders[-1]:
            return list(map(self._randomised, ladders[-1]))
        ragged = Grower(self._attempt, typical, groups).ragged()
        return [typical, ragged] if ragged else [typical]

    def _ladder(self, axes: AxisGroup) -> List[Scenario]:
        """Grow some axes together. Return [] if the op soon rejects that."""
        typical = self._valid.typical
        chosen: List[Scenario] = []
        largest: List[Scenario] = []
        for elements in _ELEMENTS:
            scenario = typical.with_call(_with_elements(typical.call, axes, elements))
            attempt = self._attempt(scenario)
            if attempt and (attempt.error or attempt.is_empty) and len(chosen) < 2:
                return []
            if not _is_usable(attempt):
                break
            largest = [scenario]
            if elements in _ELEMENTS_TO_TIME and scenario not in chosen:
                chosen.append(scenario)
        return chosen + [scenario for scenario in largest if scenario not in chosen]

    def _randomised(self, scenario: Scenario) -> Scenario:
        """Give each tensor that has grown random elements, if the op takes them."""
        typical = self._valid.typical.call
        for position, tensor in enumerate(scenario.call.tensors):
            if tensor.shape == typical.tensors[position].shape:
                continue
            generator = random.Random(position)
            for draw in _distributions(tensor, generator):
                elements = tuple(draw() for _ in range(min(tensor.size, _RANDOM_ELEMENTS)))
                changed = scenario.with_call(scenario.call.changed([position], values=elements))
                if self._is_in_domain(changed):
                    scenario = changed
                    break
        return scenario

    def _is_in_domain(self, scenario: Scenario) -> bool:
        """A NaN shows that the elements are invalid, as negative ones are for a logarithm."""
        attempt = self._subject.accepted(scenario)
        if not attempt or not _is_usable(attempt):
            return False
        try:
            outputs = self._subject.outputs(scenario)
        except (Crash, Refused):
            return False
        floats = [each for each in outputs if each is not None and comparison.is_inexact(each)]
        return not any(np.isnan(comparison.widened(each)).any() for each in floats)

    def _attempt(self, scenario: Scenario) -> Optional[Attempt]:
        try:
            error = self._subject.shape_error(scenario)
            return Attempt(error) if error else self._subject.attempt(scenario, PATIENCE_SECONDS)
        except Crash as crash:
            if not crash.is_timeout:
                self._on_crash(crash)
            return None


def inputs_text(call: Call) -> str:
    """Return the types and shapes of a call's inputs, such as "float32[10, 10], int32[]"."""
    texts = ["handle"] * len(call.handles)
    texts += [f"{tensor.dtype}{list(tensor.shape)}" for tensor in call.tensors]
    return ", ".join(texts) or "no inputs"


def _is_usable(attempt: Optional[Attempt]) -> bool:
    if not attempt or attempt.error or attempt.is_empty:
        return False
    return attempt.seconds <= _SLOW_SECONDS


def _with_elements(call: Call, axes: AxisGroup, elements: int) -> Call:
    """Give the axes the largest size with which none of their tensors has more than `elements`."""
    low, high = 1, elements
    while low < high:
        size = (low + high + 1) // 2
        tensors = call.resized(axes, size).tensors
        if all(tensors[position].size <= elements for position, _ in axes):
            low = size
        else:
            high = size - 1
    return call.resized(axes, low)


def _distributions(tensor: Tensor, generator: random.Random) -> Iterator[Callable[[], Any]]:
    """Yield ways to draw an element, from the most realistic to the most likely to be valid."""
    if tensor.dtype in values.FLOATS:
        yield lambda: generator.gauss(0, 1)
        yield lambda: generator.uniform(0.1, 0.9)
    elif tensor.dtype in values.INTEGERS:  # They may be indices into an axis that has grown too.
        limit = min(max(tensor.shape), int(np.iinfo(tensor.dtype).max))
        yield lambda: generator.randrange(limit)
    elif tensor.dtype == "string":
        yield lambda: generator.choice(tensor.values) + b"%d" % generator.randrange(tensor.size)
    yield lambda: generator.choice(tensor.values)
