"""Searches for a call that an op accepts, guided by errors from its shape function and its kernel.

A new error message means that the call passed one more of the op's checks. The search continues
from that call: first with changes that the message suggests, then all others, then random ones.
"""

import heapq
import itertools
import random
import re
from typing import Callable, Iterator, List, NamedTuple, Optional, Set, Tuple

from . import changes
from .calls import Call, PartialShape
from .changes import Hints
from .signature import FIRST_SIZE
from .subject import Crash, Subject

MOST_TRIALS = 2500
_MOST_CRASHES = 24
_TRIALS_FOR_ELEMENTS = 60
_EMPTY = "its outputs are empty"


class SearchResult(NamedTuple):
    call: Optional[Call]
    furthest: Call
    """The rejected call that passed the most of the op's checks."""
    error: str
    """The error message of the `furthest` call."""


class CallSearch:
    def __init__(self, subject: Subject, on_crash: Callable[[Crash], None]) -> None:
        self._subject = subject
        self._on_crash = on_crash
        self._random = random.Random(subject.signature.name)
        self._crashes = 0
        self.kernel_has_refused = False
        """Whether the kernel has rejected a call that the shape function accepts."""

    def find(self, start: Call, trials: int, heeds_shape_function: bool = True) -> SearchResult:
        self._heeds_shape_function = heeds_shape_function
        self._tried: Set[str] = set()
        self._messages: Set[str] = set()
        self._queue: List[Tuple[int, int, int, Iterator[Call]]] = []
        self._order = itertools.count()
        self._leads: List[Tuple[int, Call, str]] = []
        if heeds_shape_function:
            start = self._fitted(start)

        accepted = None
        for depth, call in self._candidates(start):
            if len(self._tried) >= trials or self._crashes >= _MOST_CRASHES:
                break
            error = self._try(call)
            if not error:
                return SearchResult(call, call, "")
            if error == _EMPTY and not accepted:  # Valid, but empty outputs test very little.
                accepted = call
                trials = min(trials, len(self._tried) + _TRIALS_FOR_ELEMENTS)
            self._follow(depth, call, error)
        _, furthest, error = max(self._leads, key=lambda lead: lead[0], default=(0, start, ""))
        return SearchResult(accepted, furthest, error)

    def _candidates(self, start: Call) -> Iterator[Tuple[int, Call]]:
        """Yield (depth, call) for untried calls. Depth counts the errors that led to the call."""
        yield 0, start
        for _ in range(10 * MOST_TRIALS):
            depth, call = self._next_change()
            if call.size <= changes.LARGEST_CALL and repr(call) not in self._tried:
                yield depth + 1, call

    def _next_change(self) -> Tuple[int, Call]:
        while self._queue:
            _, minus_depth, _, calls = self._queue[0]
            for call in calls:
                return -minus_depth, call
            heapq.heappop(self._queue)
        weights = [(depth + 1) ** 2 for depth, _, _ in self._leads]
        ((depth, call, error),) = self._random.choices(self._leads, weights)
        signature = self._subject.signature
        return depth, changes.at_random(call, Hints.of(error, call), signature, self._random)

    def _follow(self, depth: int, call: Call, error: str) -> None:
        """Queue modified versions of a rejected call, unless the same error was seen before."""
        gist = _gist(error)
        if gist in self._messages:
            return
        self._messages.add(gist)
        self._leads.append((depth, call, error))
        hints, signature = Hints.of(error, call), self._subject.signature
        tiers = [changes.suggested(call, hints, signature), changes.every(call, hints, signature)]
        for tier, calls in enumerate(tiers):
            heapq.heappush(self._queue, (tier, -depth, next(self._order), calls))

    def _try(self, call: Call) -> str:
        """Run a call. Return why it failed or is useless for testing, or "" if it is good."""
        self._tried.add(repr(call))
        try:
            if self._heeds_shape_function:
                error = self._subject.static_shapes(call).error
                if error:
                    return error
            result = self._subject.eager(call)
        except Crash as crash:
            self._crashes += _MOST_CRASHES // 2 if crash.is_timeout else 1
            self._on_crash(crash)
            return crash.last_words.rpartition("] ")[2] or "it crashes or hangs"
        if result.error:
            self.kernel_has_refused |= self._heeds_shape_function
            return result.error
        if result.outputs and all(0 in (output.shape or ()) for output in result.outputs):
            return _EMPTY
        return ""

    def _fitted(self, call: Call) -> Call:
        """Find a rank for each input that the shape function accepts, one input at a time.

        Errors do not say which input is wrong, so the later inputs are left unknown in each try.
        """
        shapes: List[PartialShape] = [None] * len(call.tensors)
        try:
            if not self._subject.static_shapes(call).error:
                return call
            for position, tensor in enumerate(call.tensors):
                for rank in (tensor.rank, *changes.RANKS):
                    shapes[position] = [None] * rank
                    if not self._subject.static_shapes(call, shapes).error:
                        break
                else:
                    return call
                if rank != tensor.rank:
                    call = call.changed([position], shape=(FIRST_SIZE,) * rank)
        except Crash:  # The search, or the check of unknown sizes, will hit the crash again.
            pass
        return call


def _gist(error: str) -> str:
    """Strip the actual values from an error. Keep the first number, usually the expected one."""
    text = re.sub(r"\[[-\d, ?]*\]|(\bnot|\bgot|:) .{0,12}$", "", error)
    wanted = re.search(r"\d+", text)
    return re.sub(r"[-+\d.]+", "", text) + (wanted.group() if wanted else "")
